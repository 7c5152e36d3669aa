"""A CPU's short rows that have no loop."""

import ml_dtypes
import muntin as mt
import numpy as np
import pytest
from fuse_support import assert_agrees, assert_agrees_simulated, fused, inputs, reference

pytestmark = [pytest.mark.portable, pytest.mark.cpu_only]


POINTWISE = (
    "x + y[0]",
    "x[:, ::-1] * y[:, :1], x - mt.arange(x.shape[1])",
    "mt.concatenate([x * y[0] - y, y * x[0] + x], axis=1)",
    "mt.pad(x, ((1, 0), (2, 1)))",
    "x[:, ::2] + y[1, ::2]",
    "x[:, i[: x.shape[1]]] + y[0]",
)


@pytest.mark.parametrize("dtype", [np.float32, ml_dtypes.bfloat16, np.float64])
@pytest.mark.parametrize("expression", POINTWISE)
def test_short_rows_with_no_reduction(expression, dtype):
    function = fused(expression)
    for columns in (7, 16, 17, 32, 45, 64, 127, 150, 256):
        arrays = inputs(259, columns)
        arrays |= {name: arrays[name].astype(dtype) for name in "xy"}
        tolerance = 2e-2 if dtype == ml_dtypes.bfloat16 else 1e-6
        assert_agrees(function(**arrays), reference(expression, **arrays), tolerance, str(columns))


@pytest.mark.parametrize("expression", POINTWISE)
def test_the_simulator_finds_no_stray_access_with_no_reduction(expression):
    assert_agrees_simulated((256, 21), expression)


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.float32])
@pytest.mark.parametrize(("columns", "pitch"), [(24, 24), (24, 64), (64, 64), (128, 133)])
def test_large_short_rows_in_place_keep_their_gaps(columns, pitch, dtype):
    rows = (13 << 20) // (columns * np.dtype(dtype).itemsize)
    whole = np.random.default_rng(0).integers(0, 100, (rows, pitch), np.uint8).astype(dtype)
    bias, expected = np.arange(columns).astype(dtype), whole.copy()
    expected[:, :columns] += bias
    view = whole[:, :columns]
    fused("x + y", "x, y")(view, bias, out=view)
    np.testing.assert_array_equal(whole, expected)


def test_a_short_row_faults_only_in_its_own_elements():
    x, y = np.ones((300, 19), np.int32), np.ones(19, np.int32)
    function = fused("x // y", "x, y")
    np.testing.assert_array_equal(function(x, y), x)
    y[18] = 0
    with pytest.raises(mt.KernelFault):
        function(x, y)


@pytest.mark.parametrize("result", ["t.sum(axis=1)", "t"])
def test_a_heavy_row_keeps_its_loop(result):
    source = (
        "def f(x):\n    t = x\n" + "    t = mt.sin(t) / 2 + x[0]\n" * 50 + f"    return {result}\n"
    )
    x, names = inputs(300, 250)["x"], {"mt": np}
    exec(source, names)
    assert_agrees(mt.module(f"@mt.fuse\n{source}").f(x), names["f"](x.astype(float)))
