"""Generated code against NumPy and exact arithmetic, for each target that this machine can run."""

import gc
import math
import platform
import re
import struct
from fractions import Fraction
from pathlib import Path

import ml_dtypes
import muntin as mt
import numpy as np
import pytest
from muntin import ops

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

IS_X86 = platform.machine() == "x86_64"
ALL_TARGETS = ["cpu:avx512", "cpu:avx2", "cpu:neon"]
FLOATS = {"f16": np.float16, "bf16": ml_dtypes.bfloat16, "f32": np.float32, "f64": np.float64}
INTEGERS = {
    f"{kind[0]}{bits}": np.dtype(f"{kind}{bits}").type
    for kind in ("int", "uint")
    for bits in (8, 16, 32, 64)
}
DTYPES = FLOATS | INTEGERS


@pytest.fixture(params=["cpu", "cpu:avx2"] if IS_X86 else ["cpu"])
def run(request):
    """run(function, *arguments), on one target."""
    return lambda function, *arguments: function.compile(*arguments, target=request.param)(
        *arguments
    )


KERNELS = mt.module("""
    @mt.kernel
    def map_kernel(function, tile, outputs, inputs):
        cut = lambda t: mt.local_tile(t, tile, (mt.block_idx.x, mt.block_idx.y)[: len(tile)])
        values = [cut(t).load(fill=0) for t in inputs]
        for output in outputs:
            cut(output).store(function(output.dtype, *values))

    @mt.jit
    def apply(function: mt.Constexpr, tile: mt.Constexpr, outputs, inputs):
        grid = tuple(mt.ceil_div(n, t) for n, t in zip(outputs[0].shape, tile))
        map_kernel(function, tile, outputs, inputs).launch(grid=grid)

    def convert(dtype, x):
        return x.to(dtype)
""")


def undefined_symbols(image):
    (table,) = struct.unpack_from("<Q", image, 0x28)
    (count,) = struct.unpack_from("<H", image, 0x3C)
    sections = [struct.unpack_from("<IIQQQQIIQQ", image, table + 64 * i) for i in range(count)]
    (symbols,) = (section for section in sections if section[1] == 2)
    names = image[sections[symbols[6]][4] :]
    entries = struct.iter_unpack("<IBBHQQ", image[symbols[4] + 24 : symbols[4] + symbols[5]])
    return [names[entry[0] :].split(b"\0")[0] for entry in entries if entry[3] == 0]


# ---- Conversions ----


def rounded(value, dtype):
    """The nearest value of a float dtype, ties to even, by exact arithmetic."""
    if value == 0 or not math.isfinite(value):
        return float(value)
    limits = ml_dtypes.finfo(dtype)
    magnitude = abs(Fraction(value))
    exponent = magnitude.numerator.bit_length() - magnitude.denominator.bit_length()
    step = Fraction(2) ** (max(exponent, limits.minexp) - limits.nmant)
    nearest = round(magnitude / step) * step
    return math.copysign(math.inf if nearest > float(limits.max) else nearest, value)


def saturated(value, dtype):
    limits = np.iinfo(dtype)
    return 0 if math.isnan(value) else int(max(limits.min, min(limits.max, value)))


def near_ties(exponents):
    """Values at and beside the midpoints of each float dtype's neighbours."""
    for exponent in exponents:
        for precision in (8, 11, 24, 53):
            for odd in (1, 3):
                tie = Fraction(2) ** exponent * (1 + Fraction(odd, 2**precision))
                for nudge in (0, 2**-23, -(2**-23), 2**-52, -(2**-52), 2**-62, -(2**-62)):
                    yield from (sign * tie * (1 + Fraction(nudge)) for sign in (1, -1))


def awkward_values(name):
    if name in INTEGERS:
        limits = np.iinfo(DTYPES[name])
        values = {int(x) for x in near_ties([6, 14, 15, 30, 31, 53, 62, 63])}
        values |= {0, 65519, 65520, limits.min, limits.max}
        return np.array([x for x in values if limits.min <= x <= limits.max], DTYPES[name])
    exponents = [-150, -149, -134, -133, -127, -25, -24, -15, -1, 0, 7, 8, 15, 31, 32, 63, 64, 127]
    values = [float(x) for x in near_ties(exponents)] + [2.0**e for e in exponents]
    values += [0.0, -0.0, math.inf, -math.inf, math.nan, 65519.999, 65520, 3.4e38, 1e300, -128.5]
    return np.array(values).astype(DTYPES[name])


def assert_same_floats(got, expected):
    got, expected = got.astype(np.float64), np.asarray(expected, np.float64)
    np.testing.assert_array_equal(got, expected)
    numbers = ~np.isnan(expected)
    np.testing.assert_array_equal(np.signbit(got[numbers]), np.signbit(expected[numbers]))


def conversion_arguments(source, tile):
    x = awkward_values(source)
    names = DTYPES if source in FLOATS else FLOATS
    outputs = tuple(np.zeros(x.shape, DTYPES[name]) for name in names)
    return KERNELS.convert, (tile,), outputs, (x,)


@pytest.mark.parametrize("tile", [1, 16])
@pytest.mark.parametrize("source", DTYPES)
def test_conversions_round_once_and_saturate(run, source, tile):
    arguments = *_, outputs, (x,) = conversion_arguments(source, tile)
    run(KERNELS.apply, *arguments)
    values = x.tolist() if source in INTEGERS else x.astype(np.float64).tolist()
    for output in outputs:
        if output.dtype.kind in "iu":
            assert output.tolist() == [saturated(value, output.dtype) for value in values]
        else:
            assert_same_floats(output, [rounded(value, output.dtype) for value in values])


@pytest.mark.parametrize("target", ALL_TARGETS)
@pytest.mark.parametrize("source", [*FLOATS, "i64", "u64"])
def test_conversions_call_no_library(source, target):
    for tile in (1, 8):
        compiled = KERNELS.apply.compile(*conversion_arguments(source, tile), target=target)
        assert undefined_symbols(compiled.emit("binary")) == []


def test_every_nan_stays_one_in_bf16(run):
    x = np.array([0x7F800001, 0xFF800001, 0x7FFFFFFF, 0xFFFFFFFF], np.uint32).view(np.float32)
    y = np.zeros(4, ml_dtypes.bfloat16)
    run(KERNELS.apply, KERNELS.convert, (4,), (y,), (x,))
    assert np.isnan(y.astype(np.float32)).all()


@pytest.mark.parametrize("tile", [32, 96])
def test_whole_registers_round_to_bf16_with_and_without_subnormals(run, tile):
    high = np.arange(1 << 16, dtype=np.uint32) << 16
    bits = np.concatenate([high | low for low in (0, 1, 0x7FFF, 0x8000, 0x8001, 0xFFFF)])
    x = np.concatenate([bits, np.random.default_rng(0).permutation(bits)]).view(np.float32)
    y = np.zeros(x.shape, ml_dtypes.bfloat16)
    run(KERNELS.apply, KERNELS.convert, (tile,), (y,), (x,))
    with np.errstate(all="ignore"):
        expected, is_nan = x.astype(ml_dtypes.bfloat16), np.isnan(x)
        np.testing.assert_array_equal(np.isnan(y.astype(np.float32)), is_nan)
    np.testing.assert_array_equal(y.view(np.uint16)[~is_nan], expected.view(np.uint16)[~is_nan])


# ---- Arithmetic ----

SPECIAL = [0.0, -0.0, 1.5, -2.0, math.inf, -math.inf, math.nan]


@pytest.mark.parametrize("name", ["minimum", "maximum"])
@pytest.mark.parametrize("tile", [1, 16])
def test_extremes_keep_nan_and_the_second_zero(run, name, tile):
    module = mt.module(f"""
        @mt.kernel
        def table_kernel(x, y, out, constants):
            cut = lambda t: mt.local_tile(t, ({tile},), (mt.block_idx.x,))
            a = cut(x).load(fill=0.0)
            cut(out[0, :]).store(mt.{name}(a, cut(y).load(fill=0.0)))
            for i, constant in enumerate(constants):
                cut(out[2 * i + 1, :]).store(mt.{name}(a, constant))
                cut(out[2 * i + 2, :]).store(mt.{name}(constant, a))

        @mt.jit
        def table(x, y, out, constants: mt.Constexpr):
            table_kernel(x, y, out, constants).launch(grid=mt.ceil_div(x.shape[0], {tile}))
    """)
    x, y = (np.float32(grid).ravel() for grid in np.meshgrid(SPECIAL, SPECIAL))
    out = np.zeros((1 + 2 * len(SPECIAL), x.size), np.float32)
    run(module.table, x, y, out, tuple(SPECIAL))
    pairs = [(x, y)] + [pair for c in SPECIAL for pair in ((x, c), (c, x))]
    for row, (a, b) in zip(out, pairs, strict=True):
        first_wins = a > b if name == "maximum" else a < b
        assert_same_floats(row, np.where(np.isnan(a) | first_wins, a, b))


def test_integers_of_65_bits_become_floats(run):
    module = mt.module("def difference(dtype, a, b): return (a - b).to(dtype)")
    a = np.array([2**64 - 1, 0, 2**63 + 2**39 + 1, 5], np.uint64)
    b = np.array([0, 2**63, 0, 7], np.uint64)
    outputs = tuple(np.zeros(4, dtype) for dtype in FLOATS.values())
    run(KERNELS.apply, module.difference, (4,), outputs, (a, b))
    for output in outputs:
        exact = [x - y for x, y in zip(a.tolist(), b.tolist(), strict=True)]
        assert_same_floats(output, [rounded(value, output.dtype) for value in exact])


# ---- Memory ----

VIEWS = {
    "dense": lambda x: x,
    "transposed": lambda x: x.T.copy().T,
    "reversed": lambda x: x[::-1, ::-1].copy()[::-1, ::-1],
    "spaced": lambda x: np.repeat(x, 2, axis=1)[:, ::2],
}


@pytest.mark.parametrize(
    ("name", "tile"),
    [("i8", (2, 64)), ("bf16", (3, 24)), ("f32", (16, 16)), ("f32", (5, 1)), ("i64", (4, 7))],
)
@pytest.mark.parametrize(("source", "destination"), [*zip(VIEWS, ["dense", *VIEWS], strict=False)])
def test_ragged_tiles_of_any_strides_copy_just_their_elements(run, name, tile, source, destination):
    x = np.random.default_rng(0).integers(1, 100, (37, 131)).astype(DTYPES[name])
    frame = VIEWS[destination](np.zeros((41, 135), x.dtype))
    run(KERNELS.apply, KERNELS.convert, tile, (frame[2:-2, 2:-2],), (VIEWS[source](x),))
    np.testing.assert_array_equal(frame, np.pad(x, 2))


@pytest.mark.parametrize(("name", "tile"), [("u8", (1, 128)), ("f32", (3, 40))])
def test_one_kernel_reads_broadcast_reversed_and_other_strides(run, name, tile):
    x = np.random.default_rng(0).integers(1, 100, (7, 600)).astype(DTYPES[name])
    for step in (0, -1, 2, -2):
        view = np.lib.stride_tricks.as_strided(
            x[:, 300:], (7, 150), (x.strides[0], step * x.itemsize)
        )
        out = np.zeros(view.shape, x.dtype)
        run(KERNELS.apply, KERNELS.convert, tile, (out,), (view,))
        np.testing.assert_array_equal(out, view)


def test_a_vector_of_many_registers_is_computed_piece_by_piece(run):
    module = mt.module("def cubic(dtype, x): return ((x - 3.0) * x + x.max()) * x - (x * x).sum()")
    x, out = np.arange(1000, dtype=np.float64) % 17, np.zeros(1000)
    run(KERNELS.apply, module.cubic, (1024,), (out,), (x,))
    np.testing.assert_array_equal(out, ((x - 3) * x + x.max()) * x - (x * x).sum())


STREAM = mt.module("""
    @mt.kernel
    def stream_kernel(x, y):
        source, destination = (mt.local_tile(t, (64,), (mt.block_idx.x,)) for t in (x, y))
        mt.prefetch(mt.local_tile(x, (64,), (mt.block_idx.x + 4,)))
        destination.store(source.load(fill=0.0), streaming=True)

    VECTOR = mt.Tensor[mt.f32, (mt.dim("N"),)]

    @mt.jit
    def stream(x: VECTOR, y: VECTOR):
        stream_kernel(x, y).launch(grid=mt.ceil_div(x.shape[0], 64))
""")


def test_streaming_stores_take_any_alignment(run):
    x = np.arange(1, 1001, dtype=np.float32)
    for shift in range(16):
        y = np.zeros(1016, np.float32)
        run(STREAM.stream, x, y[shift : shift + 1000])
        np.testing.assert_array_equal(y, np.pad(x, (shift, 16 - shift)))


def test_streaming_stores_are_fenced():
    vector = mt.spec("f32[?]")
    text = STREAM.stream.compile(vector, vector, target="cpu:avx512").emit("asm")
    assert [text.count(word) for word in ("vmovnt", "sfence", "prefetcht0")] == [4, 1, 4]


def test_a_failed_vector_check_names_its_first_lane_and_its_block(run):
    module = mt.module("""
        @mt.kernel
        def gather_kernel(table, indices, out):
            row = mt.block_idx.y
            out[row, :40].store(table[indices[row, :40].load()].load())

        @mt.jit
        def gather(table, indices, out):
            gather_kernel(table, indices, out).launch(grid=(1, indices.shape[0]))
    """)
    table, out = np.arange(50, dtype=np.float32), np.zeros((3, 40), np.float32)
    indices = np.random.default_rng(0).integers(0, 50, (3, 40), dtype=np.int32)
    run(module.gather, table, indices, out)
    np.testing.assert_array_equal(out, table[indices])
    for lane in (39, 33, 17, 0):
        indices[2, lane] = -100 - lane
        with pytest.raises(mt.KernelFault, match=rf"-{100 + lane}\b.*50.*block \(0, 2, 0\)"):
            run(module.gather, table, indices, out)


# ---- Control, and what a kernel takes from the host ----


def test_each_block_of_a_grid_runs_once(run):
    module = mt.module("""
        @mt.kernel
        def count_kernel(t):
            t[mt.block_idx.x, mt.block_idx.y, mt.block_idx.z] += 1

        @mt.jit
        def count(t):
            count_kernel(t).launch(grid=t.shape)
    """)
    for shape in [(1, 1, 1), (1, 5, 1), (1, 1, 65538), (3, 4, 5), (97, 101, 103)]:
        t = np.zeros(shape, np.int32)
        run(module.count, t)
        assert (t == 1).all()


def test_unrolled_loops_keep_their_remainders_and_jumps(run):
    module = mt.module("""
        @mt.kernel
        def total_kernel(x, out):
            total = mt.zeros((3,), mt.f32)
            for i in mt.range(x.shape[0], unroll=4):
                if x[i] == 0.0:
                    continue
                if x[i] < 0.0:
                    break
                total += x[i] * i
            out.store(total)

        @mt.jit
        def total(x, out: mt.Tensor[mt.f32, (3,)]):
            total_kernel(x, out).launch(grid=1)
    """)
    values, out = np.float32([1, 2, 0, 4, 0, 6, 7, 0, 9, -1, 11, 12, 13]), np.zeros(3, np.float32)
    for count in range(14):
        run(module.total, values[:count], out)
        assert (out == sum(i * x for i, x in enumerate(values[: min(count, 9)]))).all()


def test_a_while_loop_has_a_whole_and_a_ragged_version(run):
    module = mt.module("""
        @mt.kernel
        def halve_kernel(x):
            tile = mt.local_tile(x, (16,), (mt.block_idx.x,))
            while tile.load(fill=0.0).max() > 1.0:
                tile.store(tile.load(fill=0.0) * 0.5)

        @mt.jit
        def halve(x):
            halve_kernel(x).launch(grid=mt.ceil_div(x.shape[0], 16))
    """)
    frame = np.arange(24, dtype=np.float32)
    run(module.halve, frame[:20])
    np.testing.assert_array_equal(frame, np.arange(24) / np.repeat([16, 32, 1], [16, 4, 4]))


@pytest.mark.parametrize("tile", [1, 16])
@pytest.mark.parametrize("name", ["i32", "u32", "i64", "u64"])
def test_division_by_one_run_time_divisor_is_exact(run, name, tile):
    module = mt.module(f"""
        @mt.kernel
        def divide_kernel(x, out, divisor):
            cut = lambda t: mt.local_tile(t, ({tile},), (mt.block_idx.x,))
            cut(out).store(cut(x).load(fill=0) // divisor)

        @mt.jit
        def divide(x, out, divisor: mt.{name}):
            divide_kernel(x, out, divisor).launch(grid=mt.ceil_div(x.shape[0], {tile}))
    """)
    x = awkward_values(name)
    out, most = np.zeros_like(x), int(np.iinfo(x.dtype).max)
    for divisor in (1, 2, 3, 7, 641, 2**16 + 1, 2**31 - 1, most // 2 + 2, most):
        run(module.divide, x, out, divisor)
        assert out.tolist() == [value // divisor for value in x.tolist()]


def test_kernels_take_every_kind_of_host_value(run):
    module = mt.module("""
        @mt.kernel
        def record_kernel(floats, integers, narrow, lanes, wide, flag):
            floats[:5].store(lanes * narrow)
            integers[0] = wide // 4
            integers[1] = flag

        @mt.jit
        def record(floats, integers, x: float, n: int, choice: int):
            wide = -(2**63)
            if choice > 0:
                wide = 2**64 - 1
            lanes = (mt.arange(5) + n).to(mt.f32)
            narrow = (lanes.sum() * x).to(mt.f16)
            record_kernel(floats, integers, narrow, lanes, wide, x > 0.0).launch(grid=1)
    """)
    floats, integers = np.zeros(5, np.float32), np.zeros(2, np.int64)
    for x, choice, wide in [(0.5, 1, 2**64 - 1), (-0.25, 0, -(2**63))]:
        run(module.record, floats, integers, x, 3, choice)
        np.testing.assert_array_equal(floats, np.arange(3, 8) * 25 * x)
        assert integers.tolist() == [wide // 4, x > 0]


# ---- The shape of the code ----


def innermost_loops(assembly):
    """The instructions between each label and a jump back to it, where there is no other label."""
    pattern = r"^(\.LBB\w+):.*\n((?:(?!\.LBB).*\n)*?)\s+j\w+\s+\1$"
    return [match[2] for match in re.finditer(pattern, assembly, re.MULTILINE)]


@mt.kernel
def add_spaced_rows(x, out, step, turns):
    total = mt.zeros((4, 16), mt.f32)
    for turn in range(turns):
        total = total * 0.5 + x[turn::step, :][:4, :16].load(fill=1.0)
    out[:4, :16] = total


@mt.jit
def spaced_rows(x: mt.Tensor, step: int, turns: int):
    out = mt.empty((4, 16), mt.f32)
    add_spaced_rows(x, out, max(step, 1), turns).launch(grid=1)
    return out


@pytest.mark.parametrize(
    ("mask", "step"),
    [
        ("(3 * i[:4] + 2 >= mt.arange(16)) & (keep[:16].load() > 3)", -1),
        ("swapped((i == mt.arange(8)) & (keep[:8].load() > 3))", 1),
    ],
)
def test_lanes_that_a_mask_always_leaves_out_are_not_read(run, mask, step):
    source = f"""
def swapped(v):
    return mt.concatenate([v[:, 4:], v[:, :4]], axis=1)

def mask_of(keep):
    i = mt.arange(8)[:, None]
    return {mask}
"""
    launch = mt.module(f"""{source}
@mt.kernel
def kernel(x, y, keep):
    mask = mask_of(keep)
    rows, columns = mask.shape
    y[:rows, :columns] = x[:, ::{step}][:rows, :columns].load(mask=mask, fill=0)

@mt.jit
def launch(x, y, keep):
    kernel(x, y, keep).launch(grid=1)
""").launch
    keep, reference = np.full(16, 5, np.int16), {"mt": np}
    exec(source.replace(".load()", ""), reference)
    kept = reference["mask_of"](keep)
    x, y = np.ones(kept.shape, np.int64), np.zeros(kept.shape, np.int64)
    run(launch, x, y, keep)
    np.testing.assert_array_equal(y, kept)


def test_a_whole_tile_with_a_run_time_step_has_no_masks():
    x = np.arange(20 * 16, dtype=np.float32).reshape(20, 16)
    padded = np.concatenate([x, np.ones_like(x)])
    for step in (1, 5, 6, 7):
        expected = sum(padded[turn::step][:4] * 0.5 ** (2 - turn) for turn in range(3))
        np.testing.assert_array_equal(spaced_rows(x, step, 3), expected)
    text = spaced_rows.compile(x, 2, 3, target="cpu:avx512").emit("llvm")
    assert len(re.findall(r"= load <16 x float>", text)) >= 4


def test_matmul_keeps_its_accumulators_in_registers_on_both_paths(program):
    matrix = mt.spec("f32[?,?]")
    compiled = program("matmul").matmul.compile(matrix, matrix, target="cpu:avx512")
    whole, ragged = sorted(
        (loop for loop in innermost_loops(compiled.emit("asm")) if "vfmadd" in loop), key=len
    )
    assert "{%k" not in whole
    for loop in (whole, ragged):
        assert loop.count("vfmadd") == 24
        assert not re.search(r"%rsp.*%zmm|%zmm.*%rsp", loop)


def test_a_ragged_edge_does_not_copy_the_arithmetic(program):
    compiled = program("softmax").softmax.compile(mt.spec("f32[?,?]"), target="cpu:avx512")
    assert compiled.emit("asm").count("vscalefps") == 4


def test_a_transpose_in_registers_is_a_network_of_shuffles(run):
    module = mt.module("""
        SQUARE = mt.Tensor[mt.f32, (16, 16), (16, 1)]

        @mt.kernel
        def turn_kernel(x, y):
            y.store(x.load().T)

        @mt.jit
        def turn(x: SQUARE, y: SQUARE):
            turn_kernel(x, y).launch(grid=1)
    """)
    x, y = np.arange(256, dtype=np.float32).reshape(16, 16), np.zeros((16, 16), np.float32)
    run(module.turn, x, y)
    np.testing.assert_array_equal(y, x.T)
    assert module.turn.compile(x, y, target="cpu:avx512").emit("lowered").count("= shuffle") == 64


@pytest.mark.parametrize("target", ALL_TARGETS)
def test_the_reference_programs_compile_for_every_target(program, target):
    matrix = mt.spec("f32[?,?]")
    for name, count in [("softmax", 1), ("matmul", 2)]:
        compiled = getattr(program(name), name).compile(*[matrix] * count, target=target)
        assert undefined_symbols(compiled.emit("binary")) == []


# ---- Loading ----


def executable_bytes():
    lines = Path("/proc/self/maps").read_text(encoding="utf-8").splitlines()
    ranges = (fields[0].split("-") for fields in map(str.split, lines) if "x" in fields[1])
    return sum(int(end, 16) - int(start, 16) for start, end in ranges)


def compile_and_fill(value):
    module = mt.module(f"""
        @mt.kernel
        def fill_kernel(x):
            x[0] = {value}

        @mt.jit
        def fill(x):
            fill_kernel(x).launch(grid=1)
    """)
    x = np.zeros(1, np.int32)
    module.fill(x)
    return x[0]


def test_code_is_unmapped_with_its_function():
    compile_and_fill(0)
    gc.collect()
    before = executable_bytes()
    assert [compile_and_fill(value) for value in range(10)] == list(range(10))
    gc.collect()
    assert executable_bytes() <= before


# ---- Refusals ----


def test_a_target_that_the_machine_lacks_is_refused_by_name():
    target = "cpu:neon" if IS_X86 else "cpu:avx2"
    x = np.ones(4, np.float32)
    compiled = STREAM.stream.compile(x, x.copy(), target=target)
    with pytest.raises(mt.LaunchError, match=f"cannot run code for the target '{target}'"):
        compiled(x, x.copy())


def test_an_unknown_target_lists_the_known_ones():
    with pytest.raises(mt.CompileError, match=r"(?s)named 'cpu:sse'.*cpu:avx2, cpu:neon"):
        STREAM.stream.compile(mt.spec("f32[?]"), mt.spec("f32[?]"), target="cpu:sse")


LARGE = mt.module("""
    ROWS = mt.Tensor[mt.dtype_var("T"), (mt.dim("M"), 1024)]

    @mt.kernel
    def large_kernel(x, vectors, steps):
        values = [x[i, :1024].load() for i in mt.range_constexpr(vectors)]
        for _ in mt.range_constexpr(steps):
            values = [value * value for value in values]
        for i, value in enumerate(values):
            x[vectors - 1 - i, :1024].store(value)

    @mt.jit
    def large(x: ROWS, vectors: mt.Constexpr, steps: mt.Constexpr):
        large_kernel(x, vectors, steps).launch(grid=1)

    @mt.kernel
    def unrolled_kernel(x, factor):
        for _ in mt.range(x.shape[0], unroll=64):
            x[0, :1024].store(x[0, :1024].load() * factor)

    @mt.jit
    def several(x: ROWS, factors: mt.Constexpr):
        for factor in factors:
            unrolled_kernel(x, factor).launch(grid=1)
""")


def test_too_much_code_is_refused():
    with pytest.raises(mt.CompileError, match=r"more than \d+ machine operations"):
        LARGE.large.compile(mt.spec("f32[?,?]"), 1, 500, target="cpu:neon")


def test_equal_kernels_count_once_against_the_limit():
    def lowered(factors):
        x = mt.spec("f32[?,?]")
        return LARGE.several.compile(x, factors, target="cpu:avx512").emit("lowered")

    assert "unrolled_kernel" in lowered((2.0,) * 8)
    with pytest.raises(mt.CompileError, match="more than 100000 machine operations"):
        lowered(tuple(range(2, 10)))


def test_too_large_a_stack_frame_is_refused():
    with pytest.raises(mt.CompileError, match="'large_kernel' needs more than 256 KB of stack"):
        LARGE.large.compile(mt.spec("f64[?,?]"), 34, 0, target="cpu:avx512")


@pytest.mark.parametrize("dtype", [np.int8, np.int16, np.int32])
@pytest.mark.parametrize("lanes", [2, 8, 16])
def test_a_narrowing_store_of_one_lane_leaves_its_neighbours(dtype, lanes):
    module = mt.module(f"""
        @mt.kernel
        def kernel(x, out):
            is_first = mt.arange({lanes}).to(mt.f32) == 0
            out[0:{lanes}].store(mt.wrap(x[0:{lanes}].load(), out.dtype), mask=is_first)

        @mt.jit
        def run(x: mt.Tensor[mt.i64, (16,)], out: mt.Tensor[None, (16,)]):
            kernel(x, out).launch(grid=1)
    """)
    out = np.zeros(16, dtype)
    module.run(np.full(16, -3), out)
    assert out.tolist() == [-3] + [0] * 15


LAYERS = mt.module("""
@mt.kernel
def look_up(table, ids, y, factor):
    y[0] = table[ids[0]] * factor

@mt.jit
def layers(tables, ids, y, factors: mt.Constexpr):
    for i in mt.range_constexpr(len(tables)):
        look_up(tables[i], ids[i], y[i], factors[i]).launch(grid=1)
""").layers


@pytest.mark.parametrize(
    ("factors", "kinds"), [((2.0,) * 6, 1), ((2.0, 3.0) * 3, 2), ((0.0, -0.0) * 3, 2)]
)
def test_launches_of_equal_kernels_share_their_code(factors, kinds):
    tables = [np.arange(3 + i, dtype=np.float32) + i for i in range(6)]
    ids, y = list(np.full((6, 2), 2)), list(np.zeros((6, 2), np.float32))
    compiled = LAYERS.compile(tables, ids, y, factors)
    compiled(tables, ids, y, factors)
    assert (
        np.array(y)[:, 0].tobytes()
        == np.float32([(2 + i) * factors[i] for i in range(6)]).tobytes()
    )
    variants = 2
    assert len(re.findall("^define ", compiled.emit("llvm"), re.MULTILINE)) == kinds * variants
    ids[4][0] = 7
    with pytest.raises(mt.KernelFault, match=r"index 7 .* \(size 7\)"):
        compiled(tables, ids, y, factors)


@pytest.mark.parametrize("target", ALL_TARGETS)
def test_code_does_not_depend_on_what_was_compiled_before(target):
    def emit(operation, dtype, stage="binary"):
        fresh = mt.fuse(operation.__wrapped__)
        return fresh.compile(mt.spec(f"{dtype}[?,?]"), target=target).emit(stage)

    emit(ops.gelu, "f32", "asm")  # LLVM's passes are built anew after a listing
    first = emit(ops.softmax, "f32")
    emit(ops.gelu, "bf16")
    assert emit(ops.softmax, "f32") == first


NEIGHBOURS = mt.module("""
    N = mt.dim("N")

    @mt.kernel
    def kernel(x, y, total):
        a, b = (mt.local_tile(each, 64, mt.block_idx.x) for each in (x, y))
        first = a.load(fill=0.0)
        b.store(first + 1)
        a.store(b.load(fill=0.0) * first)
        total[mt.block_idx.x] = first.sum()

    @mt.jit
    def launch(x: mt.Tensor[mt.f32, (N,)], y: mt.Tensor[mt.f32, (N,)], total):
        kernel(x, y, total).launch(grid=mt.ceil_div(N, 64))
""").launch


def test_neighbouring_accesses_share_a_branch_and_its_masks(run):
    start = np.arange(150, dtype=np.float32)
    x, y, total = start.copy(), np.zeros_like(start), np.zeros(3, np.float32)
    run(NEIGHBOURS, x, y, total)
    assert (x.tolist(), y.tolist()) == ((start * (start + 1)).tolist(), (start + 1).tolist())
    assert total.tolist() == [start[i : i + 64].sum() for i in (0, 64, 128)]
    lowered = NEIGHBOURS.compile(x, y, total, target="cpu:avx512").emit("lowered")
    assert lowered.count("_masked") == 4 * len(re.findall(r": i1x16 = ", lowered)) > 0


@pytest.mark.parametrize("name", ["f32", "bf16", "i8"])
def test_the_rows_that_a_tall_tile_lacks_read_their_fill_and_write_nothing(run, name):
    module = mt.module("""
        @mt.kernel
        def kernel(x, filled, cut):
            tile = mt.local_tile(x, (16, 16), (0, 0)).load(fill=7)
            mt.local_tile(cut, (16, 16), (0, 0)).store(tile)
            filled[:16, :16].store(mt.local_tile(cut, (16, 16), (0, 0)).load(fill=9))

        @mt.jit
        def launch(x, filled, cut):
            kernel(x, filled, cut).launch(grid=1)
    """)
    x = np.arange(55).reshape(5, 11).astype(DTYPES[name])
    filled, around = np.zeros((16, 16), x.dtype), np.ones((16, 16), x.dtype)
    run(module.launch, x, filled, around[:9, :13])
    inside = np.pad(x, ((0, 4), (0, 2)), constant_values=7)
    assert filled.tolist() == np.pad(inside, ((0, 7), (0, 3)), constant_values=9).tolist()
    assert around.tolist() == np.pad(inside, ((0, 7), (0, 3)), constant_values=1).tolist()
