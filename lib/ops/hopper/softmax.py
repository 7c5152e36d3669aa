"""The running softmax of attention's scores, a step of keys at a time."""

import functools
from typing import Any

import muntin as mt
from muntin.ops.gpu.flash import across_row

HEADROOM = 14  # doublings of the peak's weight that a thread's may come to, in a row of one step
FARTHEST = 2.0**9  # exponent that may be rounded before the scores are taken from it


def peak_exponent(dtype: Any) -> int:
    """f16 has room above 1, and none below. bf16 values may fill f32's range, so their weights stay
    under 1; and f32's subnormals go 16 bits further than theirs, so the sums lose nothing."""
    return 0 if dtype == mt.f16 else -HEADROOM


def row_maxima(scores: mt.Vector) -> mt.Vector:
    half, odd = divmod(scores.shape[1], 2)
    if not odd:
        return row_maxima(mt.nvidia.fmax(scores[:, :half], scores[:, half:]))
    columns = [scores[:, j : j + 1] for j in mt.range_constexpr(scores.shape[1])]
    return across_row(functools.reduce(mt.nvidia.fmax, columns), mt.nvidia.fmax)


@mt.struct
class Softmax:
    """Of this thread's two rows. A score's weight goes as 2 ** (scale * (score - peak))."""

    peak: Any  # one of the row's scores, which none so far is much above
    total: Any  # of this thread's weights

    def refitted(self, scores: mt.Vector, scale: float, dtype: Any) -> tuple[Any, ...]:
        """The next state, with the true maximum; the weights; and what earlier sums shrink by."""
        peak = mt.nvidia.fmax(self.peak, row_maxima(scores))
        base = mt.where(peak == -mt.inf, 0, peak)
        weights = mt.nvidia.fast_exp2(mt.fma(scores - base, scale, peak_exponent(dtype)))
        shrink = mt.nvidia.fast_exp2((self.peak - base) * scale)
        total = self.total * shrink + weights.sum(axis=1, keepdims=True)
        return Softmax(peak, total), weights.to(dtype), shrink

    def advanced(self, scores: mt.Vector, scale: float, dtype: Any) -> tuple[Any, ...]:
        """The same, and whether anything shrinks. Any peak gives the same quotients, so the old one
        stays unless the weights turn out to be too heavy."""
        origin = mt.fma(self.peak, scale, -peak_exponent(dtype))
        powers = mt.nvidia.fast_exp2(mt.fma(scores, scale, -origin))
        added = powers.sum(axis=1, keepdims=True)
        state = Softmax(self.peak, self.total + added)
        weights, shrink = powers.to(dtype), mt.ones_like(added)
        fits = (added < 2.0 ** (peak_exponent(dtype) + HEADROOM)) & (abs(origin) < FARTHEST)
        refits = not mt.warp_all(fits[0, 0] & fits[1, 0])
        if refits:
            state, weights, shrink = self.refitted(scores, scale, dtype)
        return state, weights, shrink, refits


def first_weights(scores: mt.Vector, scale: float, dtype: Any) -> tuple[Softmax, mt.Vector]:
    empty = Softmax(mt.full((2, 1), -mt.inf, mt.f32), mt.zeros((2, 1), mt.f32))
    return empty.refitted(scores, scale, dtype)[:2]
