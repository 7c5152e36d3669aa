"""What an @mt.fuse function means: its results, its faults, and when it compiles."""

import os
import re
import subprocess
import sys

import ml_dtypes
import muntin as mt
import numpy as np
import pytest
from fuse_support import (
    EXPRESSIONS,
    assert_agrees,
    fused,
    inputs,
    launches,
    reference,
)

pytestmark = pytest.mark.portable


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_agrees_with_numpy(expression):
    function = fused(expression)
    for shape in [(37, 101), (5, 4), (2, 20)]:
        arrays = inputs(*shape)
        assert_agrees(function(*arrays.values()), reference(expression, **arrays))
    assert launches(function, *inputs(37, 101).values()) == EXPRESSIONS[expression]


@pytest.mark.parametrize("shape", [(1, 700_001), (3, 300_000), (40_000, 70), (0, 5)])
@pytest.mark.parametrize(
    "expression",
    ["x.sum(axis=0), y.sum(axis=1)", "mt.exp(x) / mt.exp(x).sum(axis=1, keepdims=True) * 1e5"],
)
def test_long_reductions_are_cut_into_parts(expression, shape):
    arrays = inputs(*shape)
    assert_agrees(fused(expression)(*arrays.values()), reference(expression, **arrays))


@pytest.mark.cpu_only
@pytest.mark.parametrize("rows", [1, 2, 17, 1000, 40_000])
def test_a_variance_is_stable_whatever_comes_first(rows):
    x = np.random.default_rng(0).standard_normal((rows, 10), np.float32)
    x[:, 1] += 1e5
    x[0, 2] = 1e5
    x[: -(-rows // 16), 3] += 3e4
    x[:, 4] = np.linspace(5e3, 6e3, rows)
    x[:, 5] = 1234.567
    x[-1, 6], x[0, 7], x[-1, 8] = np.inf, np.nan, -np.inf
    x[:, 9] *= 1e25
    with np.errstate(all="ignore"):
        expected = x.astype(np.float64).var(axis=0).astype(np.float32)
    for found in fused("x.var(axis=0), y.var(axis=1)", "x, y")(x, x.T.copy()):
        np.testing.assert_allclose(found, expected, rtol=2e-4, atol=1e-9)
        assert not (found < 0).any()


def test_a_long_sum_stays_accurate():
    x = np.broadcast_to(np.float32(0.1), (16, 20_000_000))
    np.testing.assert_allclose(fused("x.sum(axis=1)", "x")(x), 2e6, rtol=1e-4)


@pytest.mark.cpu_only
def test_bf16_is_rounded_to_even_with_subnormals_and_nans():
    tails = np.array([0, 1, 0x7FFF, 0x8000, 0x8001, 0xFFFF], np.uint32)
    x = (np.arange(1 << 16, dtype=np.uint32)[:, None] << 16 | tails).view(np.float32)
    found = fused("x.to(mt.bf16)", "x")(x)
    with np.errstate(invalid="ignore"):
        expected = x.astype(ml_dtypes.bfloat16)
    is_number = ~np.isnan(x)
    assert (found.view(np.uint16) == expected.view(np.uint16))[is_number].all()
    widened = fused("x.to(mt.f32)", "x")(found)
    assert np.isnan(widened[~is_number]).all()
    assert (widened.view(np.uint32) == found.view(np.uint16).astype(np.uint32) << 16).all()


@pytest.mark.cpu_only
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


PEAK_MEMORY = r"""
import re, numpy as np, muntin as mt
from pathlib import Path

def kilobytes(field):
    return int(re.search(field + r":\s*(\d+)", Path("/proc/self/status").read_text())[1])

f = mt.module('''
@mt.fuse
def f(x):
    e = mt.exp(x - x.max(axis=1, keepdims=True))
    p = e / e.sum(axis=1, keepdims=True)
    return (p - p.mean(axis=1, keepdims=True)) / p.std(axis=1, keepdims=True)
''').f
x = np.random.default_rng(0).random((4096, 4096), np.float32)
f(x)
Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
before = kilobytes("VmRSS")
y = f(x)
print(kilobytes("VmHWM") - before - y.nbytes // 1024)
"""


@pytest.mark.cpu_only
@pytest.mark.skipif("libasan" in os.environ.get("LD_PRELOAD", ""), reason="ASan keeps freed memory")
def test_peak_memory_is_the_output_and_a_few_rows():
    text = subprocess.check_output([sys.executable, "-c", PEAK_MEMORY], text=True)
    assert abs(int(text)) < 4096  # a temporary would be 65536


def softmax(x, axis):
    e = np.exp(x - x.max(axis, keepdims=True))
    return e / e.sum(axis, keepdims=True)


@pytest.mark.filterwarnings("error::muntin.PerformanceWarning")
@pytest.mark.parametrize("target", ["cpu", "sim:sm_90a", "sim:gfx942"])
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-5), (ml_dtypes.bfloat16, 1e-2)])
def test_the_shared_program(program, target, dtype, tolerance):
    module = program("fused")
    x, y = (array.astype(dtype) for array in list(inputs(3, 300).values())[:2])
    a, b = x.astype(float), y.astype(float)
    h = a + b
    for function, arguments, expected in [
        (
            module.add_rms_norm,
            (x, y, y[0]),
            (h / np.sqrt((h * h).mean(1)[:, None] + 1e-6) * b[0], h),
        ),
        (module.swiglu, (x, y), a / (1 + np.exp(-a)) * b),
        (module.softmax, (x,), softmax(a, 1)),
        (module.softmax, (x, 0), softmax(a, 0)),
    ]:
        assert_agrees(function.compile(*arguments, target=target)(*arguments), expected, tolerance)
        assert launches(function, *arguments) == 1


def test_ptx_moves_128_bits_at_a_time(program):
    module, matrix = program("fused"), mt.spec("bf16[?,4096]")
    for function, arguments in [
        (module.add_rms_norm, (matrix, matrix, mt.spec("bf16[4096]"))),
        (module.swiglu, (matrix, matrix)),
        (module.softmax, (matrix,)),
    ]:
        ptx = function.compile(*arguments, target="sm_90a").emit("asm")
        for access in ("ld", "st"):
            assert re.search(rf"{access}\.global(\.nc)?\.(v4\.[bfu]32|v2\.[bu]64)", ptx)


@pytest.mark.cpu_only
def test_sizes_of_one_kind_share_their_code():
    function = fused("x * y - x.max(axis=1, keepdims=True)", "x, y")
    for rows, columns in [(20, 130), (33, 257), (64, 1000)]:
        function(*list(inputs(rows, columns).values())[:2])
    assert function.compilations == 1
    x, y, _ = inputs(20, 130).values()
    for other in (y[:1], y[:, :1], y, y[:1]):
        assert_agrees(function(x, other), x * other - x.max(1, keepdims=True))
    assert function.compilations == 3


def test_host_functions_call_fused_ones():
    module = mt.module("""
        @mt.fuse
        def centred(x: mt.Tensor):
            return x - x.mean(axis=-1, keepdims=True)

        @mt.fuse
        def scaled(x: mt.Tensor, by: float):
            return centred(x) * by

        @mt.jit
        def twice(x, n: int):
            for _ in range(n):
                x = scaled(x, 2.0)
            return x
    """)
    x = inputs(9, 50)["x"]
    assert_agrees(module.twice(x, 3), 8 * (x - x.mean(1, keepdims=True)))


def test_an_index_is_checked_unless_it_is_discarded():
    x, i = inputs(4, 9)["x"], np.array([0, 8, -100, 3])
    picked = "x[mt.arange(4), i]"
    found = fused(f"mt.where(i >= 0, {picked}, 7)", "x, i")(x, i)
    assert found.tolist() == [x[0, 0], x[1, 8], 7, x[3, 3]]
    with pytest.raises(mt.KernelFault, match="index -100 is outside dimension 1 of 'x'"):
        fused(picked, "x, i")(x, i)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(
    "expression",
    [
        "(2**62 - i).sum(axis=1)",
        "(2**62 + 1 - i).prod(axis=1)",
        "mt.pad((2**62 - i).sum(axis=1), 1)",
    ],
)
def test_rows_that_only_fill_a_tile_do_not_overflow(expression, order):
    i = np.full((11, 100), 2**62, order=order)
    assert_agrees(fused(expression, "i")(i), reference(expression, i=i))


@pytest.mark.parametrize(
    "expression",
    [
        "mt.concatenate([(100 // (i[:, None] + i + 1)).sum(axis=1), i])",
        "mt.pad((100 // (i[:, None] + i + 1)).sum(axis=0), 2)",
        "mt.pad(x.T[i - 1].sum(axis=1), (1,))",
    ],
)
def test_a_joined_reduction_faults_only_in_its_own_rows(expression):
    arrays = inputs(7, 9)
    arrays["i"] += 1
    assert_agrees(fused(expression)(*arrays.values()), reference(expression, **arrays))


@pytest.mark.parametrize(
    ("expression", "kernels"),
    [
        ("mt.concatenate([x, x.sum(axis=0, keepdims=True)])", 2),
        ("mt.concatenate([x.max(axis=0), y[:, 0]])", 2),
        ("mt.concatenate([x.max(axis=1), y[0]])", 1),
        ("mt.concatenate([(x * k).sum(axis=1) for k in range(6)])", 1),
    ],
)
def test_a_small_reduction_is_not_repeated_in_the_rows_that_it_is_joined_to(expression, kernels):
    function, arrays = fused(expression), inputs(60, 3)
    assert_agrees(function(*arrays.values()), reference(expression, **arrays))
    text = function.compile(*arrays.values()).emit("ir")
    assert len(re.findall(r"^ *launch(\.wide)? ", text, re.MULTILINE)) == kernels


@pytest.mark.parametrize(
    "source", ["mt.pad(x, 1)[:, 1:-1]", "mt.concatenate([x, x])", "mt.broadcast_to(x[0], y.shape)"]
)
def test_an_index_along_one_side_of_a_square_tile_is_checked_where_it_is_used(source):
    expression, arrays = f"mt.where(y > 0, {source}[i], 0)", inputs(37, 70)
    x, y, i = arrays["x"], np.asfortranarray(arrays["y"]), np.arange(37, dtype=np.uint8)
    y[5] = -1
    function, expected = fused(expression), reference(expression, x=x, y=y, i=i)
    i[5] = 200
    assert_agrees(function(x, y, i), expected)
    y[5, 22] = 1
    with pytest.raises(mt.KernelFault, match="index 200 is outside"):
        function(x, y, i)


def test_an_empty_ellipsis_parts_index_arrays():
    arrays, expression = inputs(7, 9), "x[:, :, None][:, i, ..., 0]"
    assert_agrees(fused(expression)(*arrays.values()), reference(expression, **arrays))


@pytest.mark.cpu_only
def test_a_long_output_beside_other_rows():
    x = inputs(3, 400_000)["x"]
    assert_agrees(fused("x + 1, x.sum(axis=1)[:2]", "x")(x), (x + 1, x.sum(1, float)[:2]))


@pytest.mark.cpu_only
@pytest.mark.parametrize("rows", [2, 5, 70])
def test_a_long_sum_of_a_few_slices_stays_accurate(rows):
    columns = 100_000_000 // rows
    x = np.broadcast_to(np.full((rows, 1), 0.1, np.float32), (rows, columns))
    np.testing.assert_allclose(fused("x[:, 1:].sum()", "x")(x), 0.1 * (x.size - rows), rtol=2e-4)


@pytest.mark.parametrize("source", ["x[None]", "mt.zeros(2)", "mt.broadcast_to(x[0], (2, 9))"])
def test_an_index_along_a_broadcast_axis_is_checked(source):
    x, i = inputs(4, 9)["x"], np.zeros(3, np.int32)
    function = fused(f"{source}[i]", "x, i")
    assert_agrees(function(x, i), reference(f"{source}[i]", x=x, i=i))
    with pytest.raises(mt.KernelFault, match="index 2 is outside dimension 0"):
        function(x, i + 2)


def test_a_typical_size_serves_short_rows_and_long():
    N = mt.dim("N", typical=256)

    @mt.fuse
    def centred(x: mt.Tensor[mt.f64, (None, N)]):
        return x - x.mean(axis=1, keepdims=True)

    for length in (2, 20, 300):
        x = np.random.default_rng(length).random((100, length))
        np.testing.assert_allclose(centred(x), x - x.mean(axis=1, keepdims=True), atol=1e-14)
    assert centred.compilations == 1


def test_rows_of_a_static_length_stay_in_place():
    @mt.fuse
    def centred(x: mt.Tensor[mt.f64, (None, 7)]):
        return x - x.mean(axis=1, keepdims=True)

    x, out = np.random.default_rng(0).random((21, 7))[:20], np.zeros((21, 7))
    centred(x, out=out[:20])
    np.testing.assert_allclose(out[:20], x - x.mean(axis=1, keepdims=True), atol=1e-14)
    assert not out[20].any()


@pytest.mark.parametrize("shape", [(2, 12, 5, 19), (2, 6, 4, 18), (3, 4, 1, 7), (2, 8, 0, 6)])
def test_a_reshape_that_regroups_several_axes(shape):
    """The groups are whole channels, whole rows, or neither."""
    expression = (
        "(lambda g: g - g.sum(axis=2, keepdims=True))(x.reshape(x.shape[0], 4, x[0].size // 4))"
        ".reshape(x.shape) * y"
    )
    x = np.random.default_rng(0).normal(size=shape).astype(np.float32)
    y = np.arange(shape[1], dtype=np.float32)[:, None, None]
    for each in (expression, f"mt.pad({expression}, 1)", "(x + y).reshape(x.shape[::-1]) * 2"):
        assert_agrees(fused(each, "x, y")(x, y), reference(each, x=x, y=y), context=each)
    if shape[1] == 12:
        compiled = fused(expression, "x, y").compile(x, y, target="cpu:avx512")
        assert "gather" not in compiled.emit("lowered")
