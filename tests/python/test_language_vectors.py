"""Vectors and dtypes. The reference is NumPy, evaluating the very same expression."""

import ml_dtypes
import muntin as mt
import numpy as np
import pytest

pytestmark = pytest.mark.portable

SOURCE = """
@mt.kernel
def kernel(x, y, n, out):
    a, b = x.load(), y.load()
    value = {expression}
    assert value.shape == out.shape, f"{{value.shape}}"
    out.store(value)

A, B, C, D = [mt.dim(name, static=True) for name in "ABCD"]

@mt.jit
def run(x: mt.Tensor[None, (A, B)], y: mt.Tensor[None, (C, D)], n, out: mt.Tensor[None, {shape}]):
    kernel(x, y, n, out).launch(grid=1)
"""


def run(expression, a, b, like, n=2):
    out = np.zeros(np.shape(like), np.asarray(like).dtype)
    mt.module(SOURCE.format(expression=expression, shape=out.shape)).run(a, b, n, out)
    return out


def check(expression, a, b):
    expected = eval(expression, {"mt": np, "a": a, "b": b, "n": 2})
    np.testing.assert_array_equal(run(expression, a, b, expected), expected)


EXPRESSIONS = [
    "a + b",
    "a * b - a",
    "3 - a * b",
    "-a + abs(b)",
    "a.T",
    "(a + b).reshape(-1)",
    "a.reshape(3, 2, -1).transpose(2, 0, 1)",
    "a[1]",
    "a[-1, ::-1]",
    "a[1:5:2, 3:]",
    "a[..., None, 2]",
    "a[:, 0][:, None] * b",
    "a[n]",
    "a[:, n + 1]",
    "a[n, n]",
    "a.sum()",
    "a.sum(axis=0)",
    "a.sum(axis=-1, keepdims=True) + b",
    "a.reshape(3, 2, -1).max(axis=(0, 2))",
    "a.min(axis=1)",
    "a[:2, :3].prod()",
    "a.argmax()",
    "a.argmax(axis=1)",
    "a.argmin(axis=0)",
    "(a > b).sum(axis=1)",
    "(a > 3).any(axis=0) & ~(a > -4).all(axis=0)",
    "mt.where(a > b, a, 2)",
    "mt.where((a != 0) | (b == 1), 1.5, -2.0)",
    "mt.maximum(a, b) - mt.minimum(a, 1)",
    "mt.clip(a, -2, 3)",
    "mt.concatenate([a, b, a], axis=0)",
    "mt.concatenate((a, a[:, :3]), 1)",
    "mt.stack([a[0], b[0]], axis=1)",
    "mt.stack([a[0, 0], b[0, 1], a.sum()])",
    "a + mt.arange(6)[:, None] * n + mt.arange(n, n + a.shape[1])",
    "mt.broadcast_to(b, (2, 3, b.shape[1]))",
    "a @ a.T",
    "mt.dot(a, b[0])",
    "a // 4 + a % 3",
    "mt.zeros_like(a) + mt.ones_like(b) + mt.full((6, 1), 3)",
    "sum(row for row in a)",
]


@pytest.mark.parametrize("expression", EXPRESSIONS)
@pytest.mark.parametrize(("dtype", "columns"), [(np.float32, 37), (np.int32, 16), (np.float64, 5)])
def test_agrees_with_numpy(expression, dtype, columns):
    generator = np.random.default_rng(1)
    a, b = (generator.integers(-9, 10, (rows, columns)).astype(dtype) for rows in (6, 1))
    check(expression, a, b)


def test_nan_wins_extremes():
    a = np.array([[1, np.nan, 3], [4, 6, 5]], np.float32)
    for expression in ["a.max(axis=1)", "a.argmax(axis=1)", "mt.minimum(a, b)", "mt.isnan(a)"]:
        check(expression, a, a[:1, ::-1])


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_narrow_floats_round_each_step_and_reduce_in_f32(dtype):
    a, b = np.random.default_rng(2).normal(size=(2, 4, 64)).astype(dtype)
    check("(a + b) / b", a, b)
    ones = np.ones((1, 4096), dtype)
    assert run("a.sum()", ones, ones, np.float32(0)) == 4096


@pytest.mark.parametrize(
    ("left", "right", "expression", "name"),
    [
        (np.float16, ml_dtypes.bfloat16, "a + b", "f32"),
        (np.float16, np.float64, "a * b", "f64"),
        (np.float16, np.int64, "a + b + 0.5", "f16"),
        (np.int32, np.int32, "a / b", "f64"),
        (np.int32, np.float32, "a * 0.5 * b", "f32"),
        (np.int8, np.uint8, "a + b", "i16"),
        (np.float32, np.float32, "a < b", "bool_"),
    ],
)
def test_result_dtypes(left, right, expression, name):
    test = f"mt.full((), ({expression}).dtype == mt.{name})"
    assert run(test, np.ones((1, 2), left), np.ones((1, 2), right), np.False_)


def test_integers_are_computed_exactly_whatever_their_dtype():
    a = np.array([[2**31 - 1, -(2**31), 4564]], np.int32)
    wide = a.astype(np.int64)
    np.testing.assert_array_equal(run("a * 1435968 + b", a, a, wide), wide * 1435968 + wide)
    np.testing.assert_array_equal(run("(a + 255) // 256", a, a, a), (wide + 255) // 256)
    np.testing.assert_array_equal(run("mt.wrap(a * b, mt.i32)", a, a, a), a * a)
    np.testing.assert_array_equal(run("mt.saturate(a, mt.i8)", a, a, a), [[127, -128, 127]])
    np.testing.assert_array_equal(run("mt.ceil_div(a, -5)", a, a, a), -(wide // 5))
    with pytest.raises(mt.KernelFault, match="2147483648 does not fit i32"):
        run("a + 1", a, a, a)


def test_hashing_wraps_through_reductions():
    a = np.random.default_rng(3).integers(0, 2**64, (2, 5), np.uint64)
    expected = sum(int(v) ** 3 * 0x9E3779B97F4A7C15 for v in a.flat) % 2**64
    expression = "mt.wrap((a * a * b * 0x9E3779B97F4A7C15).sum(), mt.u64)"
    assert run(expression, a, a, np.uint64(0)) == expected


@pytest.mark.parametrize("exponent", [127, 128, 129, 2**63, 2**64 - 1])
def test_huge_powers_wrap_or_fit_or_fault(exponent):
    for a in (np.uint64([[3, 2, 2**64 - 5, 0]]), np.int64([[-3, 2**63 - 1, -1, -(2**63)]])):
        found = run(f"mt.wrap(a ** {exponent}, mt.u64)", a, a, a.view(np.uint64))
        assert found.tolist() == [[pow(int(v), exponent, 2**64) for v in a.flat]]
    a = np.int8([[-1, 0, 1, -2]])
    found = run(f"mt.where(a > -2, a ** {exponent}, 5)", a, a, a)
    assert found.tolist() == [[(-1) ** (exponent % 2), 0, 1, 5]]
    with pytest.raises(mt.KernelFault, match="integer overflow"):
        run(f"a ** {exponent} // 7", a, a, a)


def test_floats_to_integers_saturate():
    a = np.array([[1e20, -1e20, np.nan, -2.9, 2.9]], np.float32)
    assert run("a.to(mt.i8)", a, a, a.astype(np.float64)).tolist() == [[127, -128, 0, -2, 2]]


def test_bitcasts():
    a = np.array([[1.5, -0.0, np.inf]], np.float32)
    bits = a.view(np.int32)
    np.testing.assert_array_equal(run("a.bitcast(mt.i32)", a, a, bits), bits)
    flipped = run("(a.bitcast(mt.u32) ^ 1 << 31).bitcast(mt.f32)", a, a, a)
    np.testing.assert_array_equal(flipped, -a)


def test_lanes_that_are_discarded_carry_no_obligation():
    a, b = np.array([[6, 7, 300]], np.int32), np.array([[2, 0, 0]], np.int32)
    assert run("mt.where(b != 0, a // b, -1)", a, b, a).tolist() == [[3, -1, -1]]
    assert run("mt.where(a < 128, a.to(mt.i8), 0)", a, b, a).tolist() == [[6, 7, 0]]
    assert run("mt.where(b.T != 0, (a // b).T, 0)", a, b, a.T).tolist() == [[3], [0], [0]]
    assert run("mt.where(n < 1, x[n, 0], 5)", a, b, np.int32(0)) == 5
    with pytest.raises(mt.KernelFault, match="division by zero"):
        run("mt.where(a != 7, a // b, -1)", a, b, a)


@pytest.mark.parametrize(
    "shaping",
    [
        "v.sum(axis=1)",
        "v.max(axis=0)",
        "v.argmin(axis=1)",
        "v - v.sum(axis=1, keepdims=True)",
        "mt.concatenate([v, v[::-1]], 1)",
        "mt.stack([v[0], v[1]]).T",
        "v @ v.T",
        "v - v[0, 0]",
        "mt.stack([a[1, 2] // b[1, 2], v[0, 0]])",
        "mt.where(mt.arange(2)[:, None, None] == 0, v, 0)",
        "(v[1, 2] + mt.arange(4000))[3990:]",
        "v[:, None, 1:] + v[None, :, :-1]",
    ],
)
def test_an_obligation_follows_its_lane(shaping):
    """The lanes that a NaN reaches in NumPy are the ones that need the division."""
    a = np.arange(15, dtype=np.int32).reshape(3, 5)
    b = np.ones_like(a)
    b[1, 2] = 0
    marks = np.where(b, 1.0, np.nan)
    names = {"mt": np, "v": marks, "a": a, "b": marks}
    spoiled = np.isnan(eval(shaping.replace("argmin", "min"), names))
    expected = np.where(spoiled, -1, eval(shaping, {**names, "v": a}))
    function = mt.module(f"""
@mt.kernel
def kernel(a, b, kept, out):
    v = a[0:3, 0:5].load(fill=0) // b[0:3, 0:5].load(fill=1)
    mask = kept[0:{expected.size}].load(fill=False)
    out[0:{expected.size}].store(({shaping}).reshape(-1), mask=mask)
@mt.jit
def run(a, b, kept, out):
    kernel(a, b, kept, out).launch(grid=1)
""").run
    out, kept = np.full(expected.size, -1), ~spoiled.ravel()
    function(a, b, kept, out)
    assert out.tolist() == expected.ravel().tolist()
    for lane in np.flatnonzero(spoiled):
        with pytest.raises(mt.KernelFault, match="division by zero"):
            function(a, b, kept | (np.arange(kept.size) == lane), out)


def test_a_long_chain_of_choices_compiles():
    step = "lambda v, _: mt.where(v % 2 == 0, v // 2, 3 * v + 1)"
    chain = f"__import__('functools').reduce({step}, tuple(range(100)), a)"
    a = np.array([[27, 97, 871]], np.int64)
    check(chain, a, a)


def test_a_hundred_gathers_wait_for_their_mask():
    a, b = np.array([[0, 500]], np.int32), np.arange(100, dtype=np.int32)[None]
    total = "sum(y[0, a + j] for j in range(100))"
    assert run(f"mt.where(a == 0, {total}, -1)", a, b, a).tolist() == [[4950, -1]]


def test_a_product_is_fused_only_where_it_is_written_in_the_sum():
    a = np.array([[1 + 2**-12]], np.float32)
    b = a * a
    assert run("a * a - b", a, b, a) == 2**-24
    assert run("(lambda p: p - b)(a * a)", a, b, a) == 0


def test_d1_shapes_survive_control_flow(program):
    x = np.array([[1, 2], [30, 400], [-5, -6], [7, 8]], np.float32)
    out = np.zeros((4, 1), np.float32)
    program("founding").row_sums(x, out)
    assert out.tolist() == [[-0.75], [-107.5], [2.75], [-3.75]]


D1_NESTED = """
@mt.struct
class State:
    total: mt.Vector
    steps: int

    def scaled(self, by):
        return State(self.total * by, self.steps - 1)

@mt.kernel
def kernel(x, start{annotation}, out):
    pair = (start, 0)
    for k in range(x.shape[1]):
        pair = (pair[0] + x[:, k : k + 1].load(), pair[1] + 1)
    state = State(pair[0], pair[1])
    while state.steps > 0 and state.total.max() > 100.0:
        state = state.scaled(0.5)
    if state.total.min() < 0.0:
        state = State(-state.total, 0)
    assert state.total.shape == (4, 1)
    out.store(state.total)

@mt.jit
def run(x: mt.Tensor[mt.f32, (4, None)], out: mt.Tensor[mt.f32, (4, 1)], zero: float):
    kernel(x, {start}, out).launch(grid=1)
"""


@pytest.mark.parametrize("annotation", ["", ": mt.Vector"])
@pytest.mark.parametrize(
    "start",
    [
        "mt.zeros((4, 1), mt.f32)",
        "mt.full((4, 1), zero, mt.f32)",
        "mt.arange(4).reshape(4, 1).to(mt.f32) * zero",
    ],
)
def test_d1_inside_tuples_and_structs_and_as_an_argument(start, annotation):
    x = np.array([[1, 2], [30, 400], [-5, -6], [7, 8]], np.float32)
    out = np.zeros((4, 1), np.float32)
    mt.module(D1_NESTED.format(start=start, annotation=annotation)).run(x, out, 0.0)
    assert out.tolist() == [[-0.75], [-107.5], [2.75], [-3.75]]


def test_python_numbers_adopt_a_dtype_across_a_loop():
    module = mt.module("""
        @mt.kernel
        def kernel(x, out):
            total, count = 0.0, 0
            for i in range(x.shape[0]):
                total += x[i]
                count += x[i]
            assert total.dtype == count.dtype == mt.f32
            out[0] = total + count

        @mt.jit
        def run(x, out):
            kernel(x, out).launch(grid=1)
    """)
    out = np.zeros(1)
    module.run(np.array([2**24, 1, 1], np.float32), out)
    assert out[0] == 2**25


@pytest.mark.parametrize("axis", (None, 0, -1))
def test_cumsum_is_exact_and_sums_narrow_floats_wide(axis):
    counts = np.arange(3 * 37).reshape(3, 37) * 7 % 127
    for a in (counts.astype(np.int8), counts > 60, counts.astype(np.float16)):
        expected = a.cumsum(axis, np.int64).astype(a.dtype if a.dtype.kind == "f" else np.int64)
        np.testing.assert_array_equal(run(f"a.cumsum({axis})", a, a, expected), expected)


def test_a_scan_keeps_its_operands_in_order():
    a = np.random.default_rng(0).integers(0, 9, (2, 21)) * (np.arange(21) % 4 == 0)
    a[:, ::4] += 1
    filled = run("mt.scan(a, lambda earlier, later: mt.where(later, later, earlier), 1)", a, a, a)
    np.testing.assert_array_equal(filled, a[:, np.arange(21) // 4 * 4])
