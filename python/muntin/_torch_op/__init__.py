"""mt.torch_op. PyTorch wants an operator's schema before any call, so that is read from the source.

Each call is held to it. Shapes under torch.compile come from a rehearsal of the call.
"""

from __future__ import annotations

import inspect
import re
import sys
import weakref
from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch.autograd import forward_ad

from .. import _native
from .._decorators import MISSING
from .._errors import LaunchError
from .._operators import (
    EMPTY,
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
from .._tensors import CPU, CUDA, LIBRARY_NAME, ROCM, View
from . import schema, symbols

_EITHER_WAY = inspect.Parameter.POSITIONAL_OR_KEYWORD


class _Operator:
    def __init__(
        self, function: _native.Function, mutates: Iterable[str] | None, is_backward: bool = False
    ) -> None:
        self.function, self.is_backward = function, is_backward
        parameters = parameters_of(function)
        self.mutates = self.read_mutates(parameters, mutates)
        self.parameters = [
            each
            for each in parameters
            if each.name != "out" or each.default is EMPTY or "out" in self.mutates
        ]
        self.require_schema_types()
        self.names = tuple(each.name for each in self.parameters)
        # The schema has no keyword-only tensors, so the function gets these by name.
        named = (
            i
            for i, each in enumerate(parameters)
            if each.is_keyword_only or each.name not in self.names
        )
        self.positional_count = next(named, len(parameters))
        self.hidden = {
            i: each.default
            for i, each in enumerate(self.parameters)
            if schema.has_hidden_default(each)
        }
        self.writable = bytes(name in self.mutates for name in self.names)
        given = [each.name for each in parameters if not each.is_optional]
        self.result_count = schema.count_results(function, set(given) & set(self.mutates))

    def read_mutates(self, parameters: list[Parameter], given: Iterable[str] | None) -> list[str]:
        if given is None:
            in_place: Any = self.function.__muntin_decorated__.options["@in_place"] or ()
            given = [
                each.name
                for each in parameters
                if (each.name == "out" or each.name in in_place) and each.default is EMPTY
            ]
        names = [given] if isinstance(given, str) else list(given)
        tensors = [each.name for each in parameters if each.kind.startswith("tensor")]
        for name in names:
            if name not in tensors:
                cause = f"mutates names {name!r}, which is no tensor parameter"
                raise refuse(self.function, cause, f"name any of: {', '.join(tensors)}")
        return names

    def require_schema_types(self) -> None:
        if not any(each.kind.startswith("tensor") for each in self.parameters):
            cause = f"'{self.function.__name__}' has no tensor parameter to take a device from"
            raise refuse(self.function, cause, "give it one")
        for each in self.parameters:
            is_ambiguous = each.is_optional and schema.has_hidden_default(each)
            if each.kind == "other" or is_ambiguous or not each.name.isascii():
                cause = f"PyTorch's operators cannot have the parameter '{each.name}'"
                remedy = (
                    "wrap the function in one that takes, under ASCII names, only tensors, numbers,"
                    " lists of either, strings, dtypes and mt.Constexpr values"
                )
                raise refuse(self.function, cause, remedy)

    def spell_schema(self) -> str:
        spelt = [
            schema.spell(each, f"(a{i}!)" if each.name in self.mutates else "")
            for i, each in enumerate(self.parameters)
        ]
        results = ", ".join(["Tensor?" if self.is_backward else "Tensor"] * self.result_count)
        return f"({', '.join(spelt)}) -> ({results})"

    def define(self, name: str | None) -> Any:
        operator = torch.library.custom_op(
            name or schema.unused_name(self.function),
            self.run,
            mutates_args=self.mutates,
            schema=self.spell_schema(),
        )
        operator.register_fake(self.fake)
        self.guard_autograd(operator)
        operator.__doc__ = self.function.__doc__
        operator.__signature__ = inspect.Signature(
            [
                inspect.Parameter(each.name, _EITHER_WAY, default=each.default)
                for each in self.parameters
            ]
        )
        return operator

    def guard_autograd(self, operator: Any) -> None:
        """PyTorch would go on, with wrong derivatives. Below autograd it is too late to tell."""
        for key in ("AutogradCPU", "AutogradCUDA"):
            kernel = torch.library.get_kernel(operator._qualname, key)

            def guarded(keys: object, *arguments: object, kernel: Any = kernel) -> Any:
                self.require_no_lost_derivative(arguments)
                return kernel.call_boxed(keys, *arguments)

            # The operator's own library, so that this goes if its name is defined again.
            operator._lib.impl(operator._name, guarded, key, with_keyset=True)

    def require_no_lost_derivative(self, arguments: tuple[object, ...]) -> None:
        loses_gradients = self.mutates and torch.is_grad_enabled()
        if not loses_gradients and forward_ad._current_level < 0:
            return
        for name, argument in zip(self.names, arguments, strict=False):
            for tensor in (each for each in leaves_of(argument) if isinstance(each, torch.Tensor)):
                if loses_gradients and tensor.requires_grad:
                    cause = f"argument '{name}' needs a gradient, but the operator mutates"
                    remedy = "detach it, call under torch.no_grad(), or return a new tensor"
                    raise refuse(self.function, cause, remedy)
                if forward_ad.unpack_dual(tensor).tangent is not None:
                    cause = f"argument '{name}' has a tangent, but operators have no forward mode"
                    raise refuse(self.function, cause, "detach it, or differentiate in reverse")

    def keywords(self, arguments: tuple[object, ...]) -> tuple[str, ...]:
        """The dispatcher leaves out the last arguments if they are the defaults."""
        return self.names[self.positional_count : len(arguments)]

    def complete(self, arguments: tuple[object, ...]) -> tuple[object, ...]:
        return tuple(
            self.hidden.get(i) if each is None else each for i, each in enumerate(arguments)
        )

    def run(self, *arguments: Any) -> Any:
        arguments = self.complete(arguments) if self.hidden else arguments
        keywords = self.keywords(arguments)
        try:
            result = _native.call_sealed(
                self.function, arguments, keywords, self.writable, self.result_count
            )
        except LaunchError:
            self.rehearse(arguments, wants_formulas=False)  # it knows of an undeclared write
            raise
        if self.result_count == 1 and isinstance(result, torch.Tensor):
            return result
        return self.pack(self.unpack(result, torch.Tensor))

    def unpack(self, result: Any, tensor_type: type) -> list[Any]:
        is_group = isinstance(result, tuple | list) and not isinstance(result, tensor_type)
        items = list(result) if is_group else [result]
        if not self.result_count:
            return []
        if len(items) == self.result_count and all(
            isinstance(item, tensor_type) or (item is None and self.is_backward) for item in items
        ):
            return items
        kinds = ", ".join(
            "Tensor" if isinstance(i, tensor_type) else type(i).__name__ for i in items
        )
        cause = (
            f"'{self.function.__name__}' returned ({kinds}), but its operator was defined to "
            f"return {self.result_count} tensor{'s' * (self.result_count != 1)}"
        )
        remedy = "return only tensors, and say how many, as in -> tuple[mt.Tensor, mt.Tensor]"
        raise refuse(self.function, cause, remedy)

    @staticmethod
    def pack(results: list[Any]) -> Any:
        return results[0] if len(results) == 1 else tuple(results) or None

    def rehearse(self, arguments: tuple[Any, ...], wants_formulas: bool) -> Rehearsal:
        stand_ins = map_leaves(symbols.stand_in, arguments)
        device = _dlpack_device(_first_tensor(arguments).device)
        keywords = self.keywords(arguments)
        rehearsal = Rehearsal(self.function, stand_ins, keywords, device, wants_formulas)
        for name, stand_in in zip(self.names, stand_ins, strict=False):
            if name not in self.mutates and rehearsal.writes(stand_in):
                cause = f"argument '{name}' is written, but PyTorch has not been told so"
                remedy = f"give mt.torch_op mutates={[*self.mutates, name]}"
                raise refuse(self.function, cause, remedy) from None
        return rehearsal

    def fake(self, *arguments: Any) -> Any:
        arguments = self.complete(arguments)
        is_symbolic = symbols.is_symbolic(arguments)
        rehearsal = self.rehearse(arguments, is_symbolic)
        results = self.unpack(rehearsal.result, View)
        views = [each for each in results if each is not None]
        shapes: list[Sequence[Any]] = [view.spec.shape for view in views]
        if is_symbolic and views:
            named = dict(zip(self.names, arguments, strict=False))
            shapes = symbols.result_shapes(rehearsal.formulas, named, views)
        like = _first_tensor(arguments)
        made = (
            like.new_empty(shape, dtype=getattr(torch, LIBRARY_NAME[view.spec.dtype]))
            for view, shape in zip(views, shapes, strict=True)
        )
        return self.pack([None if each is None else next(made) for each in results])


def _dlpack_device(device: torch.device) -> tuple[int, int]:
    if device.type != "cuda":
        return CPU, 0
    return ROCM if torch.version.hip else CUDA, device.index


def _first_tensor(arguments: tuple[object, ...]) -> Any:
    return next(leaf for leaf in leaves_of(arguments) if isinstance(leaf, torch.Tensor))


# ---- Autograd ----


class _Autograd:
    def __init__(self, forward: _Operator, backward: Any) -> None:
        if forward.mutates or not forward.result_count:
            cause = "PyTorch differentiates only operators that return tensors and mutate none"
            raise refuse(forward.function, cause, "return a new tensor, or leave backward out")
        self.names, self.results = forward.names, result_names(forward.result_count)
        self.complete = forward.complete
        if isinstance(backward, _native.Function):
            backward = _Operator(backward, (), is_backward=True).define(None)
        self.call, self.rule = backward, Backward(forward.function, forward.parameters, backward)
        self.wanted = self.rule.wanted(forward.result_count)

    def save(self, ctx: Any, inputs: tuple[object, ...], output: Any) -> None:
        results = output if isinstance(output, tuple) else (output,)
        known = dict(
            zip((*self.results, *self.names), (*results, *self.complete(inputs)), strict=True)
        )
        tensors: list[object] = []

        def set_aside(value: object) -> object:
            if not isinstance(value, torch.Tensor):
                return value
            tensors.append(value)
            return MISSING

        ctx.wanted = {name: map_leaves(set_aside, known[name]) for name in self.wanted}
        ctx.save_for_backward(*tensors)

    def differentiate(self, ctx: Any, *gradients: object) -> tuple[object, ...]:
        saved = iter(ctx.saved_tensors)
        wanted = map_leaves(lambda value: next(saved) if value is MISSING else value, ctx.wanted)
        needs = dict(zip(self.names, ctx.needs_input_grad, strict=False))
        needed = (name for name, need in needs.items() if any(leaves_of(need)))
        given = self.rule.by_name(self.call(*gradients, **wanted), needed)
        return tuple(
            given[name] if any(leaves_of(need)) else map_leaves(lambda _: None, need)
            for name, need in needs.items()
        )


def make_operator(
    function: _native.Function, backward: Any, mutates: Iterable[str] | None, name: str | None
) -> Any:
    require_host_function(function, "mt.torch_op")
    if name is not None and not re.fullmatch(r"[A-Za-z_]\w*::[A-Za-z_][\w.]*", name, re.ASCII):
        raise refuse(function, f"the name is {name!r}", 'give one such as "library::operator"')
    forward = _Operator(function, mutates)
    autograd = None if backward is None else _Autograd(forward, backward)
    operator = forward.define(name)
    if autograd:
        operator.register_autograd(autograd.differentiate, setup_context=autograd.save)
    _allow_pickling(operator, function, backward, tuple(forward.mutates), name)
    return operator


# ---- Pickling ----

_made: weakref.WeakValueDictionary[object, Any] = weakref.WeakValueDictionary()


def _allow_pickling(operator: Any, function: _native.Function, backward: Any, *rest: Any) -> None:
    """It is saved as how it was made, unless it has taken its function's name, as a decorator."""

    def reduce(protocol: int) -> object:
        if getattr(sys.modules.get(function.__module__), function.__name__, None) is operator:
            return function.__name__
        return find_operator, (function, backward, *rest)

    operator.__module__, operator.__reduce_ex__ = function.__module__, reduce
    _made[(function, id(backward), *rest)] = operator


def find_operator(function: _native.Function, backward: Any, *rest: Any) -> Any:
    """Pickles name this function, so it must stay here."""
    known = _made.get((function, id(backward), *rest))
    return known or make_operator(function, backward, *rest)
