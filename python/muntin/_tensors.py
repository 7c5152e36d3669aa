"""The slow side of passing tensors: meeting a library, its rarer kinds, and why one is refused.

No library is imported here unless a result needs NumPy; the others are found once a caller has.
"""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Callable

from . import _native
from ._errors import Error
from ._expression import DTYPES, DType
from ._typing import Any, NamedTuple

_PREFIXES = {"b": "bool", "i": "int", "u": "uint", "f": "float"}
_ML_DTYPES = {"bf16": "bfloat16", "f8e4m3": "float8_e4m3fn", "f8e5m2": "float8_e5m2"}
# NumPy, PyTorch and JAX agree on these names.
LIBRARY_NAME = {
    dtype: {"bool_": "bool", **_ML_DTYPES}.get(dtype.name)
    or f"{_PREFIXES[dtype.name[0]]}{dtype.bits}"
    for dtype in DTYPES
    if dtype.name not in ("i4", "u4")
}
_DTYPE_OF_LIBRARY_NAME = {name: dtype for dtype, name in LIBRARY_NAME.items()}
CPU, CUDA, ROCM = 1, 2, 10  # DLPack's device types
_DLPACK_VERSION = (1, 1)  # the first with 8-bit floats
_C_NAMES = {"longlong": "int64", "ulonglong": "uint64"}  # NumPy's second types of these sizes


class Refusal(Exception):
    """A value cannot cross. Whoever knows the value's name makes an mt.Error of this."""

    def __init__(self, culprit: object, cause: str, remedy: str) -> None:
        self.culprit, self.cause, self.remedy = culprit, cause, remedy


class Spec(NamedTuple):
    """A tensor's type, as a stand-in for `compile`. None is an unknown extent or stride."""

    dtype: DType
    shape: tuple[int | None, ...]
    strides: tuple[int | None, ...]


class View(NamedTuple):
    """A tensor in a rehearsal's result. Its base is the very spec of an argument or allocation."""

    base: Spec
    spec: Spec
    offset: int


class Exported(NamedTuple):
    """A DLPack capsule, and how to turn a NumPy array into a tensor of the kind that gave it."""

    capsule: object
    adopt: Callable[[Any], object] | None
    source: Any


def spec(text: str) -> Spec:
    """The stand-in for a row-major tensor such as "f32[?,4096]", or for a memref type."""
    code, shape, strides = _native.parse_spec(text)
    return Spec(DTYPES[code], shape, strides)


def _is_instance(value: object, library: str, name: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(library), name, ()))


def library_dtype(value: object) -> DType | None:
    """Muntin's dtype for one of NumPy's, PyTorch's or JAX's, or for a scalar type of theirs."""
    if _is_instance(value, "torch", "dtype"):
        return _DTYPE_OF_LIBRARY_NAME.get(str(value).removeprefix("torch."))
    if isinstance(value, type) and (numpy := sys.modules.get("numpy")):
        if issubclass(value, numpy.generic):
            name = value.__name__.removesuffix("_")
            return _DTYPE_OF_LIBRARY_NAME.get(_C_NAMES.get(name, name))
        value = vars(value).get("dtype") if value.__module__.startswith("jax") else None
    if _is_instance(value, "numpy", "dtype"):
        return _DTYPE_OF_LIBRARY_NAME.get(str(value))
    return None


def library_scalar(value: Any) -> bool | int | float | None:
    if not _is_instance(value, "numpy", "generic"):
        return None
    if value.dtype.kind in "biu":
        return value.item()  # type: ignore[no-any-return]
    return float(value) if "float" in value.dtype.name else None


def as_tensor(value: object) -> object | None:
    """The value as one of the tensors that the extension reads, or None if it is no tensor."""
    if _is_instance(value, "numpy", "ndarray"):
        return _numpy_array(value)
    if _is_instance(value, "torch", "Tensor"):
        return _torch_tensor(value)
    if hasattr(type(value), "__dlpack__"):
        return _export(value, value, _adopter(value))
    if _is_instance(value, "numpy", "generic"):  # a scalar, though it has a buffer
        return None
    return _buffer(value)


def _buffer(value: Any) -> object | None:
    """The array holds the buffer, and so its owner cannot resize or close it meanwhile."""
    try:
        try:
            buffer = memoryview(value)
        except TypeError:
            return None
        return _numpy_array(require_numpy().asarray(buffer))
    except Refusal as refusal:
        raise Refusal(value, refusal.cause, refusal.remedy) from None
    except (BufferError, NotImplementedError, ValueError) as error:
        cause = f"its buffer cannot be read as a tensor: {error}"
        raise Refusal(value, cause, "pass an open buffer of numbers, or a NumPy array") from error


# ---- NumPy ----

_numpy_dtypes_told: set[DType] = set()


def require_numpy(dtype: DType | None = None) -> Any:
    """Imports NumPy, and tells the extension of it and of what `dtype` is there."""
    try:
        import numpy

        if dtype and dtype.name in _ML_DTYPES:
            __import__("ml_dtypes")
    except ImportError as error:
        raise Error(
            f"this call takes or gives a NumPy array, which needs the package '{error.name}'",
            help=f"pip install {error.name}, or pass a PyTorch tensor",
        ) from None
    if not _numpy_dtypes_told:
        core = "core" if numpy.__version__.startswith("1.") else "_core"
        _native.use_numpy(sys.modules[f"numpy.{core}._multiarray_umath"]._ARRAY_API)
        plain = [each for each in LIBRARY_NAME if each.name not in _ML_DTYPES]
        for each in map(numpy.dtype, (*map(LIBRARY_NAME.get, plain), *_C_NAMES)):
            _native.use_numpy_dtype(each, _DTYPE_OF_LIBRARY_NAME[each.name])
        _numpy_dtypes_told.update(plain)
    if dtype and dtype not in _numpy_dtypes_told:
        _native.use_numpy_dtype(numpy.dtype(LIBRARY_NAME[dtype]), dtype)
        _numpy_dtypes_told.add(dtype)
    return numpy


def _numpy_array(array: Any) -> object:
    if _is_instance(array, "numpy.ma", "MaskedArray"):
        cause = "a masked array's mask would be ignored"
        raise Refusal(array, cause, "pass its .filled(value) or its .data")
    if not array.dtype.isnative:
        cause = f"its dtype, {array.dtype.str}, is not in this machine's byte order"
        raise Refusal(array, cause, "pass a copy: array.astype(array.dtype.newbyteorder('='))")
    dtype = library_dtype(array.dtype)
    if dtype is None:
        raise _unknown_dtype(array)
    for axis, (extent, stride) in enumerate(zip(array.shape, array.strides, strict=True)):
        if array.size and extent > 1 and stride % array.itemsize:
            cause = f"strides[{axis}] = {stride} bytes is not a multiple of the element size"
            raise Refusal(array, f"{cause} ({array.itemsize})", "pass a copy: array.copy()")
    return require_numpy(dtype).asarray(array)


def _unknown_dtype(tensor: Any) -> Refusal:
    known = ", ".join(_DTYPE_OF_LIBRARY_NAME)
    return Refusal(tensor, f"Muntin has no dtype {tensor.dtype}", f"convert it to one of {known}")


# ---- PyTorch ----


@functools.cache
def _meet_torch(torch: Any) -> bool:
    """Tells the extension of PyTorch, unless this one is too old to have the C exchange API."""
    api = getattr(torch.Tensor, "__dlpack_c_exchange_api__", None)
    if type(api).__name__ != "PyCapsule":
        return False
    sample = torch.empty(0, device="cpu")
    return _native.use_torch(
        api,
        torch.Tensor,
        torch.nn.Parameter,
        torch.Tensor.requires_grad,
        torch.Tensor._version,
        torch.Tensor.is_neg,
        torch.is_grad_enabled,
        torch._C._increment_version,
        (os.fsencode(torch._C.__file__), sample, sample._cdata),
    )


def _check_torch_tensor(torch: Any, tensor: Any) -> None:
    if tensor.requires_grad and torch.is_grad_enabled():
        cause = "the tensor requires a gradient, which Muntin would not compute"
        raise Refusal(
            tensor, cause, "pass tensor.detach(), call under torch.no_grad(), or use mt.torch_op"
        )
    if library_dtype(tensor.dtype) is None:
        raise _unknown_dtype(tensor)
    if tensor.is_neg():
        cause = "the tensor's negation bit is set, so that its memory does not hold its values"
        raise Refusal(tensor, cause, "pass tensor.resolve_neg()")
    if tensor.layout != torch.strided or tensor.is_nested:
        cause = "the tensor is sparse or nested, and so has no strides"
        raise Refusal(tensor, cause, "pass a dense tensor, such as tensor.to_dense()")
    if type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        cause = f"a {type(tensor).__name__} has no memory that Muntin can read"
        raise Refusal(tensor, cause, "pass the plain tensor that holds its data")


def torch_lacks_memory(tensor: Any) -> bool:
    return bool(tensor.numel()) and tensor.data_ptr() == tensor.storage_offset() * tensor.itemsize


def _torch_tensor(tensor: Any) -> object:
    torch = sys.modules["torch"]
    _check_torch_tensor(torch, tensor)
    plain = torch.Tensor.detach(tensor).as_subclass(torch.Tensor)
    # It exports only from the current GPU. Elsewhere, exporting says why a tensor has no storage.
    is_direct = _meet_torch(torch)
    exported = None if is_direct and plain.is_cuda else _export(tensor, plain, _adopt_into_torch)
    if torch_lacks_memory(plain):
        cause = "the tensor's storage has been freed, or only stands for one in a transformation"
        raise Refusal(tensor, cause, "pass a tensor that holds data, or use mt.torch_op")
    return plain if is_direct else exported


def _adopt_into_torch(array: Any) -> object:
    torch = sys.modules["torch"]
    if min(array.strides, default=0) < 0:
        array = array.copy()
    dtype = getattr(torch, array.dtype.name)
    return torch.from_numpy(array.view(f"i{array.itemsize}")).view(dtype)


def torch_empty(like: Any, shape: tuple[int, ...], dtype: int) -> object:
    return like.new_empty(shape, dtype=getattr(sys.modules["torch"], LIBRARY_NAME[DTYPES[dtype]]))


def torch_own(tensor: Any, is_new: bool) -> object:
    """An operator's result is row-major, and shares its memory with nothing."""
    if is_new and tensor.is_contiguous() and not tensor.storage_offset():
        return tensor.detach()
    return tensor.clone(memory_format=sys.modules["torch"].contiguous_format)


def torch_view(base: Any, view: Any, byte_offset: int) -> object:
    """A view of the base's memory, or a copy if it runs backwards, which PyTorch's cannot."""
    torch = sys.modules["torch"]
    dtype = getattr(torch, LIBRARY_NAME[view.dtype])
    if 0 in view.shape:
        return base.new_empty(view.shape, dtype=dtype)
    start = (base.storage_offset() * base.element_size() + byte_offset) // dtype.itemsize
    backwards = [i for i, stride in enumerate(view.strides) if stride < 0 and view.shape[i] > 1]
    start += sum((view.shape[i] - 1) * view.strides[i] for i in backwards)
    if dtype != base.dtype:
        base = base.new_empty(0, dtype=dtype).set_(base.untyped_storage())
    forwards = base.as_strided(view.shape, tuple(map(abs, view.strides)), start)
    return forwards.flip(backwards) if backwards else forwards


# ---- Any other library ----


def _adopter(tensor: Any) -> Callable[[Any], object] | None:
    if _is_instance(tensor, "jax", "Array"):
        # NumPy will not export bfloat16 through DLPack.
        return lambda array: sys.modules["jax"].device_put(array, tensor.device)
    if hasattr(tensor, "__array_namespace__"):
        return tensor.__array_namespace__().from_dlpack  # type: ignore[no-any-return]
    return None


def shared_stream(device: int) -> int:
    """The stream for a call with tensors of other libraries, which may have PyTorch's too."""
    torch = sys.modules.get("torch")
    if not torch or not torch.cuda.is_initialized():
        return 0
    return int(torch.cuda.current_stream(device).cuda_stream)


def _stream_option(tensor: Any) -> dict[str, int | None]:
    """Has the tensor's library order its own work before ours. None is the default stream."""
    device = tensor.__dlpack_device__() if hasattr(tensor, "__dlpack_device__") else (0, 0)
    return {"stream": shared_stream(device[1]) or None} if device[0] in (CUDA, ROCM) else {}


def _export(culprit: object, tensor: Any, adopt: Callable[[Any], object] | None) -> Exported:
    try:
        stream = _stream_option(tensor)
        try:
            return Exported(tensor.__dlpack__(max_version=_DLPACK_VERSION, **stream), adopt, tensor)
        except TypeError:  # how the protocol has a producer from before DLPack 1 say so
            return Exported(tensor.__dlpack__(**stream), adopt, tensor)
    except MemoryError:
        raise
    except Exception as error:
        reason = str(error).partition("\n")[0]
        cause = f"its library will not share its memory: {reason}"
        raise Refusal(culprit, cause, "pass a plain tensor that holds data") from error


def bad_capsule(exported: Exported) -> Refusal:
    cause = f"its __dlpack__ gave {exported.capsule!r}, which is no tensor of DLPack 0 or 1"
    return Refusal(None, cause, "convert it to a NumPy array")


# ---- Any other library, on a GPU ----


def _library_of(tensor: Any) -> Any:
    if _is_instance(tensor, "cupy", "ndarray"):
        return sys.modules["cupy"]
    if hasattr(tensor, "__array_namespace__"):
        return tensor.__array_namespace__()
    cause = f"a {type(tensor).__name__} has no array namespace to make a tensor on its GPU with"
    raise Error(cause, help="pass PyTorch tensors, or pass the output as an argument")


def _empty_like(source: Any, shape: tuple[int, ...], wanted: DType) -> object:
    if _is_instance(source, "torch", "Tensor"):
        return torch_empty(source, shape, DTYPES.index(wanted))
    library, dtype = _library_of(source), LIBRARY_NAME[wanted]
    if _is_instance(source, "cupy", "ndarray"):  # which allocates on the current device
        with source.device:
            return library.empty(shape, dtype=dtype)
    return library.empty(shape, dtype=getattr(library, dtype), device=source.device)


def allocate_on_gpu(like: Exported, wanted: Any) -> Exported:
    try:
        tensor = _empty_like(like.source, wanted.shape, wanted.dtype)
        return _export(tensor, tensor, None)
    except (AttributeError, TypeError, Refusal) as error:
        raise unfit_allocation(like, wanted) from error


def unfit_allocation(like: Exported, wanted: Any) -> Error:
    kind = type(like.source).__name__
    cause = f"the library of a {kind} gave no row-major {wanted.dtype.name} tensor on its GPU"
    return Error(cause, help="use a dtype that it has; JAX needs jax_enable_x64 for 64 bits")


class _View(NamedTuple):
    """What a library's from_dlpack takes. No work on its memory is under way."""

    capsule: object
    source: Any

    def __dlpack__(self, **options: object) -> object:
        return self.capsule

    def __dlpack_device__(self) -> object:
        return self.source.__dlpack_device__()


def view_on_gpu(base: Exported, view: Any, byte_offset: int, capsule: object) -> object:
    if _is_instance(base.source, "torch", "Tensor"):
        return torch_view(base.source, view, byte_offset)
    library = _library_of(base.source)
    try:
        return library.from_dlpack(_View(capsule, base.source))
    except Exception as error:
        cause = f"a {type(base.source).__name__} cannot be a view with the strides {view.strides}"
        raise Error(cause, help="return the whole tensor, and slice it in Python") from error
