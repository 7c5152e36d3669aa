"""mt.dot and mt.vecdot on the processors' own instructions, against NumPy and the simulator."""

import ml_dtypes
import muntin as mt
import numpy as np
import pytest

BF16 = ml_dtypes.bfloat16
PRODUCTS = mt.module("""
import muntin as mt

M, K, N = (mt.dim(name, static=True) for name in "MKN")

@mt.kernel
def whole_tile(a, b, c):
    c.store(mt.dot(a.load(), b.load(), c.load()))

@mt.kernel
def a_row_a_thread(a, b, c):
    i = mt.thread_idx.x
    c[i, :].store(mt.dot(a[i, :].load(), b.load(), c[i, :].load()))

@mt.jit
def add_product(
    a: mt.Tensor[None, (M, K)], b: mt.Tensor[None, (K, N)], c: mt.Tensor[None, (M, N)],
    threads: mt.Constexpr = False,
):
    if threads:
        a_row_a_thread(a, b, c).launch(grid=1, block=M)
    else:
        whole_tile(a, b, c).launch(grid=1)

@mt.kernel
def long_sum(a, b, c, depth: mt.Constexpr):
    total = mt.zeros(c.shape, c.dtype)
    for step in range(b.shape[0]):
        columns = a[0:4, step * depth : (step + 1) * depth].load(fill=0)
        total = mt.vecdot(columns[:, None], b[step, :, :].load(), total)
    c.store(total)

@mt.jit
def packed(
    a: mt.Tensor, b: mt.Tensor[None, (None, N, K), (N * K, K, 1)], c: mt.Tensor[None, (4, N)]
):
    long_sum(a, b, c, K).launch(grid=1)
""")
SHAPES = [(1, 2, 1), (1, 3, 2), (3, 7, 5), (6, 4, 32), (2, 33, 17)]


def run(function, target, *arguments):
    try:
        function.compile(*arguments, target=target)(*arguments)
    except mt.LaunchError as error:
        if "processor" not in str(error):
            raise
        pytest.skip(f"this processor cannot run {target}")


def random_bf16(random, shape, exponents):
    return (random.standard_normal(shape) * 2.0 ** random.integers(*exponents, shape)).astype(BF16)


def flushed(x):
    return np.where(np.abs(x) < np.finfo(np.float32).tiny, np.copysign(0, x), x).astype(np.float64)


def by_pairs(a, b, c):
    """The order and flushing that Intel documents for vdpbf16ps."""
    a, b, c = (flushed(x.astype(np.float64)) for x in (a, b, c))
    for k in range(0, len(b), 2):
        for each in (k + 1, k):
            if each < len(b):
                c = flushed((c + np.outer(a[:, each], b[each])).astype(np.float32))
    return c.astype(np.float32)


@pytest.mark.parametrize("target", ["cpu:avx512bf16", "sim:cpu:avx512bf16"])
@pytest.mark.parametrize("exponents", [(-6, 6), (-70, -58), (-135, 4)])
def test_bf16_has_the_order_and_flushing_of_the_instruction(target, exponents):
    random = np.random.default_rng(0)
    for threads, (m, k, n) in [*((False, shape) for shape in SHAPES), (True, (5, 6, 3))]:
        a, b = random_bf16(random, (m, k), exponents), random_bf16(random, (k, n), exponents)
        c = (random.standard_normal((m, n)) * 2.0 ** (2 * exponents[0])).astype(np.float32)
        expected = by_pairs(a, b, c)
        run(PRODUCTS.add_product, target, a, b, c, threads)
        np.testing.assert_array_equal(c, expected)


@pytest.mark.parametrize("target", ["cpu:avx512vnni", "cpu:avx2vnni", "sim:cpu:avx512vnni"])
@pytest.mark.parametrize("left", [np.uint8, np.int8])
@pytest.mark.parametrize("right", [np.uint8, np.int8])
def test_bytes_of_either_sign_are_exact(target, left, right):
    random = np.random.default_rng(1)
    for threads, (m, k, n) in [(False, (1, 3, 2)), (False, (3, 9, 21)), (True, (5, 6, 3))]:
        ends = np.array([0, 1, 127, 128, 129, 255, 77], np.uint8)
        a, b = random.choice(ends, (m, k)).view(left), random.choice(ends, (k, n)).view(right)
        c = random.integers(-1000, 1000, (m, n), np.int32)
        expected = c + a.astype(np.int64) @ b.astype(np.int64)
        run(PRODUCTS.add_product, target, a, b, c, threads)
        np.testing.assert_array_equal(c, expected)


@pytest.mark.parametrize("steps", [100, 20_000])
def test_a_sum_of_bytes_may_pass_32_bits(steps):
    a, b = np.full((4, 4 * steps), 255, np.uint8), np.full((steps, 16, 4), -128, np.int8)
    c = np.zeros((4, 16), np.int64)
    PRODUCTS.packed(a, b, c)
    assert (c == -255 * 128 * 4 * steps).all()


def inner_loop(text, instruction):
    """The shortest stretch of assembly between labels that holds the instruction."""
    return min((part for part in text.split(".LBB") if instruction in part), key=len)


@pytest.mark.parametrize(
    ("left", "right", "depth", "total", "instruction"),
    [("bf16", "bf16", 2, "f32", "vdpbf16ps"), ("u8", "i8", 4, "i32", "vpdpbusd")],
)
def test_packed_operands_need_no_shuffle_sum_or_check(left, right, depth, total, instruction):
    specs = map(mt.spec, (f"{left}[4,1024]", f"{right}[64,32,{depth}]", f"{total}[4,32]"))
    text = PRODUCTS.packed.compile(*specs, target="cpu:avx512bf16").emit("asm")
    loop = inner_loop(text, instruction)
    assert loop.count(instruction) == 8
    assert not any(
        other in loop for other in ("vperm", "vpunpck", "vpadd", "vpcmp", "vpmov", "vinsert")
    )


def test_words_that_repeat_across_a_register_are_loaded_that_way():
    module = mt.module("""
        @mt.kernel
        def kernel(a, b, c):
            words = a[:8].load().reshape(4, 2)
            c[:16] = mt.vecdot(words, b[:32].load().reshape(4, 4, 2)).reshape(16)

        N = mt.dim("N", static=True)

        @mt.jit
        def folded(a: mt.Tensor[None, (N,)], b: mt.Tensor[None, (N,)], c: mt.Tensor[None, (N,)]):
            kernel(a, b, c).launch(grid=1)
    """)
    specs = map(mt.spec, ("bf16[32]", "bf16[32]", "f32[32]"))
    text = module.folded.compile(*specs, target="cpu:avx512bf16").emit("asm")
    assert "32x4\t(" in text
    assert "vshuf" not in text


@pytest.mark.parametrize(
    ("dtype", "shape"),
    [(np.float32, (64, 64, 64)), (BF16, (18, 15, 70)), (np.float16, (50, 41, 8))],
)
def test_a_large_product_is_a_loop_that_gives_the_same_bits(dtype, shape):
    m, k, n = shape
    draw = np.random.default_rng(0)
    a, b = draw.normal(size=(m, k)).astype(dtype), draw.normal(size=(k, n)).astype(dtype)
    start = draw.normal(size=(m, n)).astype(np.float32)
    whole, first_rows = start.copy(), start[:2].copy()
    PRODUCTS.add_product(a, b, whole)
    PRODUCTS.add_product(a[:2], b, first_rows)
    np.testing.assert_allclose(whole, start + a.astype(float) @ b.astype(float), atol=1e-4)
    np.testing.assert_array_equal(whole[:2], first_rows)
