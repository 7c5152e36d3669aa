"""@mt.fuse. The reference is NumPy in float64, evaluating the very same expression."""

import os
import random
import re
import subprocess
import sys
import types

import ml_dtypes
import muntin as mt
import numpy as np
import pytest

pytestmark = pytest.mark.portable

NUMPY = types.SimpleNamespace(
    **{name: getattr(np, name) for name in dir(np) if not name.startswith("_")},
    f32=np.float32,
    sigmoid=lambda x: 1 / (1 + np.exp(-x)),
    rsqrt=lambda x: x**-0.5,
)


def fused(expression, names="x, y, i"):
    return mt.module(f"@mt.fuse\ndef f({names}):\n    return {expression}\n").f


def reference(expression, **arrays):
    wide = {k: v if v.dtype.kind in "iub" else v.astype(np.float64) for k, v in arrays.items()}
    with np.errstate(all="ignore"):
        return eval(expression, {"mt": NUMPY, **wide})


def launches(function, *arguments):
    text = function.compile(*arguments).emit("ir")
    variants = len(re.findall(r"^ *if.*\n *launch\b", text, re.MULTILINE))
    return len(re.findall(r"^ *launch\b", text, re.MULTILINE)) - variants


def assert_agrees(found, expected, tolerance=2e-5, context=""):
    pairs = zip(found, expected, strict=True) if isinstance(found, tuple) else [(found, expected)]
    for one, other in pairs:
        assert one.shape == np.shape(other), context
        scale = np.abs(np.nan_to_num(other.astype(float), posinf=0, neginf=0)).max(initial=1)
        np.testing.assert_allclose(
            one.astype(float), other, rtol=0, atol=tolerance * scale, err_msg=context
        )


def inputs(rows, columns, seed=0):
    generator = np.random.default_rng(seed)
    x, y = generator.normal(size=(2, rows, columns)).astype(np.float32)
    return {"x": x, "y": y, "i": generator.integers(0, columns, rows).astype(np.int32)}


# Each with the kernels that it needs, at a moderate size.
EXPRESSIONS = {
    "x.max(axis=1, initial=2.0) + x[:, :0].min(axis=1, initial=0.5)": 1,
    "x * y + 2": 1,
    "mt.where(x > y, mt.exp(x), -y) - abs(x)": 1,
    "x + y[0] + y[:, :1]": 1,
    "x.T": 1,
    "x.T * 2 + y.T[::-1]": 1,
    "x[1:, 2::3] - y[:-1, :1]": 1,
    "x.reshape(-1).sum()": 1,
    "(x + y).reshape(-1)": 1,
    "(x + y).reshape(-1) * mt.arange(x.size)": 1,
    "x[:, :4].reshape(-1, 2, 2).transpose(2, 0, 1)": 1,
    "mt.concatenate([x, -y, x[:, :1]], axis=1)": 1,
    "mt.concatenate([x, y]).max(axis=0)": 1,
    "mt.stack([x, y], axis=1)": 1,
    "mt.stack([x, y, -x], axis=2)": 1,
    "mt.concatenate([x, y], axis=1).T, mt.concatenate([y.T, x.T * 2]) + 1": 1,
    "x[:, :4] * y[:, -4:] + mt.concatenate([-x[:, 2:4], x[:, :2]], axis=1)": 1,
    "mt.concatenate([x, y], axis=1) + mt.concatenate([y[:, :1], x, y[:, 1:]], axis=1)": 1,
    "mt.concatenate([x, y], axis=1) * mt.pad(x, ((0, 0), (1, x.shape[1] - 1)))": 1,
    "mt.concatenate([x, y], axis=1) + mt.arange(2 * x.shape[1])": 1,
    "mt.concatenate([x, y], axis=1)[:, :-1]": 1,
    "mt.concatenate([mt.concatenate([x, y]), mt.concatenate([y, -x])], axis=1)": 1,
    "mt.pad(x, ((1, 2), (3, 0))) + 1": 1,
    "mt.broadcast_to(x[:, None], (x.shape[0], 3, x.shape[1]))": 1,
    "x[mt.arange(x.shape[0]), i]": 1,
    "x.T[i]": 1,
    "x[:, i]": 1,
    "mt.take_along_axis(x, i[:, None], axis=1) - x.max(axis=1, keepdims=True)": 1,
    "x.sum(axis=1)": 1,
    "x.sum(axis=0)": 1,
    "x.mean()": 1,
    "(1 + x / 100).prod(axis=-1)": 1,
    "(x + 1000).var(axis=1) > 0.01": 1,
    "(x - x.mean(axis=1, keepdims=True)) / x.std(axis=1, keepdims=True)": 1,
    "x / mt.exp(x).sum(axis=0)": 1,
    "x.argmax(axis=1), x.argmin(axis=1)": 1,
    "x.argmax()": 1,
    "(x > 1).any(axis=0), (x > -3).all(axis=0)": 1,
    "(x > y).sum(axis=1) + i.max()": 2,
    "x + y, (x + y).min(axis=1)": 1,
    "(lambda h: (h / (h * h).sum(axis=1, keepdims=True), h))(x + y)": 1,
    "x - x.mean(axis=0) - x.mean(axis=1, keepdims=True)": 2,
    "x.sum(axis=1).max()": 2,
    "(x[:, :, None] * y.T[None]).sum(axis=1)": 1,
    "i * 3 // 2, mt.zeros_like(i) + mt.full(i.shape, 2.5)": 1,
}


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
@pytest.mark.parametrize("shape", [(7, 50), (7, 97), (7, 131), (3, 1000), (600, 530)])
def test_bf16_in_ragged_tiles(shape):
    arrays = {name: x.astype(ml_dtypes.bfloat16) for name, x in inputs(*shape).items()}
    for expression in [
        "x[:, 1:] * y[:, :-1] + y[:, :1]",
        "mt.pad(x, ((0, 0), (3, 2))) + (mt.arange(x.shape[1] + 5) % 7 == 0)",
        "mt.exp(x) / mt.exp(x).sum(axis=1, keepdims=True), x.argmax(axis=1)",
        "(lambda e: e / e.sum(axis=1, keepdims=True))(mt.exp(x))",
        "x.var(axis=0), y.max(axis=0)",
    ]:
        found = fused(expression)(*arrays.values())
        assert_agrees(found, reference(expression, **arrays), 2**-6, expression)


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


@pytest.mark.cpu_only
@pytest.mark.parametrize("step", ["mt.tanh(x)", "mt.tanh(x) * y[:, i]", "mt.tanh(x) + mt.tanh(y)"])
def test_a_chain_of_normalisations_grows_in_proportion(step):
    x, y = np.random.default_rng(0).standard_normal((2, 3, 20_000), np.float32)
    i, sizes = np.arange(20_000)[::-1], []
    for count in (8, 24):
        body = f"    x = {step}\n    x = x - x.max(axis=1, keepdims=True) / 2\n" * count
        source, names = f"def f(x, y, i):\n{body}    return x\n", {"mt": NUMPY}
        exec(source, names)
        f = mt.module(f"@mt.fuse\n{source}").f
        assert_agrees(f(x, y, i), names["f"](x.astype(float), y.astype(float), i), 1e-3)
        sizes.append(len(f.compile(x, y, i).emit("ir")))
    assert "i]" in step or sizes[1] < 4 * sizes[0]


@pytest.mark.cpu_only
@pytest.mark.parametrize(
    "expression",
    ["x.T + 1", "x.max(axis=1) + i", "x - x.mean(axis=0)", "x / x.sum(axis=1)[:, None]"],
)
def test_a_view_with_small_gaps_is_not_gathered(expression):
    f, whole = fused(expression, "x, i"), np.random.default_rng(0).random((70, 903), np.float32)
    for x in (whole[:, ::2], whole[:, 1::3], whole[:, ::-2], whole[:, ::7]):
        assert_agrees(f(x, np.arange(70)), reference(expression, x=x, i=np.arange(70)))
    lowered = f.compile(whole[:, ::2], np.arange(70), target="cpu:avx512").emit("lowered")
    assert "gather" not in lowered


def test_a_long_sum_stays_accurate():
    x = np.broadcast_to(np.float32(0.1), (16, 20_000_000))
    np.testing.assert_allclose(fused("x.sum(axis=1)", "x")(x), 2e6, rtol=1e-4)


@pytest.mark.cpu_only
@pytest.mark.parametrize("dtype", [np.uint8, np.int16, ml_dtypes.bfloat16, np.float32, np.float64])
def test_transposes_cross_tiles_and_blocks(dtype):
    alone, added = fused("x.T", "x"), fused("x.T + y", "x, y")
    for shape in [(70, 2100), (2100, 70), (33, 17)]:
        x = np.random.default_rng(0).integers(0, 100, shape).astype(dtype)
        np.testing.assert_array_equal(alone(x), x.T)
        np.testing.assert_array_equal(added(x, x.T.copy()), x.T + x.T)


@pytest.mark.cpu_only
@pytest.mark.parametrize("dtype", [np.uint8, ml_dtypes.bfloat16, np.float32])
def test_a_tiny_axis_is_interleaved_in_registers(dtype):
    to_planes, to_pixels = fused("x.transpose(0, 2, 1)", "x"), fused("(x.T + y, x.T)", "x, y")
    for colours, length in [(3, 4500), (3, 70), (2, 129), (5, 7), (1, 90), (0, 90)]:
        x = np.random.default_rng(0).integers(0, 100, (2, length, colours)).astype(dtype)
        planes = to_planes(x)
        np.testing.assert_array_equal(planes, x.transpose(0, 2, 1))
        np.testing.assert_array_equal(to_pixels(planes[1], x[0, 0]), (x[1] + x[0, 0], x[1]))
    pixels = np.zeros((2, 90, 3), dtype)
    assert "gather" not in to_planes.compile(pixels, target="cpu:avx2").emit("lowered")


@pytest.mark.cpu_only
@pytest.mark.parametrize("width", [3, 4])
def test_an_interleaved_result_that_passes_the_caches_by_keeps_its_gaps(width):
    x = np.random.default_rng(0).random((3, 1_100_003), np.float32)
    memory = np.zeros((x.shape[1], width), np.float32)
    fused("x.T", "x")(x, out=memory[:, :3])
    np.testing.assert_array_equal(memory, np.pad(x.T, ((0, 0), (0, width - 3))))


@pytest.mark.cpu_only
@pytest.mark.parametrize("shape", [(1025, 77), (1024, 300), (513, 9)])
def test_a_transpose_whose_result_crowds_the_cache(shape):
    x = np.random.default_rng(0).random(shape, np.float32)
    np.testing.assert_array_equal(fused("x.T * 2", "x")(x), x.T * 2)


@pytest.mark.cpu_only
@pytest.mark.parametrize(
    ("shape", "dtype"),
    [((8301, 431), np.float32), ((1801, 4003), np.int16), ((1403, 1201), np.float64)],
)
def test_a_large_transpose_whose_rows_are_no_whole_lines(shape, dtype):
    x = np.random.default_rng(0).integers(0, 9999, shape).astype(dtype)
    np.testing.assert_array_equal(fused("x.T + y", "x, y")(x, x[:, 0].copy()), x.T + x[:, 0])


@pytest.mark.cpu_only
def test_long_rows_that_share_an_operand():
    x = np.random.default_rng(0).random((2, 3, 70_001), np.float32)
    np.testing.assert_array_equal(fused("x - y", "x, y")(x, x[:, :1]), x - x[:, :1])


@pytest.mark.cpu_only
def test_two_large_results_of_odd_rows_in_bf16():
    arrays = inputs(1601, 4001)
    arrays |= {name: arrays[name].astype(ml_dtypes.bfloat16) for name in "xy"}
    assert_agrees(fused(ROW_WISE[1])(**arrays), reference(ROW_WISE[1], **arrays), tolerance=2e-2)


@pytest.mark.cpu_only
@pytest.mark.parametrize("columns", [4096, 4002])
def test_outputs_that_pass_the_caches_by(columns):
    arrays = inputs(800, columns)
    for expression in [
        "x - x.mean(axis=1, keepdims=True), x + y",
        "mt.exp(x - x.max(axis=0)) / mt.exp(x - x.max(axis=0)).sum(axis=0)",
        f"mt.concatenate([x[:, {columns // 2}:], -y[:, :{columns // 2}]], axis=1)",
        "x.T",
        "x + y[0], x * (mt.arange(x.shape[1]) // 7 % 5)",
        "x[:, ::-1] * y[:, i[mt.arange(x.shape[1]) % 800]] - y[:, :1]",
        "mt.pad(x[:, 1:], ((0, 0), (1, 0))) - x.T.T[::-1]",
    ]:
        assert_agrees(fused(expression)(*arrays.values()), reference(expression, **arrays))


@pytest.mark.cpu_only
@pytest.mark.parametrize("dtype", [np.float32, ml_dtypes.bfloat16])
@pytest.mark.parametrize("shape", [(77, 131), (1543, 2711), (2048, 3104), (70_001, 61)])
def test_transposed_inputs_of_every_size(shape, dtype):
    """Tiles are halved for heavy arithmetic, and go in bands once tensors outgrow the caches."""
    arrays = inputs(*shape)
    arrays |= {"x": arrays["x"].astype(dtype, order="F"), "y": arrays["y"].astype(dtype)}
    for expression in [
        "x + x * 2",
        "mt.exp(x / 4) * y",
        "x - x.max(axis=1, keepdims=True), x + y",
    ]:
        expected = reference(expression, **arrays)
        tolerance = 1e-5 if dtype == np.float32 else 2e-2
        assert_agrees(fused(expression)(**arrays), expected, tolerance=tolerance)


@pytest.mark.cpu_only
@pytest.mark.parametrize("shape", [(10_243, 640), (1603, 4096), (403, 16_384), (1601, 4001)])
def test_a_large_layer_norm_in_bf16_goes_abreast(shape):
    expression = (
        "(lambda c: c * mt.rsqrt((c * c).mean(axis=1, keepdims=True)) * y[0])"
        "(h - h.mean(axis=1, keepdims=True))"
    )
    x, y = (inputs(*shape)[name].astype(ml_dtypes.bfloat16) for name in "xy")
    found = fused(f"(lambda h: {expression})(x.to(mt.f32)).to(x.dtype)", "x, y")(x, y[:1])
    np.testing.assert_allclose(
        found.astype(float), reference(expression, h=x, y=y[:1]), rtol=2**-8 + 1e-5, atol=1e-5
    )


@pytest.mark.cpu_only
@pytest.mark.parametrize("shape", [(257, 1537), (259, 3072)])
def test_many_rows_that_are_only_reduced_go_abreast(shape):
    arrays = inputs(*shape)
    assert_agrees(fused(ROW_WISE[2])(**arrays), reference(ROW_WISE[2], **arrays))


@pytest.mark.cpu_only
@pytest.mark.parametrize("shape", [(40_003, 45), (60_001, 57), (50_003, 64)])
def test_short_rows_that_outgrow_the_caches(shape):
    arrays = inputs(*shape)
    for expression in ROW_WISE[:2]:
        assert_agrees(fused(expression)(**arrays), reference(expression, **arrays))


ROW_WISE = (
    "mt.exp(x) / mt.exp(x).sum(axis=1, keepdims=True)",
    "(x + y) * mt.rsqrt(((x + y) * (x + y)).mean(axis=1, keepdims=True)) * y[0], x + y",
    "mt.log(mt.exp(x - x.max(axis=1)[:, None]).sum(axis=1)) - x[mt.arange(x.shape[0]), i]",
)


@pytest.mark.cpu_only
@pytest.mark.parametrize("expression", ROW_WISE)
def test_rows_of_every_length(expression):
    """Short ones go several at a time, and large results start each row on a cache line."""
    function = fused(expression)
    for shape in [(2, 7), (9, 16), (23, 127), (7, 128), (10, 1535), (3, 1536), (2003, 1601)]:
        arrays = inputs(*shape)
        assert_agrees(function(**arrays), reference(expression, **arrays), context=str(shape))


@pytest.mark.cpu_only
@pytest.mark.parametrize("shape", [(7, 50), (40, 9001)])
def test_a_transposed_input_to_row_wise_work_is_not_gathered(shape):
    arrays = inputs(*shape)
    arrays["x"] = np.asfortranarray(arrays["x"])
    function = fused(ROW_WISE[1])
    assert_agrees(function(**arrays), reference(ROW_WISE[1], **arrays))
    assert "gather" not in function.compile(**arrays).emit("lowered")


@pytest.mark.cpu_only
def test_a_few_channels_are_interleaved_with_no_gather():
    function = fused("x.T", "x")
    for channels in (3, 2, 40, 5):
        x = inputs(1001, channels)["x"]
        for each in (x, np.ascontiguousarray(x.T)):
            assert (function(each) == each.T).all()
            assert not re.search("gather|scatter", function.compile(each).emit("lowered"))


@pytest.mark.cpu_only
def test_a_scale_for_each_row_is_no_reason_for_square_tiles():
    arrays = inputs(40, 100)
    arrays["y"] = np.ascontiguousarray(arrays["y"][:, 0])
    function = fused("x * y[:, None]")
    assert_agrees(function(**arrays), reference("x * y[:, None]", **arrays))
    assert "f32x256" not in function.compile(**arrays).emit("ir")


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


def test_out_takes_the_results():
    x, y, _ = inputs(6, 70).values()
    function, wide = fused("x + y, x.sum(axis=1)", "x, y"), np.zeros((70, 12), np.float32)
    out = (wide.T[::2], np.zeros(6, np.float32))
    assert function(x, y, out=out)[1] is out[1]
    assert_agrees(out, (x + y, x.sum(1)))
    assert not wide[:, 1::2].any()
    with pytest.raises(mt.LaunchError, match="overlap"):
        fused("x + x.T", "x")(wide[:12], out=wide[:12])


@pytest.mark.parametrize("shape", [(5, 6), (9, 200), (3, 2000), (2, 600_000)])
@pytest.mark.parametrize(
    "expression",
    [
        "x * y, x + y",
        "(x + y) / mt.abs(x + y).max(axis=1, keepdims=True), x + y",
        "x - x.mean(axis=0), y - (x * y).mean(axis=0)",
        "x - x.var(axis=0), y * (x + y).std(axis=0)",
    ],
)
def test_out_may_be_the_arguments(expression, shape):
    arrays = inputs(*shape)
    expected = reference(expression, **arrays)
    assert_agrees(fused(expression)(**arrays, out=(arrays["x"], arrays["y"])), expected)


@pytest.mark.parametrize("shape", [(23, 140_001), (2, 600_000)])
def test_out_may_be_the_arguments_of_a_transposed_reduction_in_parts(shape):
    expression = "(x + y) / mt.abs(x + y).max(axis=1, keepdims=True), x + y"
    arrays = inputs(*shape)
    arrays["x"] = np.asfortranarray(arrays["x"])
    expected = reference(expression, **arrays)
    assert_agrees(fused(expression)(**arrays, out=(arrays["x"], arrays["y"])), expected)


def test_out_may_be_an_argument_that_is_not_read():
    x, y, _ = inputs(6, 70).values()
    assert_agrees(fused("x * y.shape[0]", "x, y")(x, y, out=y), x * 6)


@pytest.mark.parametrize("target", ["cpu", "sim:sm_80"])
def test_an_earlier_call_does_not_change_what_out_may_be(target):
    x, y, _ = inputs(6, 70).values()
    expected, out = x + y, np.empty_like(x)
    add = fused("x + y", "x, y").compile(x, y[:1], out=out, target=target)
    add(x, y[:1], out=out)
    assert_agrees(add(x, y, out=y), expected)
    for _ in range(2):
        with pytest.raises(mt.LaunchError, match="overlaps argument 'y'"):
            add(x, y[:1], out=y)
    assert_agrees(y, expected)
    assert add.compilations == 2


@pytest.mark.parametrize("expression", ["x[::-1] + 1", "x - x[0]", "x[i] * 2", "x + x.T"])
def test_out_may_not_be_what_is_read_elsewhere(expression):
    x, _, i = inputs(40, 40).values()
    before = x.copy()
    module = mt.module(
        f"@mt.fuse\ndef f(x, i):\n    return {expression}\n"
        "@mt.jit\ndef host(x, i):\n    f(x, i, out=x)\n"
    )
    for call in (lambda: module.f(x, i, out=x), lambda: module.host(x, i)):
        with pytest.raises(mt.LaunchError, match="overlaps"):
            call()
    assert (x == before).all()


def test_a_host_function_may_give_out_other_rows_of_its_input():
    module = mt.module(
        "@mt.fuse\ndef f(x):\n    return x[::-1]\n"
        "@mt.jit\ndef host(x, start: int):\n    f(x[0:4, :], out=x[start : start + 4, :])\n"
    )
    x = inputs(8, 5)["x"]
    module.host(x, 4)
    assert (x[4:] == x[3::-1]).all()
    with pytest.raises(mt.LaunchError, match="out= overlaps 'x'"):
        module.host(x, 3)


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


@pytest.mark.parametrize(
    "step",
    [
        "x[::2] + x[1::2]",
        "x + mt.pad(x, (2**k, 0))[: -(2**k)]",
        "x[i] - x[i[::-1]]",
        "x[i := i[i[i]]]",
    ],
)
def test_repeated_steps_do_not_multiply_the_code(step):
    source = f"def f(x, i):\n    for k in {tuple(range(11))}:\n        x = {step}\n    return x\n"
    x, i, names = inputs(1, 4096)["x"][0], np.arange(4096) ** 2 % 4093, {"mt": NUMPY}
    exec(source, names)
    assert_agrees(mt.module(f"@mt.fuse\n{source}").f(x, i), names["f"](x.astype(float), i))


@pytest.mark.parametrize(
    "step", ["(x[1:] + x[:-1]) / 2", "x[1:-1] + 0.25 * (x[2:] - 2 * x[1:-1] + x[:-2])"]
)
def test_a_long_stencil_takes_a_kernel_for_every_twelve_steps(step):
    source = "def f(x):\n" + f"    x = {step}\n" * 30 + "    return x\n"
    x, names = inputs(1, 4096)["x"][0], {}
    exec(source, names)
    function = mt.module(f"@mt.fuse\n{source}").f
    assert_agrees(function(x), names["f"](x.astype(float)))
    assert launches(function, x) == 3


@pytest.mark.cpu_only
def test_a_chain_past_the_limit_says_how_to_cut_it():
    source = "@mt.fuse\ndef f(x):\n" + "    x = x + 1\n" * 3000 + "    return x"
    with pytest.raises(mt.CompileError, match="cut the chain of operations"):
        mt.module(source).f(np.zeros(3))


@pytest.mark.cpu_only
def test_a_long_chain_of_normalisations_is_cut():
    function = mt.module("""
        @mt.fuse
        def f(x, steps: mt.Constexpr):
            for _ in mt.range_constexpr(steps):
                x = x - x.mean(axis=0) + 0.1
                x = x / x.std(axis=1, keepdims=True)
            return x
    """).f
    x = inputs(9, 40)["x"]
    short, long = (function.compile(x, steps).emit("ir").count("\n") for steps in (12, 36))
    assert long < 4 * short
    found, x = function(x, 12), x.astype(np.float64)
    for _ in range(12):
        x = x - x.mean(axis=0) + 0.1
        x = x / x.std(axis=1, keepdims=True)
    assert_agrees(found, x, 1e-4)


@pytest.mark.parametrize("source", ["x[None]", "mt.zeros(2)", "mt.broadcast_to(x[0], (2, 9))"])
def test_an_index_along_a_broadcast_axis_is_checked(source):
    x, i = inputs(4, 9)["x"], np.zeros(3, np.int32)
    function = fused(f"{source}[i]", "x, i")
    assert_agrees(function(x, i), reference(f"{source}[i]", x=x, i=i))
    with pytest.raises(mt.KernelFault, match="index 2 is outside dimension 0"):
        function(x, i + 2)


def random_operation(generator, text, value, other):
    """A text that applies one more operation, to be tried on NumPy."""
    rank = value.ndim
    axis = generator.randrange(rank) if rank else None
    order = generator.sample(range(rank), rank)
    kept = generator.random() < 0.5
    cut = generator.choice(["1:", ":-1", "::-1", "::2", "0", "None"])
    return generator.choice(
        [
            f"({text} {generator.choice('+-*')} {other})",
            f"mt.where({other} > 0, {text}, 0.5)",
            f"mt.maximum({text}, {other})",
            f"mt.{generator.choice(['tanh', 'sigmoid', 'sin'])}({text})",
            f"{text}.{generator.choice(['sum', 'max', 'mean', 'var'])}({axis}, keepdims={kept})",
            f"(lambda t: t - t.{generator.choice(['min', 'mean'])}({axis}, keepdims=True))({text})",
            f"{text}.transpose({order})",
            f"{text}[{':, ' * (axis or 0)}{cut}]",
            f"{text}.reshape({generator.choice(['-1', '-1, 1', f'{value.shape[-1:]} + (-1,)'])})",
            f"mt.concatenate([{text}, {other}], axis={axis or 0})",
            f"mt.pad({text}, 1)",
        ]
    )


def random_array(generator, shape, dtype):
    order = generator.sample(range(len(shape)), len(shape)) if generator.random() < 0.4 else None
    order = order or list(range(len(shape)))
    steps = [generator.choice([1, 1, 1, 2, -1]) for _ in shape]
    numbers = np.random.default_rng(generator.getrandbits(32))
    whole = numbers.normal(size=[shape[axis] * abs(steps[axis]) for axis in order]).astype(dtype)
    return whole.transpose(np.argsort(order))[tuple(slice(None, None, step) for step in steps)]


def check_random_graph(seed, target="cpu"):
    generator = random.Random(seed)
    shape = [generator.choice([1, 2, 3, 7, 16, 33, 70]) for _ in range(generator.randint(1, 3))]
    other = [extent if generator.random() < 0.7 else 1 for extent in shape]
    dtypes = generator.choices([np.float32, np.float32, np.float64, np.float16], k=2)
    arrays = {
        "x": random_array(generator, shape, dtypes[0]),
        "y": random_array(generator, other[generator.randrange(len(other)) :], dtypes[1]),
    }
    texts = [f"({name} + mt.zeros((), mt.f32))" for name in arrays]
    while len(texts) < 7:
        text = generator.choice(texts[-2:])
        text = random_operation(generator, text, reference(text, **arrays), generator.choice(texts))
        try:
            if 0 < reference(text, **arrays).size < 400_000:
                texts.append(text)
        except (ValueError, IndexError, TypeError):
            continue  # NumPy refuses these shapes
    expression = ", ".join(texts[-generator.randint(1, 2) :])
    function = fused(expression, "x, y").compile(*arrays.values(), target=target)
    expected = reference(expression, **arrays)
    assert_agrees(function(*arrays.values()), expected, 3e-4, f"seed {seed}: {expression}")


@pytest.mark.parametrize("first", range(0, 120, 30))
def test_random_graphs(first):
    for seed in range(first, first + 30):
        check_random_graph(seed)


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


@pytest.mark.cpu_only
@pytest.mark.parametrize("expression", ["x + x", "x.sum(axis=1)"])
def test_a_view_with_gaps_is_prefetched(expression):
    x, function = inputs(40, 2000)["x"], fused(expression, "x")
    assert "prefetch" in function.compile(x[:, ::2]).emit("ir")
    assert "prefetch" not in function.compile(x).emit("ir")
    assert_agrees(function(x[:, ::2]), reference(expression, x=x[:, ::2]))


@pytest.mark.cpu_only
@pytest.mark.parametrize("rows", [3, 127, 128])
def test_short_and_long_columns(rows):
    arrays = inputs(rows, 700)
    for expression in ("x.var(axis=0)", "mt.exp(x - x.max(axis=0)) / mt.exp(x).sum(axis=0)"):
        assert_agrees(fused(expression)(**arrays), reference(expression, **arrays))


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
