"""A CPU's tiles for reductions along, or beside, an axis of a few elements."""

import ml_dtypes
import muntin as mt
import numpy as np
import pytest
from fuse_support import (
    assert_agrees,
    assert_agrees_at,
    assert_agrees_simulated,
    fused,
    inputs,
    reference,
)

pytestmark = [pytest.mark.portable, pytest.mark.cpu_only]


EXPRESSIONS = (
    "x.sum(axis=1), y.max(axis=1)",
    "x * mt.rsqrt((x * x).sum(axis=1, keepdims=True)), x + y",
    "mt.exp(x - x.max(axis=1, keepdims=True)) / mt.exp(y).sum(axis=1, keepdims=True)",
    "x[:, ::-1].argmax(axis=1), (x > y).sum(axis=1)",
    "x[mt.arange(x.shape[0]), i] - x.min(axis=1)",
    "x[: x.shape[0] // 2 * 2].reshape(2, -1, x.shape[1]).max(axis=(0, 2))",
    "x.sum(axis=0), (x > y).sum(axis=0)",
    "(x - x.mean(axis=0)) / y.std(axis=0)",
    "x.argmin(axis=0)",
)


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_each_tiny_extent(expression):
    assert_agrees_at([(16, 2), (77, 3), (12, 4), (131, 5), (600_001, 3)], expression)


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_the_simulator_finds_no_stray_access(expression):
    assert_agrees_simulated((37, 3), expression)


@pytest.mark.parametrize("dtype", [np.uint8, ml_dtypes.bfloat16, np.float32, np.float64])
@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("rows", [45, 1_200_003])
def test_three_of_four_channels_in_place(rows, axis, dtype):
    whole = np.random.default_rng(0).integers(0, 100, (rows, 4)).astype(dtype)
    expected, view = whole.copy(), whole[:, :3]
    expected[:, :3] -= view.astype(np.uint8).min(axis=axis, keepdims=True).astype(dtype)
    fused(f"x - x.min(axis={axis}, keepdims=True)", "x")(view, out=view)
    np.testing.assert_array_equal(whole, expected)


def test_a_large_result_passes_the_caches_by():
    arrays = inputs(1_100_003, 3)
    assert_agrees(fused(EXPRESSIONS[1])(**arrays), reference(EXPRESSIONS[1], **arrays))


@pytest.mark.parametrize("expression", [EXPRESSIONS[1], "x.sum(axis=0)"])
def test_nothing_is_gathered(expression):
    compiled = fused(expression).compile(*inputs(100, 3).values(), target="cpu:avx512")
    assert "gather" not in compiled.emit("lowered")


def test_pooling():
    expression = "x.reshape(-1, x.shape[1] // 2, 2, x.shape[2] // 3, 3).max(axis=(2, 4))"
    x = np.random.default_rng(0).normal(size=(5, 14, 57)).astype(np.float32)
    assert_agrees(fused(expression, "x")(x), reference(expression, x=x))


@pytest.mark.parametrize("axis", [0, 1])
def test_only_real_elements_fault(axis):
    x = np.ones((21, 3), np.int32)
    function = fused(f"(6 // x).sum(axis={axis})", "x")
    np.testing.assert_array_equal(function(x), (6 // x).sum(axis=axis))
    x[20, 2] = 0
    with pytest.raises(mt.KernelFault):
        function(x)


@pytest.mark.parametrize("target", ["cpu", "sim:cpu"])
@pytest.mark.parametrize(
    "expression",
    [
        "x.sum(axis=1), (x * y[:, :1]).sum(axis=2)",
        "x - x.mean(axis=1, keepdims=True), x.argmax(axis=1)",
        "(x[:, :1, :] * y[0]).sum(axis=2)",
        "(x[:, :, None, :] * y[:, None]).sum(axis=3)",
    ],
)
def test_many_tiny_matrices(expression, target):
    for shape in [(37, 3, 3), (16, 4, 2), (7, 2, 5)]:
        x, y = np.random.default_rng(0).normal(size=(2, *shape)).astype(np.float32)
        found = fused(expression, "x, y").compile(x, y, target=target)(x, y)
        assert_agrees(found, reference(expression, x=x, y=y), context=str(shape))
