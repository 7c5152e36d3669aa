"""The steps of a softmax that sees its scores a few at a time."""

import functools
from typing import Any

import muntin as mt
from muntin.ops.attention_problem import LOG2_E

KEYS = 64  # how many at a time

# (2 ** r - 1) / r for |r| <= 1 / 2, from scripts/fit_polynomials.py. The second serves bf16.
WEIGHT = (0.0013269522, 0.009671291, 0.05550711, 0.24022247, 0.693147)
ROUGH_WEIGHT = (0.05500902, 0.24221092, 0.6932829)


def keys_below(limit: int, first: int) -> int:
    """How many of the KEYS keys from `first` on are below the limit."""
    return mt.clip(max(limit, first) - first, 0, KEYS)


def greater(score: Any, greatest: Any) -> Any:
    """One instruction, since it drops a NaN. That reaches the result through its own weight."""
    return mt.where(score > greatest, score, greatest)


def greatest_of(scores: mt.Vector) -> mt.Vector:
    """Along the first axis, whose length is a power of two."""
    half = scores.shape[0] // 2
    return greatest_of(greater(scores[:half], scores[half:])) if half else scores[0]


def weight(x: mt.Vector, is_rough: bool = False) -> mt.Vector:
    """e ** x for x <= 0. It is shorter than mt.exp, for giving up subnormals and the last bits."""
    shifter = 1.5 * 2**23 + 127  # a sum with this has the exponent of 2 ** round(t) in its low bits
    shifted = x * LOG2_E + shifter
    r = x * LOG2_E + (shifter - shifted)
    coefficients = ROUGH_WEIGHT if is_rough else WEIGHT
    fraction = functools.reduce(lambda total, each: total * r + each, (*coefficients, 1.0))
    power = mt.wrap(shifted.bitcast(mt.u32) << 23, mt.u32).bitcast(mt.f32)
    return mt.where(x < -87.0, 0.0, fraction * power)


def masked(scores: mt.Vector, bias: mt.Vector) -> mt.Vector:
    return mt.where(bias == -mt.inf, bias, scores + bias)


def as_bias(entries: mt.Vector) -> mt.Vector:
    if entries.dtype == mt.bool_:
        return mt.where(entries, mt.f32(0.0), -mt.inf)
    return entries.to(mt.f32)
