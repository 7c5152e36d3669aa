"""The tiles of fused kernels, at sizes and strides that choose each of them."""

import re

import ml_dtypes
import numpy as np
import pytest
from fuse_support import ROW_WISE, assert_agrees, assert_agrees_at, fused, inputs, reference

pytestmark = pytest.mark.portable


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


@pytest.mark.cpu_only
@pytest.mark.parametrize("expression", ROW_WISE)
def test_rows_of_every_length(expression):
    """Short ones go several at a time, and large results start each row on a cache line."""
    assert_agrees_at(
        [(2, 7), (9, 16), (23, 127), (7, 128), (10, 1535), (3, 1536), (2003, 1601)], expression
    )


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
