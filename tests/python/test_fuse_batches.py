"""A CPU's batches of the shortest rows."""

import ml_dtypes
import muntin as mt
import numpy as np
import pytest
from fuse_support import (
    ROW_WISE,
    assert_agrees,
    assert_agrees_at,
    assert_agrees_simulated,
    fused,
    inputs,
    reference,
)

pytestmark = [pytest.mark.portable, pytest.mark.cpu_only]


EXPRESSIONS = (
    *ROW_WISE,
    "(x - x.mean(axis=1, keepdims=True)) / x.std(axis=1, keepdims=True), y.min(axis=1)",
    "(1 + x / 100).prod(axis=1), x.var(axis=1)",
    "mt.where(x.sum(axis=1, keepdims=True) > 0, x, y) + mt.arange(x.shape[0])[:, None]",
    "x[:, ::-1] * (y.max(axis=1) * (i % 3))[:, None]",
    "mt.pad(x.max(axis=1), 2)",
)


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_whole_and_ragged_batches(expression):
    assert_agrees_at(
        [
            (2, 6),
            (17, 16),
            (64, 17),
            (65, 32),
            (256, 33),
            (271, 64),
            (305, 99),
            (257, 256),
        ],
        expression,
    )


@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, np.float16, np.float64])
def test_other_dtypes(dtype):
    expression = f"{ROW_WISE[0]}, x - y.max(axis=1, keepdims=True)"
    function = fused(expression, "x, y")
    for columns in (9, 31, 49, 64, 80, 129, 144, 200):
        arrays = {name: inputs(259, columns)[name].astype(dtype) for name in "xy"}
        tolerance = 1e-13 if dtype == np.float64 else 2e-2
        assert_agrees(function(**arrays), reference(expression, **arrays), tolerance, str(columns))


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_the_simulator_finds_no_stray_access(expression):
    assert_agrees_simulated((70, 21), expression)


def test_rows_keep_to_themselves():
    """In place, with gaps between the rows and between the planes, and a NaN in one row."""
    expression = "x - x.mean(axis=-1, keepdims=True)"
    whole = np.random.default_rng(0).normal(size=(3, 303, 45)).astype(np.float32)
    whole[1, 20, 7] = np.nan
    expected = whole.astype(np.float64)
    expected[:, :299, :37] = reference(expression, x=whole[:, :299, :37])
    view = whole[:, :299, :37]
    fused(expression, "x")(view, out=view)
    assert_agrees(whole, expected)


@pytest.mark.parametrize("row_value", ["(6 // i).to(mt.f32)", "y[0, i - 1]"])
def test_what_follows_from_a_total_faults_only_where_it_is_used(row_value):
    x, y, i = inputs(40, 9).values()
    scaled = f"x * (x.sum(axis=1) * {row_value})[:, None]"
    assert (i == 0).any()
    expression = f"mt.where(i[:, None] > 0, {scaled}, 1)"
    expected = reference(expression.replace(".to(mt.f32)", ""), x=x, y=y, i=i)
    assert_agrees(fused(expression)(x, y, i), expected)
    with pytest.raises(mt.KernelFault):
        fused(scaled)(x, y, i)


def test_only_many_rows_get_code_for_their_length():
    function = fused("x - x.max(axis=1, keepdims=True)", "x")
    for columns in range(65, 250, 7):
        function(inputs(20, columns)["x"])
    assert function.compilations == 1
    for columns in range(65, 96):
        function(inputs(300, columns)["x"])
    assert function.compilations == 4  # up to 79; 80, which needs no mask; and from 81
