"""What @mt.fuse can do to whole arrays, with NumPy's meanings, made of its few primitives.

The functions that make an array from nothing are given `zero`, an array of one element, to start
from. Several names here hide Python's own.
"""

import math
from typing import Any

import muntin as mt
from muntin.lib.vectors import restored, widened


def axis_among(axis: Any, count: int) -> int:
    if axis is None or not -count <= axis < count:
        raise ValueError(
            f"there is no axis {axis} among {count}", f"give an axis from {-count} to {count - 1}"
        )
    return axis % count


def axes_of(x: Any, axis: Any) -> list[int]:
    if axis is None:
        return list(range(x.ndim))
    return sorted(each % x.ndim for each in (axis if isinstance(axis, (tuple, list)) else (axis,)))


def count_of(x: Any, axis: Any) -> int:
    return math.prod(x.shape[each] for each in axes_of(x, axis))


def summable(x: Any) -> Any:
    return widened(x) if x.dtype.is_float or x.dtype == mt.u64 else x.to(mt.i64)


def real(x: Any) -> Any:
    return widened(x) if x.dtype.is_float else x.to(mt.f64)


def sum(x: Any, axis: Any = None, keepdims: Any = False) -> Any:
    return restored(summable(x)._add(axis, keepdims), x)


def prod(x: Any, axis: Any = None, keepdims: Any = False) -> Any:
    return restored(summable(x)._multiply(axis, keepdims), x)


def max(x: Any, axis: Any = None, keepdims: Any = False, initial: Any = None) -> Any:
    found = restored(widened(x)._greatest(axis, keepdims, initial), x)
    return found if initial is None else mt.maximum(found, initial)


def min(x: Any, axis: Any = None, keepdims: Any = False, initial: Any = None) -> Any:
    found = restored(widened(x)._least(axis, keepdims, initial), x)
    return found if initial is None else mt.minimum(found, initial)


def any(x: Any, axis: Any = None, keepdims: Any = False) -> Any:
    return sum(x != 0, axis, keepdims) > 0


def all(x: Any, axis: Any = None, keepdims: Any = False) -> Any:
    return sum(x == 0, axis, keepdims) == 0


def mean(x: Any, axis: Any = None, keepdims: Any = False) -> Any:
    return restored(real(x)._add(axis, keepdims) / count_of(x, axis), x)


def sample_of(x: Any, axis: Any) -> Any:
    """A part whose mean is near that of the whole.

    A row is still in the cache for a second sweep, but a column is not, so it gives its first
    sixteenth. Whatever the data, that part's mean is within sqrt(15) deviations of the whole's.
    """
    axes = axes_of(x, axis)
    if not axes or axes[-1] == x.ndim - 1:
        return x
    # One row alone would be read outside any sweep, and then out= could not be the argument.
    length = mt.maximum(mt.ceil_div(x.shape[axes[0]], 16), 2)
    return x[(*[slice(None)] * axes[0], slice(0, length))]


def wide_variance(x: Any, axis: Any, keepdims: Any, ddof: Any) -> Any:
    """Sums the squares about a point near the mean, and takes away what being off centre adds."""
    deviation, count = real(x) - mean(sample_of(real(x), axis), axis, True), count_of(x, axis)
    squares, drift = (deviation * deviation)._add(axis, keepdims), deviation._add(axis, keepdims)
    # Squares that overflow stay infinite, but an infinite element gives NaN, as in NumPy.
    excess = drift * mt.where(squares < mt.inf, drift / mt.maximum(count, 1), 0)
    return mt.maximum(squares - excess, 0) / mt.maximum(count - ddof, 0)


def var(x: Any, axis: Any = None, keepdims: Any = False, ddof: Any = 0) -> Any:
    return restored(wide_variance(x, axis, keepdims, ddof), x)


def std(x: Any, axis: Any = None, keepdims: Any = False, ddof: Any = 0) -> Any:
    return restored(mt.sqrt(wide_variance(x, axis, keepdims, ddof)), x)


def positions(x: Any, axis: int) -> Any:
    """Each element's coordinate along an axis, shaped to broadcast against x."""
    return x._positions(x.shape[axis])[(..., *[None] * (x.ndim - 1 - axis))]


def first_position(x: Any, extreme: Any, axis: Any, keepdims: Any) -> Any:
    flat = 0
    for each in axes_of(x, axis):
        flat = flat * x.shape[each] + positions(x, each)
    wins = (x == extreme) | mt.isnan(x)
    return mt.where(wins, flat, count_of(x, axis))._least(axis, keepdims).to(mt.i64)


def argmax(x: Any, axis: Any = None, keepdims: Any = False) -> Any:
    return first_position(x, max(x, axis, True), axis, keepdims)


def argmin(x: Any, axis: Any = None, keepdims: Any = False) -> Any:
    return first_position(x, min(x, axis, True), axis, keepdims)


def arange(zero: Any, start: Any, stop: Any, step: Any, dtype: Any) -> Any:
    if stop is None:
        start, stop = 0, start
    step = 1 if step is None else step
    values = start + step * zero._positions(mt.maximum(mt.ceil_div(stop - start, step), 0))
    return values if dtype is None else values.to(dtype)


def full(zero: Any, shape: Any, value: Any, dtype: Any) -> Any:
    return mt.where(zero == 0, value, value).to(dtype or value.dtype).broadcast_to(shape)


def zeros(zero: Any, shape: Any, dtype: Any) -> Any:
    return full(zero, shape, 0, dtype or mt.f32)


def ones(zero: Any, shape: Any, dtype: Any) -> Any:
    return full(zero, shape, 1, dtype or mt.f32)


def full_like(x: Any, value: Any, dtype: Any) -> Any:
    return mt.full(x.shape, value, dtype or x.dtype)


def zeros_like(x: Any, dtype: Any) -> Any:
    return full_like(x, 0, dtype)


def ones_like(x: Any, dtype: Any) -> Any:
    return full_like(x, 1, dtype)


def stack(parts: Any, axis: Any) -> Any:
    axis = axis_among(axis or 0, parts[0].ndim + 1)
    return mt.concatenate([part[(*[slice(None)] * axis, None)] for part in parts], axis)


def pad(x: Any, widths: Any, value: Any = 0) -> Any:
    """`widths` has a pair (before, after) for each axis; or is one pair, or one number, for all."""
    if not isinstance(widths, (tuple, list)):
        widths = [widths]
    if len(widths) == 1 and not isinstance(widths[0], (tuple, list)):
        widths = [widths[0]] * 2
    if widths and not isinstance(widths[0], (tuple, list)):
        widths = [widths]
    if len(widths) == 1:
        widths = [widths[0]] * x.ndim
    if len(widths) != x.ndim:
        raise ValueError(
            f"there are {len(widths)} pairs of widths for {x.ndim} dimensions",
            "give a pair (before, after) for each dimension",
        )
    for axis, pair in enumerate(widths):
        before, after = (
            []
            if mt.is_static(width) and width == 0
            else [mt.full((*x.shape[:axis], width, *x.shape[axis + 1 :]), value, x.dtype)]
            for width in pair
        )
        x = mt.concatenate([*before, x, *after], axis)
    return x


def take_along_axis(x: Any, indices: Any, axis: Any = -1) -> Any:
    axis = axis_among(axis, x.ndim)
    if indices.ndim != x.ndim:
        raise ValueError(
            f"the indices have rank {indices.ndim}, but the array has rank {x.ndim}",
            "give the indices an axis for each of the array's, as in ids[:, None]",
        )
    return x[tuple(indices if each == axis else positions(x, each) for each in range(x.ndim))]
