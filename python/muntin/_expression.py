"""Dtypes, and the symbolic values that only the compiler evaluates."""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable

from . import _native
from ._errors import Error
from ._typing import Any, NoReturn

# Calls that describe a value without needing a kernel to be in, so that a module can hold one.
_CONSTRUCTORS = r"mt\.(arange|full|ones|zeros|amd\.MFMA|[\w.]+Op)"


class DType:
    """How an element is stored: `mt.f32` and the others. There is one object for each."""

    __slots__ = ("_code", "name")
    __module__ = "muntin"

    def __init__(self, code: int, name: str) -> None:
        self._code = code
        self.name = name

    @property
    def bits(self) -> int:
        return 8 if self.name == "bool_" else int(self.name.lstrip("bfiu"))

    def __call__(self, value: object) -> Any:
        return lazy_call("_0", (self,), (value,), {})

    def __or__(self, other: object) -> Any:
        return Expression("_0 | _1", (self, other))

    def __ror__(self, other: object) -> Any:
        return Expression("_0 | _1", (other, self))

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> str:
        return self.name


DTYPES = tuple(DType(code, name) for code, name in enumerate(_native.dtype_names()))


def _operator(text: str) -> Callable[..., Any]:
    return lambda *operands: Expression(text, operands)


def _binary(symbol: str) -> tuple[Callable[..., Any], Callable[..., Any]]:
    return _operator(f"_0 {symbol} _1"), _operator(f"_1 {symbol} _0")


def _equality(symbol: str) -> Callable[..., Any]:
    # Libraries such as typing compare annotations with objects of their own, and want a bool.
    def compare(self: Expression, other: object) -> Any:
        if isinstance(other, (Expression, DType, int, float, str)):
            return Expression(f"_0 {symbol} _1", (self, other))
        return NotImplemented

    return compare


class Expression:
    """Source text in which `mt` is Muntin and _0, _1... are the operands.

    The compiler evaluates it, so a dim, an annotation or a constant vector means the same here as
    in a file that is compiled with no Python present.
    """

    __slots__ = ("_operands", "_text")
    __array_ufunc__ = None  # so that `numpy.float32(2) * expression` comes to __rmul__

    def __init__(self, text: str, operands: tuple[object, ...] = ()) -> None:
        self._text = text
        self._operands = operands

    __add__, __radd__ = _binary("+")
    __sub__, __rsub__ = _binary("-")
    __mul__, __rmul__ = _binary("*")
    __truediv__, __rtruediv__ = _binary("/")
    __floordiv__, __rfloordiv__ = _binary("//")
    __mod__, __rmod__ = _binary("%")
    __pow__, __rpow__ = _binary("**")
    __lshift__, __rlshift__ = _binary("<<")
    __rshift__, __rrshift__ = _binary(">>")
    __and__, __rand__ = _binary("&")
    __or__, __ror__ = _binary("|")
    __xor__, __rxor__ = _binary("^")
    __lt__, __gt__ = _operator("_0 < _1"), _operator("_0 > _1")
    __le__, __ge__ = _operator("_0 <= _1"), _operator("_0 >= _1")
    __eq__, __ne__ = _equality("=="), _equality("!=")
    __neg__, __pos__, __invert__ = _operator("-_0"), _operator("+_0"), _operator("~_0")
    __abs__ = _operator("abs(_0)")
    __getitem__ = _operator("_0[_1]")
    __hash__ = object.__hash__

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not name.isidentifier():
            raise AttributeError(name)
        if self._is_name():
            return Expression(f"{self._text}.{name}")
        return Expression(f"_0.{name}", (self,))

    def __call__(self, *arguments: object, **keywords: object) -> Any:
        import re  # here and below, because it is slow to import

        if not self._is_name():
            return lazy_call("_0", (self,), arguments, keywords)
        symbolic = any(isinstance(each, Expression) for each in (*arguments, *keywords.values()))
        if symbolic or re.fullmatch(_CONSTRUCTORS, self._text):
            return lazy_call(self._text, (), arguments, keywords)
        raise Error(
            f"{self._text} cannot be called from plain Python",
            help="call it inside an @mt.kernel or @mt.jit function, or a helper that one calls",
        )

    def _is_name(self) -> bool:
        return not self._operands and self._text.startswith("mt.") and self._text[-1] != ")"

    def _has_no_value(self) -> NoReturn:
        raise Error(
            f"{self!r} has no value in plain Python",
            help="use it inside an @mt.kernel or @mt.jit function, or in the annotations of one",
        )

    __bool__ = __iter__ = _has_no_value

    def __repr__(self) -> str:
        import re

        def spell(match: re.Match[str]) -> str:
            operand = self._operands[int(match[1])]
            is_compound = isinstance(operand, Expression) and operand._text[2:3] == " "
            return f"({operand!r})" if is_compound else repr(operand)

        return re.sub(r"\b_(\d+)\b", spell, self._text)

    def __reduce__(self) -> tuple[object, ...]:
        return Expression, (self._text, self._operands)


def lazy_call(
    callee: str,
    operands: tuple[object, ...],
    arguments: tuple[object, ...],
    keywords: dict[str, object],
) -> Expression:
    """The expression that calls `callee`, which is text over `operands`."""
    if not all(map(str.isidentifier, keywords)):
        raise Error(f"the keywords {list(keywords)} are not all names")
    labels = [""] * len(arguments) + [f"{name}=" for name in keywords]
    listed = ", ".join(f"{label}_{i}" for i, label in enumerate(labels, len(operands)))
    return Expression(f"{callee}({listed})", (*operands, *arguments, *keywords.values()))


def partial_call(arguments: tuple[object, ...], keywords: dict[str, object]) -> Expression:
    """The compiler's own functools.partial, of the first argument."""
    return lazy_call("__import__(_0).partial", ("functools",), arguments, keywords)


def dim(name: str, **options: object) -> Any:
    """A named extent, for signatures.

    `static=True` compiles once for each value, and `multiple_of=` states divisibility.
    `typical=` is the size that @mt.fuse chooses its tiles for.
    """
    return lazy_call("mt.dim", (), (name,), options)


def dims(*names: str) -> tuple[Any, ...]:
    """One `dim` for each name."""
    return tuple(map(dim, names))


def dtype_var(name: str) -> Any:
    """A named dtype, for signatures."""
    return lazy_call("mt.dtype_var", (), (name,), {})


def ceil_div(dividend: Any, divisor: Any) -> Any:
    """The quotient, rounded up; of shapes, mode by mode."""
    if isinstance(dividend, (tuple, list)) or isinstance(divisor, (tuple, list)):
        return sys.modules["muntin._layout"].OPERATIONS["ceil_div"](dividend, divisor)
    if isinstance(dividend, Expression) or isinstance(divisor, Expression):
        return lazy_call("mt.ceil_div", (), (dividend, divisor), {})
    return -(-operator.index(dividend) // operator.index(divisor))
