"""A CPU's schedules for the shortest rows. The reference is NumPy in float64."""

import ml_dtypes
import muntin as mt
import numpy as np
import pytest
from test_fuse import ROW_WISE, assert_agrees, fused, inputs, reference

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
    function = fused(expression)
    for shape in [
        (2, 6),
        (17, 16),
        (64, 17),
        (65, 32),
        (256, 33),
        (271, 64),
        (305, 99),
        (257, 256),
    ]:
        arrays = inputs(*shape)
        assert_agrees(function(**arrays), reference(expression, **arrays), context=str(shape))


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
    arrays = inputs(70, 21)
    function = fused(expression).compile(*arrays.values(), target="sim:cpu")
    assert_agrees(function(*arrays.values()), reference(expression, **arrays))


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
    arrays = inputs(256, 21)
    function = fused(expression).compile(*arrays.values(), target="sim:cpu")
    assert_agrees(function(*arrays.values()), reference(expression, **arrays))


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


@pytest.mark.parametrize(
    ("expression", "shape"),
    [
        ("mt.pad(x, 1)", (1, 100)),
        ("mt.pad(x, ((0, 0), (32, 0)))", (300, 160)),
        ("mt.pad(x, ((0, 0), (16, 1)))", (300, 64)),
        ("mt.where(mt.arange(x.shape[1]) < 48, x, 1.5)", (300, 64)),
    ],
)
def test_a_constant_register_is_rounded_beside_subnormals(expression, shape):
    x = inputs(*shape)["x"]
    x[:, ::8] = 3e-39
    found = fused(f"{expression}.to(mt.bf16)", "x")(x)
    expected = reference(expression, x=x).astype(np.float32).astype(ml_dtypes.bfloat16)
    np.testing.assert_array_equal(found.view(np.uint16), expected.view(np.uint16))
