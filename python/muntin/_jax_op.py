"""mt.jax_op. Each new form of call is rehearsed and compiled, and becomes one custom call of XLA's.

That call's results are the tensors that the function allocates, then the arguments that it writes.
What the function returns is views of those and of the arguments, which XLA makes.
"""

from __future__ import annotations

import functools
import math
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from . import _native
from ._decorators import fields_of
from ._definitions import identity
from ._operators import (
    Backward,
    Parameter,
    Rehearsal,
    leaves_of,
    map_leaves,
    parameters_of,
    refuse,
    require_host_function,
    result_names,
)
from ._tensors import CPU, CUDA, LIBRARY_NAME, ROCM, Spec, View, library_dtype

_TARGET = "muntin"
_KEPT_SITES = 1024  # each new float makes one, which costs only a rehearsal
# What a traced number is rehearsed with, and the narrowest dtype that a handler reads it in.
_NUMBERS = {"b": (True, jnp.bool_), "i": (1, jnp.int32), "u": (1, jnp.uint32)}
_REAL = (1.0, jnp.float32)

for _platform, _handler in _native.xla_handlers().items():
    jax.ffi.register_ffi_target(_TARGET, _handler, platform=_platform)


def _is_array(value: object) -> bool:
    return isinstance(value, jax.Array | np.ndarray)


def _form(value: Any) -> object:
    """A key that is equal for arguments that one site serves."""
    if _is_array(value):
        return value.dtype, value.shape
    if "__muntin_fields__" in vars(type(value)):
        return type(value), _form(fields_of(value))
    if isinstance(value, dict):
        return dict, _form(tuple(value.items()))
    if isinstance(value, tuple | list):
        return type(value), *map(_form, value)
    return identity(value)


def _row_major(shape: Sequence[Any]) -> tuple[int, ...]:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def _array_type(spec: Spec) -> Any:
    return jax.ShapeDtypeStruct(spec.shape, jnp.dtype(LIBRARY_NAME[spec.dtype]))


def _default_device() -> tuple[int, int]:
    device = jax.local_devices()[0]
    if device.platform != "gpu":
        return CPU, 0
    return ROCM if "rocm" in device.client.platform_version else CUDA, device.local_hardware_id


def _take_view(base: Any, view: View) -> Any:
    wanted = _array_type(view.spec)
    shape, strides = wanted.shape, view.spec.strides
    flat = base.reshape(-1).view(wanted.dtype)
    axes = [axis for axis, extent in enumerate(shape) if extent != 1]
    if not wanted.size:
        return jnp.zeros(shape, wanted.dtype)
    if all(strides[axis] == _row_major(shape)[axis] for axis in axes):
        return flat[view.offset : view.offset + wanted.size].reshape(shape)
    steps = (jax.lax.broadcasted_iota(jnp.int64, shape, axis) * strides[axis] for axis in axes)
    return flat.at[sum(steps, view.offset)].get(mode="promise_in_bounds")


class _Buffers(NamedTuple):
    """What a rehearsal shows of a custom call. Each number is a place among its tensor operands
    and then its results, which are the homes of the allocations and then the written operands."""

    operands: tuple[Spec, ...]
    homes: tuple[Spec, ...]
    written: tuple[int, ...]
    allocations: tuple[tuple[int, Spec], ...]  # each in turn, with which of the homes it takes
    views: tuple[tuple[int, View], ...]  # that the function returns, with the place of each base

    @staticmethod
    def of(rehearsal: Rehearsal, operands: Sequence[Spec], views: Sequence[View]) -> _Buffers:
        place = {id(each): i for i, each in enumerate(operands)}
        written = tuple(place[id(each)] for each in rehearsal.written)
        first_written = len(operands) + len(rehearsal.homes)
        place |= {key: len(operands) + home for key, home in rehearsal.home_of.items()}
        place |= {id(each): i for i, each in enumerate(rehearsal.written, first_written)}
        return _Buffers(
            tuple(operands),
            tuple(rehearsal.homes),
            written,
            tuple((rehearsal.home_of[id(each)], each) for each in rehearsal.allocations),
            tuple((place[id(each.base)], each) for each in views),
        )


def _make_program(site: _Site, buffers: _Buffers) -> Callable[..., list[Any]]:
    """It takes the site's operands, and then the bits of its Python floats, and gives its views."""
    signature = f"{site.function.__qualname__}: " + " ".join(
        f"{_array_type(each).dtype}{list(each.shape)}"
        for each in (*buffers.operands, *(spec for _, spec in buffers.allocations))
    )
    index = _native.add_xla_site(
        site.function,
        site.stand_ins,
        site.keywords,
        site.device,
        signature,
        (*site.scalars, *site.floats),
        tuple(home for home, _ in buffers.allocations),
        tuple(spec.dtype._code for _, spec in buffers.allocations),
    )
    outputs = (*buffers.homes, *(buffers.operands[i] for i in buffers.written))

    def program(arrays: Sequence[Any], *bits: Any) -> list[Any]:
        operands = site.operands(arrays)
        dtypes = [
            jax.dtypes.canonicalize_dtype(_array_type(view.spec).dtype) for _, view in buffers.views
        ]
        with jax.enable_x64():  # or else the buffers of 64-bit tensors would be half their size
            floats = [jax.lax.bitcast_convert_type(each, jnp.float64) for each in bits]
            results = jax.ffi.ffi_call(
                _TARGET,
                [_array_type(each) for each in outputs],
                vmap_method="sequential",
                input_output_aliases={
                    place: i for i, place in enumerate(buffers.written, len(buffers.homes))
                },
            )(*operands, *floats, index=np.uint32(index), signature=signature)
            bases = [*operands[: len(buffers.operands)], *results]
            return [
                _take_view(bases[place], view).astype(dtype)
                for (place, view), dtype in zip(buffers.views, dtypes, strict=True)
            ]

    return jax.jit(program)  # type: ignore[no-any-return]


class _Site:
    """One form of call. Its arrays are those of the arguments, depth first.

    Sites that differ only in Python's floats share a program, which takes those as operands. They
    go as bits, which JAX does not narrow. A host function cannot read an operand on a GPU.
    """

    def __init__(
        self, operator: _Operator, arguments: tuple[Any, ...], keywords: tuple[str, ...]
    ) -> None:
        self.operator, self.function, self.keywords = operator, operator.function, keywords
        self.names = (*operator.names_by_position(len(arguments) - len(keywords)), *keywords)
        self.device = _default_device()
        self.statics = map_leaves(lambda each: _Hole if _is_array(each) else each, arguments)
        self.scalars = [i for i, each in enumerate(arguments) if self.is_number(i, each)]
        self.floats = [i for i, each in enumerate(arguments) if self.is_free_float(i, each)]
        self.bits = [np.float64([arguments[i]]).view(np.uint32) for i in self.floats]
        self.stand_ins = tuple(map(self.stand_in, range(len(arguments)), arguments))
        self.rehearsal = Rehearsal(
            self.function, self.stand_ins, keywords, self.device, bool(self.scalars)
        )
        self.require_fixed_result()
        self.result = self.whole_result()
        buffers = _Buffers.of(
            self.rehearsal,
            [each for each in leaves_of(self.stand_ins) if isinstance(each, Spec)],
            [each for each in leaves_of(self.result) if isinstance(each, View)],
        )
        shared = [float if i in self.floats else each for i, each in enumerate(arguments)]
        key = operator.key(shared, keywords), buffers
        if key not in operator.programs:
            operator.programs[key] = _make_program(self, buffers)
        self.program = operator.programs[key]
        self.differentiable = jax.custom_vjp(self.call)
        self.differentiable.defvjp(self.forward, self.backward, symbolic_zeros=True)

    # ---- Rehearsing ----

    def is_number(self, position: int, argument: Any) -> bool:
        """Whether it is an array that stands for a number, as jax.jit makes of one."""
        parameter = self.operator.parameters.get(self.names[position])
        if not parameter or not _is_array(argument) or argument.shape:
            return False
        if parameter.is_constant:
            cause = f"argument '{parameter.name}' is traced, but must be known at compile time"
            raise refuse(self.function, cause, "make it a static argument of jax.jit")
        return parameter.kind in ("int", "float", "bool")

    def is_free_float(self, position: int, argument: Any) -> bool:
        parameter = self.operator.parameters.get(self.names[position])
        is_free = parameter is not None and not parameter.is_constant
        return is_free and type(argument) is float and self.device[0] == CPU

    def stand_in(self, position: int, argument: Any) -> object:
        def describe(value: Any) -> object:
            if not _is_array(value):
                return value
            dtype = library_dtype(jax.dtypes.canonicalize_dtype(value.dtype))
            if dtype is None or not all(isinstance(extent, int) for extent in value.shape):
                cause = f"argument '{self.names[position]}' has the type {jax.typeof(value)}"
                raise refuse(self.function, cause, "pass a dtype that Muntin has, and known sizes")
            return Spec(dtype, value.shape, _row_major(value.shape))

        if position in self.scalars:
            return _NUMBERS.get(argument.dtype.kind, _REAL)[0]
        return map_leaves(describe, argument)

    def require_fixed_result(self) -> None:
        for name in (self.names[position] for position in self.scalars):
            if re.search(rf"(?<![\w.])_{name}\b|\.\.\.", self.rehearsal.formulas):
                cause = f"argument '{name}' is traced, but the form of the result may depend on it"
                raise refuse(self.function, cause, "make it a static argument of jax.jit")

    def whole_result(self) -> Any:
        """JAX's arrays never change, so a written argument's new value has to be returned."""
        result, written = self.rehearsal.result, self.rehearsal.written
        views = [each for each in leaves_of(result) if isinstance(each, View)]
        whole = [each.base for each in views if each == View(each.base, each.base, 0)]
        more = [View(each, each, 0) for each in written if not any(each is w for w in whole)]
        parts = more if result is None else [result, *more]
        return parts[0] if len(parts) == 1 else tuple(parts) or None

    # ---- Running ----

    def fill(self, arrays: Sequence[Any]) -> tuple[Any, ...]:
        rest = iter(arrays)
        return tuple(map_leaves(lambda each: next(rest) if each is _Hole else each, self.statics))

    def operands(self, arrays: Sequence[Any]) -> list[Any]:
        arguments = self.fill(arrays)
        others = [each for i, each in enumerate(arguments) if i not in self.scalars]
        numbers = [arguments[i] for i in self.scalars]
        return [each for each in leaves_of(others) if _is_array(each)] + [
            each
            if each.dtype.itemsize >= 4
            else each.astype(_NUMBERS.get(each.dtype.kind, _REAL)[1])
            for each in numbers
        ]

    def call(self, *arrays: Any) -> list[Any]:
        return self.program(arrays, *self.bits)

    def run(self, *arrays: Any) -> list[Any]:
        is_traced = any(isinstance(each, jax.core.Tracer) for each in arrays)
        return (self.differentiable if is_traced else self.call)(*arrays)

    def finish(self, results: Sequence[Any]) -> Any:
        rest = iter(results)
        return map_leaves(lambda each: next(rest) if isinstance(each, View) else each, self.result)

    # ---- Gradients ----

    def forward(self, *primals: Any) -> tuple[Any, Any]:
        if not self.operator.backward:
            cause = f"'{self.function.__name__}' has no gradient"
            raise refuse(self.function, cause, "give mt.jax_op a backward function")
        arrays = [each.value for each in primals]
        results = self.run(*arrays)
        # None has no leaves, so this is static, as () would be.
        perturbed = [() if each.perturbed else None for each in primals]
        return results, (arrays, results, perturbed)

    def backward(self, saved: Any, cotangents: Sequence[Any]) -> tuple[Any, ...]:
        arrays, results, perturbed = saved
        rule, call = self.operator.backward
        known = dict(zip(result_names(len(results)), results, strict=True))
        known |= {name: each.default for name, each in self.operator.parameters.items()}
        known |= zip(self.names, self.fill(arrays), strict=True)
        gradients = [
            jnp.zeros_like(result)
            if isinstance(each, jax.custom_derivatives.SymbolicZero)
            else each
            for each, result in zip(cotangents, results, strict=True)
        ]
        places = self.fill([_Place(i, each is not None) for i, each in enumerate(perturbed)])
        needed = {
            name: place
            for name, place in zip(self.names, places, strict=True)
            if any(isinstance(each, _Place) and each.is_needed for each in leaves_of(place))
        }
        wanted = {name: known[name] for name in rule.wanted(len(results))}
        given = rule.by_name(call(*gradients, **wanted), iter(needed))
        flat: list[Any] = [None] * len(arrays)
        for name, place in needed.items():
            for each, gradient in zip(leaves_of(place), leaves_of(given[name]), strict=False):
                if isinstance(each, _Place) and each.is_needed:
                    flat[each.index] = gradient
        return tuple(flat)


class _Hole:
    """Where an array goes."""


class _Place:
    def __init__(self, index: int, is_needed: bool) -> None:
        self.index, self.is_needed = index, is_needed


class _Operator:
    def __init__(self, function: _native.Function, backward: Any) -> None:
        self.function, parameters = function, parameters_of(function)
        self.parameters: dict[str, Parameter] = {each.name: each for each in parameters}
        self.backward: Any = None
        if backward is not None:
            call = make_operator(backward, None) if type(backward) is type(function) else backward
            self.backward = Backward(function, parameters, backward), call
        self.sites: dict[object, _Site] = {}
        self.programs: dict[object, Callable[..., list[Any]]] = {}

    def names_by_position(self, count: int) -> list[str]:
        code = self.function.__muntin_decorated__.code
        return [code.co_varnames[i] if i < code.co_argcount else str(i) for i in range(count)]

    def key(self, arguments: Sequence[Any], keywords: tuple[str, ...]) -> object:
        return self.function.__muntin_scope__, keywords, _form(arguments), jax.config.jax_enable_x64

    def __call__(self, *positional: Any, **named: Any) -> Any:
        arguments, keywords = (*positional, *named.values()), tuple(named)
        key = self.key(arguments, keywords)
        if len(self.sites) > _KEPT_SITES:
            self.sites.clear()
        site = self.sites.get(key) or self.sites.setdefault(key, _Site(self, arguments, keywords))
        return site.finish(site.run(*filter(_is_array, leaves_of(arguments))))


def make_operator(function: _native.Function, backward: Any) -> Callable[..., Any]:
    require_host_function(function, "mt.jax_op")
    operator = _Operator(function, backward)

    @functools.wraps(function)
    def call(*positional: Any, **named: Any) -> Any:
        return operator(*positional, **named)

    return call
