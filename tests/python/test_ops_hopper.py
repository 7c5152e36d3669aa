"""ops.hopper, against NumPy in float64, and as NVIDIA's tools read its code."""

import re
import warnings

import ml_dtypes
import muntin as mt
import numpy as np
import pytest
import removal
from hopper_support import SEEDS, assemble, needs, runner, simulate, with_aligned_rows
from muntin import ops
from muntin.ops.gpu import products
from muntin.ops.hopper import entries, flash_attention, gemm, roles
from muntin.ops.product import Product
from ops_support import BF16, F16, assert_close, normal, wide
from test_gpu_code import tool
from test_ops_attention import inputs, reference

E4M3, E5M2 = ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2

pytestmark = pytest.mark.filterwarnings("error::muntin.PerformanceWarning")  # a bank conflict


@pytest.fixture
def run(pytestconfig):
    return runner(pytestconfig)


# ---- Results ----


def factors(m, n, k, dtypes=(BF16, BF16), contiguous=(1, 1)):
    return [
        with_aligned_rows(normal(shape, dtypes[i], seed=i), contiguous[i])
        for i, shape in enumerate([(m, k), (k, n)])
    ]


def check_product(run, a, b, **keywords):
    found = run(ops.hopper.matmul, a, b, **keywords)
    # Hopper keeps about 14 bits of a sum of products of 8-bit floats.
    slack = 2**-11 if a.itemsize == 1 else 4e-6
    assert_close(found, wide(a) @ wide(b), np.abs(wide(a)) @ np.abs(wide(b)), slack)
    return found


@pytest.mark.portable
@pytest.mark.parametrize("seed", SEEDS)
def test_matmul_goes_round_its_stages_and_on_to_more_tiles(run, seed, monkeypatch):
    monkeypatch.setenv("MUNTIN_SIM_SEED", seed)
    monkeypatch.setattr(gemm, "TILES", gemm.TILES[:1])
    assert check_product(run, *factors(131, 520, 133)).dtype == BF16


@pytest.mark.portable
@pytest.mark.parametrize(
    ("sizes", "dtypes", "contiguous"),
    [
        ((257, 24, 7), (F16, F16), (0, 0)),
        ((77, 264, 65), (F16, F16), (0, 1)),
        ((1, 8, 1), (BF16, BF16), (1, 0)),
        ((5, 8, 1), (F16, F16), (0, 0)),
        ((1, 8, 5), (F16, F16), (0, 1)),
        ((130, 136, 131), (E4M3, E5M2), (1, 0)),
        ((3, 8, 0), (F16, F16), (1, 1)),
        ((0, 8, 5), (F16, F16), (1, 1)),
        ((3, 0, 5), (F16, F16), (1, 1)),
    ],
)
def test_matmul_of_each_order_and_dtype(run, sizes, dtypes, contiguous, monkeypatch):
    monkeypatch.setenv("MUNTIN_SIM_SEED", str(sizes))
    check_product(run, *factors(*sizes, dtypes, contiguous))


@pytest.mark.portable
def test_matmul_writes_only_its_part_of_a_larger_tensor(run):
    room = np.full((20, 48), 7, F16)
    check_product(run, *factors(9, 24, 16), out=room[3:12, 8:32])
    room[3:12, 8:32] = 7
    assert (room == 7).all()


def check_attention(run, q, k, v, **options):
    found = run(ops.hopper.attention, q, k, v, **options)
    weight_rounding = float(ml_dtypes.finfo(q.dtype).eps) / 2
    largest = np.abs(wide(v)).max(initial=0)
    assert_close(found, reference(q, k, v, **options), largest, weight_rounding)


@pytest.mark.portable
@pytest.mark.parametrize("seed", SEEDS)
def test_attention_goes_round_its_stages_and_on_to_more_tiles(run, seed, monkeypatch):
    monkeypatch.setenv("MUNTIN_SIM_SEED", seed)
    check_attention(run, *inputs(1, 5, 1, 9, 261, 24, dtype=BF16), scale=0.9)


@pytest.mark.portable
@pytest.mark.parametrize(
    ("sizes", "causal"),
    [
        ((1, 1, 1, 150, 300, 128), True),
        ((1, 1, 1, 270, 70, 64), True),  # the first 200 queries see no key
        ((2, 4, 2, 1, 5, 8), True),
        ((1, 1, 1, 70, 150, 256), True),
        ((1, 1, 1, 129, 67, 72, 136), False),
        ((1, 2, 1, 3, 0, 8), False),
        ((1, 0, 0, 3, 4, 8), False),
    ],
)
def test_attention_of_each_head_size_and_length(run, sizes, causal, monkeypatch):
    monkeypatch.setenv("MUNTIN_SIM_SEED", str(sizes))
    check_attention(run, *inputs(*sizes, dtype=F16), causal=causal)


@pytest.mark.portable
def test_attention_takes_heads_side_by_side_and_very_low_scores(run):
    q, k, v = np.moveaxis(normal((1, 140, 3, 2, 16), F16), (2, 3), (0, 2))
    q[..., 0], k[..., 0] = -250, 250
    check_attention(run, q[:, :, :5], k, v)


@pytest.mark.portable
@pytest.mark.parametrize("scale", [3e10, 3e38])
def test_attention_of_huge_scores_picks_the_best_key(run, scale):
    check_attention(run, *inputs(1, 1, 1, 5, 70, 16, dtype=BF16), scale=scale)


@pytest.mark.portable
@pytest.mark.parametrize("dtype", [BF16, F16])
@pytest.mark.parametrize("rise", [-40, 3, 9, 40, 200])
def test_attention_follows_scores_that_rise_or_fall_from_step_to_step(run, dtype, rise):
    q, k, v = inputs(1, 1, 1, 20, 400, 16, dtype=dtype)
    q[..., 0], k[..., 0] = np.arange(20) % 2, rise * (np.arange(400)[::-1] // 100)
    check_attention(run, q, k, v, scale=1.0)


@pytest.mark.portable
@pytest.mark.parametrize("size", [1e37, 1e-37])
def test_attention_of_values_at_either_end_of_the_range(run, size):
    q, k, v = inputs(1, 1, 1, 4, 400, 16, dtype=BF16)
    q[...], k[...] = np.eye(16)[0], -20
    k[..., 399, 0], k[..., 5, 0] = 0, 9  # the last keys come first, and set the peak
    check_attention(run, q, k, (wide(v) * size).astype(BF16), scale=1.0)


@pytest.mark.portable
@pytest.mark.parametrize("causal", [False, True])
def test_three_warpgroups_take_turns(run, causal, monkeypatch):
    monkeypatch.setattr(flash_attention, "MANY_QUERIES", 1)
    check_attention(run, *inputs(1, 1, 1, 201, 410, 24, dtype=BF16), causal=causal)


@pytest.mark.portable
def test_causal_tiles_are_dealt_as_blocks_come_free(run):
    check_attention(run, *inputs(2, 3, 1, 137, 137, 8, dtype=BF16), causal=True)


@pytest.mark.hardware
@pytest.mark.parametrize("dtypes", [(BF16, BF16), (F16, F16), (E4M3, E4M3)], ids=str)
def test_matmul_that_fills_the_gpu(run, dtypes):
    check_product(run, *factors(4099, 3080, 1031, dtypes, (1, 0)))


@pytest.mark.hardware
@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("size", [64, 128, 256])
def test_attention_that_fills_the_gpu(run, size, causal):
    check_attention(run, *inputs(2, 12, 4, 1100, 1300, size, dtype=BF16), causal=causal)


# ---- What TMA cannot take ----

A, B = np.zeros((16, 32), F16), np.zeros((32, 24), F16)
Q = np.zeros((1, 2, 4, 16), F16)


@pytest.mark.parametrize(
    ("name", "arguments", "words"),
    [
        (
            "matmul",
            (A[:, :20].copy(), B[:20]),
            r"'a': stride\[0\] = 20, but TMA needs a multiple of 8",
        ),
        ("matmul", (A[::-1], B), r"'a': stride\[0\] = -32"),
        ("matmul", (A[:, ::2], B[:16]), r"'a': stride\[1\] = 2, but TMA needs 1"),
        ("matmul", (A, B[:, 1:9]), "'b' begins 2 bytes past a multiple of 16"),
        ("matmul", (A, B[:, :13]), r"'b' has shape \(32, 13\)"),
        ("matmul", (np.broadcast_to(A[0], (2**31, 32)), B), r"'a': shape\[0\] = 2147483648"),
        ("matmul", (A, B, np.zeros((24, 16), F16).T), r"'out': stride\[1\] = 16"),
        ("matmul", (A, B, np.zeros((16, 24), np.float32)), "'out' holds f32"),
        ("matmul", (A, B.astype(BF16)), "'a' and 'b' hold f16 and bf16"),
        ("matmul", (A.astype(E4M3), B.astype(E4M3)), r"'b': stride\[0\] = 24, but TMA needs 1"),
        ("attention", (Q, Q, Q[..., :12]), r"'v': shape\[3\] = 12"),
        ("attention", (Q, Q[:, :, ::-1], Q), r"'k': stride\[2\] = -16"),
        ("attention", (np.broadcast_to(Q[0, 0, 0], (2**16, 2**15, 1, 16)),) * 3, "2..30 tiles"),
        ("attention", (Q, Q, Q, False, 0.0), "'scale' is 0"),
        ("attention", (Q.astype(np.float32),) * 3, "'q' holds f32"),
    ],
)
def test_a_refusal_names_the_argument_and_the_general_operation(name, arguments, words):
    with pytest.raises(mt.LaunchError, match=f"(?s){words}.*help: use ops.{name}"):
        simulate(getattr(ops.hopper, name), *arguments)


@pytest.mark.parametrize(
    ("view", "loads", "stores"),
    [
        (A, True, True),
        (A[:, :20], True, False),
        (A[:, 1:9], False, False),
        (A[::-1], False, False),
        (A.T, False, False),
        (A[:0, ::2], True, True),
        (A.reshape(2, 2, 2, 2, 2, 16), False, False),
    ],
)
def test_a_host_function_can_ask_what_suits_tma(view, loads, stores):
    @mt.jit
    def ask(x: mt.Tensor):
        return mt.nvidia.suits_tma(x), mt.nvidia.suits_tma(x, stored=True)

    assert simulate(ask, view) == (loads, stores)


def test_other_targets_are_refused():
    with pytest.raises(mt.LaunchError, match="is for sm_90a, but the target is cpu"):
        ops.hopper.matmul(A, B)


# ---- As the general operations choose them ----


@pytest.fixture
def any_speed():
    warnings.simplefilter("ignore", mt.PerformanceWarning)


@pytest.mark.parametrize(
    ("a", "b", "kernel"),
    [
        ("bf16[1000,512]", "bf16[512,1000]", "multiply_tiles"),
        ("f16[9,3,200,64]", "f16[3,64,200]", "multiply_tiles"),
        ("bf16[16,4096]", "bf16[4096,4096]", "multiply_tile"),
        ("bf16[1000,512]", "bf16[512,1001]", "multiply_tile"),
        ("bf16[1000,512]", "f16[512,1000]", "multiply_tile"),
        ("f8e4m3[1000,512]", "f8e4m3[512,1000]", "multiply_tile"),
    ],
)
def test_matmul_takes_wgmma_for_large_products_that_suit_it(a, b, kernel):
    text = ops.matmul.compile(mt.spec(a), mt.spec(b), target="sm_90a").explain()
    assert re.findall(r"^  (\w+), at", text.partition("this call launches")[2], re.M) == [kernel]


@pytest.mark.portable
@pytest.mark.usefixtures("any_speed")
@pytest.mark.parametrize("offset", [0, 1])
def test_matmul_chooses_by_each_calls_addresses(run, offset, monkeypatch):
    monkeypatch.setattr(products, "MANY_BLOCKS", 4)
    a, b = normal((70, 48), F16)[:, offset : offset + 40], normal((40, 56), F16)
    assert_close(run(ops.matmul, a, b), wide(a) @ wide(b), 40, 1e-6)


@pytest.mark.portable
@pytest.mark.usefixtures("any_speed")
@pytest.mark.parametrize(("offset", "scale"), [(0, None), (1, None), (0, -0.5)])
def test_attention_chooses_by_each_calls_addresses_and_scale(run, offset, scale):
    q, k, v = [each[..., offset : offset + 16] for each in inputs(1, 2, 1, 9, 40, 24, dtype=F16)]
    found = run(ops.attention, q, k, v, True, scale=scale)
    assert_close(found, reference(q, k, v, causal=True, scale=scale), 4, 2**-11)
    assert "wgmma" in ops.attention.compile(q, k, v, target="sm_90a").emit("ir")


# ---- Batches and tilings ----


@pytest.mark.portable
@pytest.mark.parametrize(
    ("a", "b"),
    [
        (normal((2, 1, 70, 40), BF16), normal((3, 40, 24), BF16)),
        (normal((2, 70, 40), F16), normal((72, 40), F16).T),
        (normal(40, F16), normal((40, 24), F16)),
    ],
    ids=["broadcast", "linear", "vector"],
)
def test_matmul_takes_batches_a_bias_and_an_epilogue(run, a, b):
    bias = normal(b.shape[-1], F16, 2)
    found = run(ops.hopper.matmul, a, b, bias=bias, epilogue=lambda sums: mt.maximum(sums, 0.0))
    assert_close(found, np.maximum(wide(a) @ wide(b) + wide(bias), 0), 40, 1e-6)


@pytest.mark.parametrize(("size", "width"), [(512, 64), (1536, 192), (4096, 256)])
def test_matmul_takes_a_tile_that_fills_the_gpu(size, width):
    square = mt.spec(f"bf16[{size},{size}]")
    ptx = ops.hopper.matmul.compile(square, square, target="sm_90a").emit("asm")
    assert set(re.findall(r"m64n(\d+)k16", ptx)) == {str(width)}


@mt.jit(in_place={"out": "bias"})
def in_tiles_of(tiling: mt.Constexpr, a, b, bias, out):
    gemm.launch(Product(a, b, out, bias, None), gemm.Tiling(*tiling))


@pytest.mark.portable
@pytest.mark.parametrize(
    "tiling", [(128, 192, 2), *((*tile[:2], 1) for tile in gemm.TILES)], ids=str
)
def test_each_tiling_adds_a_batch_onto_its_own_bias(run, tiling):
    a, b, out = [normal((2, *shape), F16) for shape in [(67, 136), (136, 72), (67, 72)]]
    expected = wide(a) @ wide(b) + wide(out)
    run(in_tiles_of, tiling, a, b, out, out)
    assert_close(out, expected, 136, 1e-6)


# ---- Every wait is needed ----


def multiply_in_pairs(a, b):
    @mt.jit
    def largest_tiles(a, b):
        out = mt.empty((a.shape[0], b.shape[1]), a.dtype)
        gemm.launch(Product(a, b, out, None, None), gemm.Tiling(128, 256, 2))
        return out

    return simulate(largest_tiles, a, b)


WAITS = r"barrier|sync|fence|commit|wait|acquire|release|drain|arrive|dealloc"


@pytest.mark.parametrize(
    ("module", "node"),
    [
        pytest.param(module, node, id=f"{module.__name__.rpartition('.')[2]} {text}")
        for module in (roles, gemm, flash_attention)
        for text, node in removal.statements(module, WAITS).items()
    ],
)
def test_removing_any_wait_or_barrier_is_caught(module, node, load, monkeypatch):
    removal.remove(module, node, load, monkeypatch)
    with pytest.raises(
        mt.KernelFault, match=r"data race|deadlock|mbarrier|barrier \d again|fence|may end"
    ):
        if module is flash_attention:
            simulate(entries.attention, *inputs(1, 9, 1, 1, 257, 8, dtype=BF16))
        else:
            multiply_in_pairs(*factors(1, 256, 257))


def test_removing_nothing_is_not():
    check_attention(simulate, *inputs(1, 9, 1, 1, 257, 8, dtype=BF16))
    a, b = factors(1, 256, 257)
    assert_close(multiply_in_pairs(a, b), wide(a) @ wide(b), 257, 1e-6)


# ---- Machine code ----


def machine_code(function, folder, *types, **keywords):
    compiled = function.compile(*map(mt.spec, types), **keywords, target="sm_90a")
    ptx = compiled.emit("asm")
    assert "trap" not in ptx, "the kernel has a check"
    report, registers = assemble(ptx, folder)
    assert "0 bytes stack frame, 0 bytes spill stores" in report and registers == 168
    listing = tool("nvdisasm", "-c", "elf.o", cwd=folder)
    return re.findall(r"/\*[0-9a-f]{4,}\*/ +(?:@\S+ +)?([A-Z][^;]*?) *;", listing)


def between(code, first, last):
    """The last stretch from one instruction to the next other."""
    start = max(i for i, each in enumerate(code) if each.startswith(first))
    return code[start : next(i for i in range(start, len(code)) if code[i].startswith(last))]


def count(code, start):
    return sum(each.startswith(start) for each in code)


@needs("ptxas", "nvdisasm")
@pytest.mark.parametrize(
    ("a", "b", "product"),
    [
        ("bf16[4096,1000]", "bf16[1000,4096]", "HGMMA.64x256x16.F32.BF16"),
        (
            "f8e4m3[4096,?]",
            "memref<?x4096xf8E5M2, strided<[1, ?]>>",
            "QGMMA.64x256x32.F32.E4M3.E5M2",
        ),
    ],
)
def test_matmuls_main_loop_is_four_products_and_their_barriers(a, b, product, tmp_path):
    code = machine_code(ops.hopper.matmul, tmp_path, a, b)
    for wanted in (
        "UTMALDG.2D.MULTICAST",
        "UTMASTG.2D",
        "STSM.16.M88.4",
        "USETMAXREG",
        "UCGABAR_WAIT",
    ):
        assert count(code, wanted), wanted
    loop = between(code, "WARPGROUP.ARRIVE", "WARPGROUP.DEPBAR.LE gsb0, 0x1")
    assert count(loop, product) == 4 and len(loop) < 45 and not count(loop, "WARPGROUP.DEPBAR")


@needs("ptxas", "nvdisasm")
@pytest.mark.parametrize(("size", "causal"), [(64, False), (128, True), (256, True)])
def test_attention_exponentiates_while_a_product_runs(size, causal, tmp_path):
    code = machine_code(
        ops.hopper.attention, tmp_path, *[f"bf16[?,?,512,{size}]"] * 3, causal=causal
    )
    assert (
        count(code, "UTMALDG.4D") and count(code, "UTMASTG.4D") and count(code, "USETMAXREG") == 2
    )
    loop = code[: next(i for i, each in enumerate(code) if each.startswith("VOTE.")) + 1]
    softmax = between(loop, "WARPGROUP.DEPBAR.LE gsb0, 0x1", "VOTE.")
    scores = 64 if size <= 128 else 32
    assert count(softmax, "MUFU.EX2") == scores
    assert count(softmax, "FFMA") <= scores + 2  # and the origin of each row
    assert not count(softmax, "FMNMX") and not count(softmax, "WARPGROUP.DEPBAR.LE gsb0, 0x0")
