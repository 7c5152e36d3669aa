"""Fused functions on GPUs, at sizes that take each way of sharing rows among threads."""

import ml_dtypes
import muntin as mt
import numpy as np
import pytest
from fuse_support import assert_agrees, fused, inputs, reference

pytestmark = pytest.mark.filterwarnings("ignore::muntin.PerformanceWarning")

NORMALISED = "(x - x.max(axis={0}, keepdims=True)) / (y * y).sum(axis={0}, keepdims=True), x + y"
EXPRESSIONS = [
    NORMALISED.format(1),
    NORMALISED.format(0),
    "x * y[0] + y[:, :1]",
    "x.T + 1",
    "x.sum(), (x > 0).sum(axis=0)",
    # A spare team's index and divisor are those of no row.
    "mt.take_along_axis(y, x.argmax(axis=1, keepdims=True), 1), 99 // (x == x).sum(axis=1)",
]
# Short rows, teams of warps, rows of no whole packets, and more turns than a team takes at once.
SHAPES = [(37, 8), (9, 200), (2, 2400), (3, 1027), (300, 7), (1100, 12)]


@pytest.fixture(params=["sim:sm_90a", "sim:gfx942"])
def run(request, pytestconfig):
    if not pytestconfig.getoption("--gpu"):
        return lambda function, *arguments: function.compile(*arguments, target=request.param)(
            *arguments
        )
    if "gfx" in request.param:
        pytest.skip("the GPU has run it already")
    return lambda function, *arguments: function(*arguments)


def check(run, expression, shape):
    arrays = inputs(*shape)
    found = run(fused(expression), *arrays.values())
    assert_agrees(found, reference(expression, **arrays), context=str(shape))


@pytest.mark.portable
@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_each_way_of_sharing(run, expression):
    for shape in SHAPES:
        check(run, expression, shape)


@pytest.mark.hardware
@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_sizes_that_fill_a_gpu(expression):
    for shape in [(300, 5000), (150, 30000), (150, 40001), (3, 500_003), (100_001, 24)]:
        check(lambda function, *arguments: function(*arguments), expression, shape)


@pytest.mark.portable
def test_a_maximum_keeps_nan(run):
    x = np.float32([[1, np.nan, 3], [1, 2, -np.inf]]).repeat(50, axis=1)
    np.testing.assert_array_equal(run(fused("x.max(axis=1)", "x"), x), [np.nan, 2])


@pytest.mark.portable
@pytest.mark.parametrize("length", [0, 5, 300])
def test_a_softmax_that_is_not_held_finds_its_sum_with_its_maximum(run, length):
    @mt.fuse
    def total(x: mt.Tensor[mt.f32, (None, mt.dim("N", typical=64))]):
        return mt.exp(x - x.max(axis=1, keepdims=True, initial=-mt.inf)).sum(axis=1)

    x = 30 * inputs(6, 300)["x"][:, :length]
    x[1], x[2, 1:], x[3, :-1], x[4, 2:3], x[5, 3:4] = -np.inf, -np.inf, -np.inf, np.inf, np.nan
    with np.errstate(invalid="ignore"):
        expected = np.exp(x - x.astype(float).max(1, keepdims=True, initial=-np.inf)).sum(1)
    np.testing.assert_allclose(run(total, x), expected, rtol=1e-6)


@pytest.mark.portable
def test_exponentials_from_another_origin_are_summed_as_written(run):
    @mt.fuse
    def total(x: mt.Tensor[mt.f32, (None, mt.dim("N", typical=64))]):
        peak = x.max(axis=1, keepdims=True)
        return mt.exp(x - mt.where(mt.isinf(peak), 0.0, peak)).sum(axis=1)

    assert run(total, np.float32([[1, np.inf] * 40, [2, 2] * 40])).tolist() == [np.inf, 80]


@pytest.mark.portable
def test_many_reductions_down_strips_fit_shared_memory(run):
    x = np.arange(40 * 64).astype(np.uint8).reshape(40, 64)
    expression = " + ".join(f"(x > {10 * k}).sum(axis=0)" for k in range(16))
    assert_agrees(run(fused(expression, "x"), x), reference(expression, x=x), 0)


@pytest.mark.portable
def test_sweeps_of_different_alignment_do_not_race_in_place(run):
    expression = "x - (x[:, :20] * y).max(axis=1, keepdims=True)"
    function, x, y = fused(expression, "x, y"), inputs(5, 64)["x"], inputs(5, 21)["y"][:, :20]
    expected = reference(expression, x=x, y=y)

    @mt.jit
    def in_place(x: mt.Tensor, y: mt.Tensor):
        function(x, y, out=x)

    run(in_place, x, y)
    assert_agrees(x, expected)


def test_a_long_cross_entropy_reads_its_row_once():
    logits, labels = mt.spec("bf16[8192,128000]"), mt.spec("i64[8192]")
    ptx = mt.ops.cross_entropy.compile(logits, labels, target="sm_90a").emit("asm")
    assert ptx.count("ld.global.v4") + ptx.count("ld.global.v2.b64") == 2


@pytest.mark.portable
def test_rows_that_are_held_may_be_written_in_place(run):
    x = inputs(21, 72)["x"].astype(ml_dtypes.bfloat16)
    expected = reference("x - x.mean(axis=1, keepdims=True)", x=x)

    @mt.jit
    def centre(x: mt.Tensor):
        centred(x, out=x)

    centred = fused("x - x.mean(axis=1, keepdims=True)", "x")
    run(centre, x)
    assert_agrees(x, expected, 1e-2)


@pytest.mark.parametrize(("length", "packets"), [(64, 2), (2048, 2), (32768, 4)])
def test_a_normalisation_reads_its_row_once_and_checks_nothing(length, packets):
    function, x = (
        fused("x / (x * x).sum(axis=1, keepdims=True)", "x"),
        mt.spec(f"f16[4096,{length}]"),
    )
    ptx = function.compile(x, target="sm_90a").emit("asm")
    assert "trap" not in ptx
    assert ptx.count("ld.global.v4") + ptx.count("ld.global.v2.b64") == packets
