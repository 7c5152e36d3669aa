"""What the extension asks of Python. It finds each of these names here."""

from __future__ import annotations

import atexit
import collections
import functools
import operator
import sys
from collections.abc import Iterator
from types import CodeType, FunctionType, GenericAlias, MethodType, ModuleType, UnionType

from . import _native
from ._decorators import MISSING, Decorated
from ._definitions import Definition, define, identity
from ._errors import CompileError, Error, KernelFault, LaunchError, PerformanceWarning, from_record
from ._expression import DTYPES, DType, Expression, lazy_call, partial_call
from ._tensors import (
    Exported,
    Refusal,
    Spec,
    View,
    allocate_on_gpu,
    as_tensor,
    bad_capsule,
    library_dtype,
    library_scalar,
    require_numpy,
    shared_stream,
    torch_empty,
    torch_lacks_memory,
    torch_own,
    torch_view,
    unfit_allocation,
    view_on_gpu,
)
from ._typing import Any

__all__ = [
    "DTYPES",
    "MISSING",
    "DType",
    "Exported",
    "View",
    "allocate_on_gpu",
    "bad_capsule",
    "define",
    "from_record",
    "require_numpy",
    "shared_stream",
    "torch_empty",
    "torch_lacks_memory",
    "torch_own",
    "torch_view",
    "unfit_allocation",
    "view_on_gpu",
]

FOREIGN = object()
_STANDARD_MODULES = ("math", "operator", "functools", "itertools")  # those that the language has

# ---- Values on their way in ----


def translate(value: Any, scope: _native.Scope | None) -> object:
    """Something that the extension can read in place of the value, or FOREIGN.

    There is a scope when the value is captured, and none when it is an argument.
    """
    if type(value) is FunctionType:  # the commonest by far
        name = _language_name(value)
        return FOREIGN if name is None else name
    if hasattr(type(value), "__muntin_expression__"):
        return Expression(*value.__muntin_expression__())
    if isinstance(value, Spec):
        raise Refusal(
            value, "an mt.spec has no data", "give it to .compile(), and pass a tensor here"
        )
    if isinstance(value, (dict, set, frozenset)):
        return scope.read_call(_plain_container, (value,)) if scope else _plain_container(value)
    for translator in (_constant, _language_name, library_dtype, _composite):
        if (simpler := translator(value)) is not None:
            return simpler
    tensor = None if scope else as_tensor(value)
    return FOREIGN if tensor is None else tensor


def _plain_container(container: Any) -> object:
    return dict(container.items()) if isinstance(container, dict) else tuple(container)


def _constant(value: Any) -> object | None:
    if isinstance(value, int):
        return Expression(hex(value)) if type(value) is int else int.__int__(value)
    if isinstance(value, float):
        return float.__float__(value)
    if isinstance(value, str):
        if type(value) is not str:
            return str.__str__(value)
        cause = f"the string {value[:40]!r} holds a NUL or a lone surrogate"
        raise Refusal(value, cause, "pass text without one")
    if (number := library_scalar(value)) is not None:
        return number
    if hasattr(type(value), "__index__") and not hasattr(type(value), "shape"):
        return operator.index(value)
    return Expression("...") if value is ... else None


def _language_name(value: object) -> Expression | None:
    """For a module or a function that the language has its own version of."""
    if value is sys.modules["muntin"]:
        return Expression("mt")
    name = (
        getattr(value, "__name__", None) if callable(value) or type(value) is ModuleType else None
    )
    if not isinstance(name, str):
        return None
    if name in _STANDARD_MODULES and value is sys.modules.get(name):
        return Expression("__import__(_0)", (name,))
    for module in ("muntin", "builtins", *_STANDARD_MODULES):
        if module in sys.modules and vars(sys.modules[module]).get(name) is value:
            if module in _STANDARD_MODULES:
                return Expression(f"__import__(_0).{name}", (module,))
            return Expression(f"mt.{name}" if module == "muntin" else name)
    return None


def _composite(value: Any) -> object | None:
    if isinstance(value, MethodType):
        return partial_call((value.__func__, value.__self__), {})
    if isinstance(value, functools.partial):
        return partial_call((value.func, *value.args), value.keywords)
    if isinstance(value, (range, slice)):
        return lazy_call(type(value).__name__, (), (value.start, value.stop, value.step), {})
    if isinstance(value, GenericAlias) and value.__origin__ in (tuple, list, dict):
        return Expression("_0[_1]", (value.__origin__, value.__args__))
    if isinstance(value, UnionType):
        members = tuple(None if each is type(None) else each for each in value.__args__)
        return Expression(" | ".join(f"_{i}" for i in range(len(members))), members)
    if hasattr(type(value), "cache_info"):  # functools.cache changes nothing that is computed
        return getattr(value, "__wrapped__", None)
    return None


def is_equivalent(old: object, new: object) -> bool:
    """Whether an attribute that is a new object each time, as a property may be, is unchanged."""
    if isinstance(old, dict) and isinstance(new, dict):
        old, new = tuple(old.items()), tuple(new.items())
    elif isinstance(old, list) and isinstance(new, list):
        old, new = tuple(old), tuple(new)
    elif (number := library_scalar(old)) is not None:
        old, new = number, library_scalar(new)
    return identity(old) == identity(new)


# ---- Refusals ----


def too_deep(limit: int) -> Refusal:
    return Refusal(None, f"it nests more than {limit} deep", "flatten it; does it contain itself?")


def too_large(limit: int) -> Refusal:
    return Refusal(None, f"it holds more than {limit} values", "pass the data as a tensor")


def too_many_sites(limit: int) -> Error:
    cause = f"mt.jax_op has met {limit} forms of call in this process, which is its limit"
    return Error(cause, help="pad to fewer shapes, and pass numbers that vary as JAX arrays")


def _members(value: object) -> Iterator[tuple[str, object]]:
    if fields := getattr(type(value), "__muntin_fields__", getattr(type(value), "_fields", None)):
        yield from ((f".{name}", getattr(value, name)) for name in fields)
    elif isinstance(value, (tuple, list)) and not isinstance(value, Spec):
        yield from ((f"[{i}]", item) for i, item in enumerate(value))
    elif isinstance(value, dict):
        yield from ((f"[{key!r}]", item) for key, item in value.items())


def _path_to(culprit: object, value: object) -> str:
    pending, seen = collections.deque([("", value)]), set()
    while pending and culprit is not None:
        path, value = pending.popleft()
        if value is culprit:
            return path
        if id(value) not in seen:
            seen.add(id(value))
            pending.extend((path + step, member) for step, member in _members(value))
    return ""


def blame_argument(
    refusal: Refusal, decorated: Decorated, argument: object, position: int, keyword: str | None
) -> Error:
    code = decorated.code
    name = keyword or (code.co_varnames[position] if position < code.co_argcount else position)
    cause = f"argument '{name}{_path_to(refusal.culprit, argument)}': {refusal.cause}"
    return LaunchError(cause, help=refusal.remedy, file=code.co_filename, line=code.co_firstlineno)


def blame_capture(refusal: Refusal, definition: Definition, name: str) -> Error:
    cause = f"the captured value '{name}': {refusal.cause}"
    return CompileError(cause, help=refusal.remedy, file=definition.file, line=definition.line)


def not_compiled(function: _native.Function, method: str) -> Error:
    remedy = f"use {function.__name__}.compile(*args).{method}"
    return Error("what a function compiles to depends on the types of its arguments", help=remedy)


# ---- Values on their way out ----


def make_dict(items: tuple[object, ...]) -> dict[object, object]:
    return dict(zip(items[::2], items[1::2], strict=True))


def make_record(cls: type, fields: dict[str, object]) -> object:
    record: object = object.__new__(cls)
    vars(record).update(fields)
    return record


@functools.lru_cache
def _named_tuple_class(fields: tuple[str, ...]) -> Any:
    return collections.namedtuple("NamedTuple", fields)


def make_named_tuple(fields: dict[str, object]) -> object:
    return _named_tuple_class(tuple(fields))(**fields)


@functools.lru_cache
def _compile_expression(text: str) -> CodeType:
    return compile(text, "<result>", "eval")


def evaluate(text: str, operands: tuple[object, ...]) -> object:
    """For a result that the compiler has spelt out, such as a layout."""
    names = {f"_{i}": operand for i, operand in enumerate(operands)}
    return eval(_compile_expression(text), {"mt": sys.modules["muntin"], **names})


def warn(text: bytes) -> None:
    import warnings

    warnings.warn(text.decode(errors="replace"), PerformanceWarning, stacklevel=2)


def print_line(line: bytes) -> None:
    if sys.stdout is not None:
        sys.stdout.write(line.decode(errors="replace"))


@atexit.register
def _report_unseen_fault() -> None:
    """A GPU's fault may first show as a framework's vague error, which ends the program."""
    try:
        _native.synchronize()
    except Error as error:
        if isinstance(error, KernelFault) and sys.stderr is not None:
            sys.stderr.write(f"muntin.KernelFault: {error}\n")


# ---- Functions ----


def describe_function(function: _native.Function) -> str:
    return f"<muntin function {function.__qualname__}>"


def _target_name(target: object) -> str:
    if not isinstance(target, str):
        raise CompileError(f"the target is {target!r}", help='name one, such as "cpu"')
    return target


def prepare_compilation(
    function: _native.Function,
    compiled: _native.Function,
    arguments: tuple[object, ...],
    keywords: dict[str, object] | None,
) -> tuple[tuple[object, ...], tuple[str, ...], str | None, int]:
    """Gives compile()'s arguments, the names of the last of them, and its options."""
    vars(compiled).update(vars(function))
    keywords = dict(keywords or {})
    target = keywords.pop("target", None)
    target = None if target is None else _target_name(target)
    bits = keywords.pop("index_bits", None)
    if not (bits is None or (isinstance(bits, int) and bits in (32, 64))):
        raise CompileError(f"index_bits is {bits!r}", help="give 32 or 64, or leave it out")
    return (*arguments, *keywords.values()), tuple(keywords), target, bits or 0


def export(
    compiled: _native.Function, folder: Any, name: str | None, targets: Any, minimal: bool
) -> None:
    """Writes each of the two files whole or not at all."""
    import pathlib
    import tempfile

    targets = (targets,) if isinstance(targets, str) else targets or ()
    name, header, code = compiled._export(name, tuple(map(_target_name, targets)), minimal)
    pathlib.Path(folder).mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".muntin-", dir=folder) as drafts:
        files = {f"{name}.h": header.encode(), f"{name}.o": code}
        for file, contents in files.items():
            pathlib.Path(drafts, file).write_bytes(contents)
        for file in files:
            pathlib.Path(drafts, file).replace(pathlib.Path(folder, file))


_native.connect(sys.modules[__name__])
