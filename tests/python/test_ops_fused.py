"""The memory-bound operations of muntin.ops, against NumPy in float64."""

import math
from dataclasses import dataclass, field
from typing import Any

import muntin as mt
import numpy as np
import pytest
from muntin import ops
from ops_support import (
    BF16,
    DTYPES,
    F16,
    F32,
    LAYOUTS,
    assert_close,
    each_target,
    laid_out,
    normal,
    run,
    wide,
)
from test_cases import untouched_zeros

erf = np.vectorize(math.erf, otypes=[float])


def log_softmax(x, axis=-1):
    x = x - x.max(axis, keepdims=True, initial=-np.inf)
    return x - np.log(np.exp(x).sum(axis, keepdims=True))


def softmax(x, axis=-1):
    return np.exp(log_softmax(x, axis))


def cross_entropy(logits, labels, ignore_index=None):
    chosen = np.where(labels == ignore_index, 0, labels)[..., None]
    loss = -np.take_along_axis(log_softmax(logits), chosen, -1)[..., 0]
    return np.where(labels == ignore_index, 0, loss)


def rms_norm(x, weight=1.0, eps=1e-5):
    return x / np.sqrt((x * x).sum(-1, keepdims=True) / x.shape[-1] + eps) * weight


def layer_norm(x, weight=1.0, bias=0.0, eps=1e-5):
    return rms_norm(x - x.sum(-1, keepdims=True) / x.shape[-1], weight, eps) + bias


def gelu(x, approximate="none"):
    if approximate == "tanh":
        return x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2
    return x * (1 + erf(x / math.sqrt(2))) / 2


def rope(x, cos, sin, interleaved=False):
    half = x.shape[-1] // 2
    a, b = (
        (np.s_[..., ::2], np.s_[..., 1::2])
        if interleaved
        else np.s_[(..., slice(half)), (..., slice(half, None))]
    )
    y = np.empty_like(x)
    y[a], y[b] = x[a] * cos - x[b] * sin, x[a] * sin + x[b] * cos
    return y


def like(x, seed):
    return normal(x.shape, x.dtype, seed)


def per_column(x, seed):
    return normal(x.shape[-1:], x.dtype, seed)


def indices_below(limit, shape, dtype=np.int64):
    return np.asarray(np.random.default_rng(5).integers(0, max(limit, 1), shape, dtype))


def with_angles(x):
    x = np.concatenate([x, like(x, 1)], axis=-1)
    angles = normal((*x.shape[:-2], 1, x.shape[-1] // 2)[-x.ndim :], scale=3)
    return x, np.cos(angles), np.sin(angles)


def with_labels(x):
    return x, indices_below(x.shape[-1], x.shape[:-1])


def with_ids(x):
    table = x.reshape(math.prod(x.shape[:-1]), x.shape[-1])
    return table, indices_below(len(table), (3, min(len(table), 2)), np.int32)


@dataclass
class Case:
    name: str
    reference: Any
    arguments: Any = lambda x: (x,)  # made from one tensor
    options: dict = field(default_factory=dict)
    scale: Any = lambda expected: None

    def check(self, target, x, layout="contiguous"):
        arguments = [laid_out(each, layout) for each in self.arguments(x)]
        with np.errstate(all="ignore"):
            expected = self.reference(*map(wide, arguments), **self.options)
        found = run(target, getattr(ops, self.name), *arguments, **self.options)
        pairs = zip(found, expected, strict=True) if type(found) is tuple else [(found, expected)]
        for one, other in pairs:
            assert one.dtype == x.dtype
            assert one.flags.c_contiguous
            assert_close(one, np.asarray(other), self.scale(other))


CASES = [
    Case("add", np.add, lambda x: (x, like(x, 1)), scale=lambda y: 0),
    Case("softmax", softmax, scale=lambda y: y),
    Case("log_softmax", log_softmax, scale=lambda y: 1 + abs(y)),
    Case("cross_entropy", cross_entropy, with_labels, scale=lambda y: 1 + abs(y)),
    Case("rms_norm", rms_norm, lambda x: (x, per_column(x, 1)), {"eps": 0.01}, lambda y: y),
    Case(
        "add_rms_norm",
        lambda x, residual, weight: (rms_norm(x + residual, weight), x + residual),
        lambda x: (x, like(x, 1), per_column(x, 2)),
        scale=lambda y: y,
    ),
    Case("layer_norm", layer_norm, lambda x: (x, per_column(x, 1), per_column(x, 2))),
    Case("gelu", gelu, scale=lambda y: 1 + abs(y)),
    Case("swiglu", lambda g, up: g / (1 + np.exp(-g)) * up, lambda x: (x, like(x, 1))),
    Case("rope", rope, with_angles),
    Case("embedding", lambda table, ids: table[ids], with_ids, scale=lambda y: 0),
]
OPTIONS = [
    Case("softmax", softmax, options={"axis": 0}, scale=lambda y: y),
    Case("log_softmax", log_softmax, options={"axis": -2}),
    Case(
        "cross_entropy", cross_entropy, lambda x: (x, with_labels(x)[1] - 1), {"ignore_index": -1}
    ),
    Case("rms_norm", rms_norm),
    Case("layer_norm", layer_norm, options={"eps": 2.0}),
    Case("add", np.add, lambda x: (x, per_column(x, 1))),
    Case("gelu", gelu, options={"approximate": "tanh"}),
    Case("rope", rope, with_angles, {"interleaved": True}),
    Case("permute", lambda x, order: x.transpose(order), options={"order": (2, 0, -2)}),
]


def each_of(cases):
    return pytest.mark.parametrize("case", cases, ids=lambda case: case.name)


def with_specials(dtype):
    """Ragged rows: plain, with NaN, with each infinity, all -inf, all 0, large, and tiny."""
    x = normal((9, 77), scale=2)
    x[1, 76], x[2, 3], x[3, ::2], x[4], x[5] = np.nan, np.inf, -np.inf, -np.inf, 0
    x[6] = np.round(x[6]) + 100
    x[7] *= 1e-6
    return x.astype(dtype)


@each_of(CASES)
@each_target
def test_every_dtype_with_infinities_and_nans(case, target):
    for dtype in DTYPES:
        case.check(target, with_specials(dtype))


@each_of(CASES)
@each_target
def test_strides(case, target):
    turn = CASES.index(case)
    for number, layout in enumerate(LAYOUTS[1:]):
        if target == "cpu" or (turn + number) % 4 == 0:
            case.check(target, normal((2, 5, 35), DTYPES[(turn + number) % 3], scale=3), layout)


@each_of(CASES)
def test_sizes(case):
    for shape in [(1,), (1, 1), (0, 5), (700, 3), (67, 1031), (2, 70_001), (2, 1, 3, 2, 17)]:
        case.check("cpu", normal(shape, scale=2))


@each_of(OPTIONS)
@each_target
def test_options(case, target):
    case.check(target, normal((3, 19, 6), DTYPES[OPTIONS.index(case) % 3], scale=2))


@each_of(CASES)
def test_out_takes_the_result_at_any_strides(case):
    function, arguments = getattr(ops, case.name), case.arguments(normal((5, 37), F16))
    expected = function(*arguments)
    expected = expected if type(expected) is tuple else (expected,)
    out = tuple(laid_out(np.zeros_like(each), "padded") for each in expected)
    found = function(*arguments, out=out if len(out) > 1 else out[0])
    for one, given, other in zip(found if len(out) > 1 else [found], out, expected, strict=True):
        assert one is given
        assert_close(one, wide(other), slack=1e-3)
        assert np.isnan(given.base).sum() == given.base.size - given.size


@each_of(
    [
        case
        for case in CASES
        if case.name not in ("cross_entropy", "permute", "embedding", "add_rms_norm")
        and "interleaved" not in repr(case)
    ]
)
@pytest.mark.parametrize("layout", ["contiguous", "padded", "transposed"])
def test_in_place(case, layout):
    for shape in [(3, 5), (67, 1031)]:
        x, *others = case.arguments(laid_out(normal(shape), layout))
        expected = getattr(ops, case.name)(x, *others)
        assert getattr(ops, case.name)(x, *others, out=x) is x
        assert_close(x, wide(expected))


def test_gelu_over_the_whole_line():
    x = np.concatenate([np.linspace(-16, 16, 20_001), np.geomspace(1e-30, 3e38, 500)]).astype(F32)
    assert_close(ops.gelu(x), gelu(wide(x)), scale=x, slack=3e-7)
    assert not ops.gelu(-x[x > 14]).any()


def test_layer_norm_of_rows_far_from_zero():
    x = normal((5, 4096)) + 1000
    assert_close(ops.layer_norm(x), layer_norm(wide(x)), scale=100)


@each_of(CASES)
def test_f64_is_computed_in_f64(case):
    arguments = [wide(each) for each in case.arguments(normal((3, 50)))]
    found = getattr(ops, case.name)(*arguments, **case.options)
    np.testing.assert_allclose(found, case.reference(*arguments, **case.options), 1e-12, 1e-14)


def test_rows_of_nothing():
    x = np.zeros((3, 0), F32)
    for function in (ops.softmax, ops.log_softmax, ops.rms_norm, ops.layer_norm, ops.gelu):
        assert function(x).shape == (3, 0)


def test_dtypes_may_be_mixed():
    x, residual, weight = normal((4, 40), BF16), normal((4, 40), seed=1), normal(40, F16)
    y, total = ops.add_rms_norm(x, residual, weight)
    assert (y.dtype, total.dtype) == (BF16, F32)
    assert_close(total, wide(x) + residual)
    assert_close(y, rms_norm(wide(x) + residual, wide(weight)))


@mt.fuse
def gated_norm(x: mt.Tensor, weight: mt.Tensor):
    return ops.rms_norm(mt.ops.swiglu(x, x), weight)


def test_operations_fuse_into_a_function_of_the_callers():
    x, weight = normal((8, 300)), normal(300, seed=1)
    assert_close(gated_norm(x, weight), rms_norm(wide(x) ** 2 / (1 + np.exp(-wide(x))), weight))
    assert gated_norm.compile(x, weight).explain().count("\nkernel ") == 1


@pytest.mark.parametrize("bad", [-1, 4, 2**40])
def test_an_index_outside_the_table_is_a_fault(bad):
    x, ids = normal((4, 4)), np.array([0, 1, bad, 2])
    for function, name in ((ops.embedding, "table"), (ops.cross_entropy, "logits")):
        with pytest.raises(mt.KernelFault, match=f"index {bad} is outside .* of '{name}'"):
            function(x, ids)


X, ROW, IDS = normal((3, 8)), normal(8), np.zeros(3, np.int32)
REFUSALS = [
    (ops.add, (X, ROW[:5]), "dimension 1 of 'x' is 8, but dimension 0 of 'y' is 5"),
    (ops.softmax, (IDS,), "argument 'x' has dtype i32, which is not a float"),
    (ops.softmax, (X, 2), "argument 'x' has rank 2, so it has no axis 2"),
    (ops.softmax, (X, None), "argument 'x' has rank 2, so it has no axis None"),
    (ops.rms_norm, (X[0, 0, ...],), "argument 'x' has rank 0, so it has no axis -1"),
    (ops.rms_norm, (X, ROW[:5]), "argument 'weight' has shape (5,), but must have (8,)"),
    (ops.rms_norm, (X, ROW[:1]), "argument 'weight' has shape (1,), but must have (8,)"),
    (ops.layer_norm, (X, ROW, X), "argument 'bias' has shape (3, 8), but must have (8,)"),
    (ops.add_rms_norm, (X, X[:2]), "argument 'residual' has shape (2, 8), but must have (3, 8)"),
    (ops.swiglu, (X, X[:, :7]), "argument 'up' has shape (3, 7), but must have (3, 8)"),
    (ops.gelu, (X, "fast"), "argument 'approximate' is 'fast'"),
    (ops.cross_entropy, (X, IDS[:2]), "argument 'labels' has shape (2,), but must have (3,)"),
    (ops.cross_entropy, (X, ROW[:3]), "argument 'labels' has dtype f32, which is not an integer"),
    (ops.rope, (X[:, :7], X[:, :3], X[:, :3]), "'x' has shape (3, 7), whose last dimension is odd"),
    (ops.rope, (X, X, X), "argument 'cos' has shape (3, 8), but the pairs of 'x' have (3, 4)"),
    (ops.rope, (X, X[:2, :4], X[:2, :4]), "argument 'cos' has shape (2, 4), but the pairs"),
    (ops.rope, (X, X[:, :4], X[:1, :4]), "argument 'sin' has shape (1, 4), but must have (3, 4)"),
    (ops.permute, (X, (0, 0)), "argument 'order' is (0, 0), but 'x' has rank 2"),
    (ops.permute, (X, 1), "argument 'order' is 1, but 'x' has rank 2"),
    (ops.embedding, (ROW, IDS), "argument 'table' has rank 1"),
    (ops.embedding, (X, X), "argument 'ids' has dtype f32, which is not an integer"),
]


@pytest.mark.parametrize(("function", "arguments", "cause"), REFUSALS, ids=[r[2] for r in REFUSALS])
def test_refusals_name_the_argument(function, arguments, cause):
    with pytest.raises(mt.LaunchError) as caught:
        function(*arguments)
    assert cause in caught.value.cause


def test_a_refusal_is_the_same_once_the_function_is_compiled():
    ops.rms_norm(X, ROW)
    for length in (5, 6):
        with pytest.raises(mt.LaunchError, match=rf"'weight' has shape \({length},\), but must"):
            ops.rms_norm(X, ROW[:length])


def test_a_row_of_more_than_2_to_the_31_elements():
    """A stride of 0 makes them from one."""
    count = 2**31 + 5
    logits = np.broadcast_to(np.float32(3), (1, count))
    assert_close(ops.cross_entropy(logits, np.array([count - 1])), np.log([count]), slack=1e-4)


def test_rows_more_than_2_to_the_31_elements_apart():
    table = untouched_zeros(2**32 + 1024, F16).reshape(-1, 1024)
    table[-1] = row = normal(1024, F16)
    assert (ops.embedding(table, np.array([2**22], np.int32))[0] == row).all()
    assert_close(ops.softmax(table[:: 2**21]), softmax(wide(table[:: 2**21])))


@pytest.mark.parametrize("dtype", [np.int16, np.float32])
@pytest.mark.parametrize("length", [2, 7, 32, 33, 96, 128, 200])
def test_short_rows_are_looked_up_whole_and_only_a_bad_id_is_blamed(length, dtype):
    table = np.arange(50 * length, dtype=dtype).reshape(50, length)
    ids = np.random.default_rng(length).integers(0, 50, (3, 41))[:, ::-1]
    assert (ops.embedding(table, ids) == table[ids]).all()
    ids[2, 30] = 2**62
    with pytest.raises(mt.KernelFault, match=f"index {2**62} is outside dimension 0 of 'table'"):
        ops.embedding(table, ids)
