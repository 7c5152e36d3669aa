"""How a CPU moves the memory of kernels that were written for a GPU."""

from pathlib import Path

import muntin as mt
import numpy as np
import pytest

TRANSPOSE = (Path(__file__).resolve().parents[2] / "examples" / "transpose.py").read_text()

COLUMNS = """
@mt.kernel
def k(x, out):
    t = mt.thread_rank
    tile = mt.shared(mt.make_layout(({rows}, {columns}), stride=({stride}, 1)), x.dtype)
    for j in range({columns}):
        tile[t, j] = x[t, j]
    mt.barrier()
    for j in range({first}, {last}):
        {statement}

@mt.jit
def f(x, out):
    k(x, out).launch(grid=1, block={rows})
"""


def columns_kernel(statement, rows=64, columns=32, stride=33, first=0, last=32):
    return mt.module(COLUMNS.format(**locals())).f


def lowered(function, *arguments, target="cpu:avx512"):
    return function.compile(*arguments, target=target).emit("lowered")


@pytest.mark.parametrize("dtype", [np.float32, np.int8, np.float16, np.uint64])
@pytest.mark.parametrize(
    ("rows", "columns", "stride", "first", "last"),
    [(64, 32, 33, 0, 32), (96, 24, 24, 4, 24), (72, 12, 17, 0, 12), (70, 9, 9, 1, 8)],
)
def test_columns_of_shared_memory(dtype, rows, columns, stride, first, last):
    x = np.random.default_rng(0).integers(1, 100, (rows, columns)).astype(dtype)
    out, expected = np.zeros((columns, rows), dtype), np.zeros((columns, rows), dtype)
    expected[first:last] = x.T[first:last]
    expected[:, ::3] = 0
    statement = "out[j, t] = tile[t, j] if t % 3 else 0"
    columns_kernel(statement, rows, columns, stride, first, last)(x, out)
    np.testing.assert_array_equal(out, expected)


def test_a_loop_that_writes_the_columns_sees_its_own_writes():
    x, out = np.ones((64, 32), np.float32), np.zeros((32, 64), np.float32)
    columns_kernel("tile[t, j] += tile[t, j - 1]; out[j, t] = tile[t, j]", first=1)(x, out)
    np.testing.assert_array_equal(out[1:], np.cumsum(x, axis=1).T[1:])


@pytest.mark.parametrize("target", ["cpu:avx512", "cpu:avx2", "cpu:neon"])
def test_a_transpose_gathers_nothing(target):
    transpose = mt.module(TRANSPOSE).transpose
    assert "gather" not in lowered(transpose, mt.spec("f32[?,?]"), target=target)


STAGED = """
M, N = mt.dim("M", multiple_of={unit}), mt.dim("N", multiple_of={unit})
T = mt.dtype_var("T")

@mt.kernel
def k(x, y, bias):
    i, j = mt.block_idx.x, mt.block_idx.y

    def mine(t):
        threads = mt.make_layout({threads}, stride=({threads}[1], 1))
        return mt.local_partition(t, threads, mt.thread_rank)

    shape = {shape}
    tile = mt.shared({layout}, x.dtype)
    v = mine(mt.local_tile(x, shape, (i, j))).load(fill=0)
    mine(tile).store({before})
    mt.barrier()
    w = mine(tile.T).load()
    b = mine(mt.local_tile(bias, shape[::-1], (j, i))).load(fill=0)
    mine(mt.local_tile(y, shape[::-1], (j, i))).store({after})

@mt.jit({options})
def f(x: mt.Tensor[T, (M, N)], y: mt.Tensor[T, (N, M)], bias: mt.Tensor[T, (N, M)]):
    grid = mt.ceil_div(x.shape[0], {shape}[0]), mt.ceil_div(x.shape[1], {shape}[1])
    k(x, y, bias).launch(grid=grid, block={threads}[0] * {threads}[1])
"""
PADDED = "mt.make_layout(shape, stride=(shape[1] + 1, 1))"
SWIZZLED = (
    "mt.make_composed_layout(mt.make_swizzle(3, 0, 5), 0,"
    " mt.make_layout(shape, stride=(shape[1], 1)))"
)


def staged_kernel(
    shape=(32, 32), threads=(8, 32), layout=PADDED, before="v", after="w", options="", unit=1
):
    return mt.module(STAGED.format(**locals())).f


@pytest.mark.parametrize(
    ("dtype", "form", "is_in_registers"),
    [
        (np.float32, {}, True),
        (np.float16, {"shape": (64, 32), "threads": (4, 16), "layout": SWIZZLED}, True),
        (np.uint8, {"shape": (16, 48), "threads": (16, 4)}, True),
        (np.int64, {"shape": (24, 24), "threads": (3, 12), "before": "v // 2 + 1"}, True),
        (np.float32, {"before": "v - 1", "after": "w * b + 3"}, True),
        (np.float32, {"shape": (16, 16), "threads": (16, 16), "after": "w + b"}, True),
        (np.float32, {"after": "w - mt.abs(x.shape[0] * mt.ones_like(w))"}, True),
        (np.float32, {"shape": (6, 6), "threads": (3, 6)}, False),
    ],
)
def test_a_tile_that_shared_memory_only_turns(dtype, form, is_in_registers):
    f, generator = staged_kernel(**form), np.random.default_rng(0)
    for shape in [(131, 77), (3, 200)]:
        v = generator.integers(0, 40, shape).astype(dtype)
        b, y = generator.integers(0, 40, (2, *shape[::-1])).astype(dtype)
        f(v, y, b)
        w = eval(form.get("before", "v"), {"v": v}).T
        np.testing.assert_array_equal(
            y, eval(form.get("after", "w"), {"w": w, "b": b, "x": v, "mt": np})
        )
    # A ragged tile has scratch memory of its own, for its missing rows.
    whole = [np.zeros((192, 192), dtype) for _ in range(3)]
    kernels = lowered(staged_kernel(**form, unit=192), *whole).split("launch")[1:]
    assert any("scratch" not in kernel for kernel in kernels) == is_in_registers


def with_pitch(values, pitch):
    """A copy whose rows are that many bytes apart, and all the memory around it."""
    memory = np.full((values.shape[0], abs(pitch) // values.itemsize), 99, values.dtype)
    view = memory[:: np.sign(pitch), : values.shape[1]]
    view[:] = values
    return view, memory


@pytest.mark.parametrize(
    ("dtype", "form"),
    [
        (np.float32, {"before": "v - 1", "after": "w * b + 3"}),
        (np.float16, {"shape": (64, 32), "threads": (4, 16), "layout": SWIZZLED}),
        (np.uint8, {"shape": (16, 48), "threads": (16, 4)}),
        (np.int32, {"shape": (24, 12), "threads": (3, 12), "before": "v // 2 - 9"}),
    ],
)
def test_tiles_whose_rows_crowd_the_cache(dtype, form):
    f, generator = staged_kernel(**form), np.random.default_rng(0)
    one_crowded = [(2400, 4100), (4092, 2400), (-4100, 3000), (2400, 6148)]
    for pitches in [*one_crowded, (4100, -4092), (-3072, 4096)]:
        for shape in [(531, 290), (290, 531), (3, 200), (256, 1)]:
            v = generator.integers(0, 40, shape).astype(dtype)
            b = generator.integers(0, 40, shape[::-1]).astype(dtype)
            y, memory = with_pitch(b, pitches[1])
            f(with_pitch(v, pitches[0])[0], y, b)
            w = eval(form.get("before", "v"), {"v": v}).T
            expected = eval(form.get("after", "w"), {"w": w, "b": b})
            np.testing.assert_array_equal(memory, with_pitch(expected, pitches[1])[1])


BATCHED = TRANSPOSE.replace(
    "    i, j = mt.block_idx.x, mt.block_idx.y\n",
    "    j, i = mt.block_idx.x, mt.block_idx.z\n"
    "    x, y = x[mt.block_idx.y, :, :], y[mt.block_idx.y, :, :]\n",
) + (
    """
@mt.jit
def each(x: mt.Tensor[T, (3, ROWS, COLUMNS)]):
    y = mt.empty((3, COLUMNS, ROWS), T)
    grid = (mt.ceil_div(COLUMNS, TILE), 3, mt.ceil_div(ROWS, TILE))
    transpose_kernel(x, y).launch(grid=grid, block=256)
    return y
"""
)


def test_strips_follow_whichever_axes_of_the_grid_the_tiles_lie_along():
    each = mt.module(BATCHED).each
    for shape in [(3, 1025, 300), (3, 300, 1025), (3, 513, 256), (3, 1025, 0)]:
        x = np.arange(np.prod(shape), dtype=np.float32).reshape(shape)
        np.testing.assert_array_equal(each(x), x.transpose(0, 2, 1))
    assert lowered(each, mt.spec("f32[3,?,?]")).count("launch") == 4


def test_strips_in_a_loop_of_the_host_with_strides_that_are_constants():
    source = """
@mt.jit
def there_and_back(x: mt.Tensor[T, (1025, 70), (70, 1)], y: mt.Tensor[T, (70, 1025)], turns: int):
    for _ in range(turns):
        transpose_kernel(x, y).launch(grid=(33, 3), block=256)
        transpose_kernel(y[::-1, :], x).launch(grid=(3, 33), block=256)
"""
    x = np.arange(1025 * 70, dtype=np.float32).reshape(1025, 70)
    before, y = x.copy(), np.zeros((70, 1025), np.float32)
    mt.module(TRANSPOSE + source).there_and_back(x, y, 3)
    np.testing.assert_array_equal(y, before.T)
    np.testing.assert_array_equal(x, before[:, ::-1])


def test_a_tile_is_turned_in_place():
    x = np.arange(32 * 32, dtype=np.float32).reshape(32, 32)
    expected = x.T.copy()
    staged_kernel(options='in_place={"y": "x"}')(x, x, expected)
    np.testing.assert_array_equal(x, expected)


ONE_TILE = (
    TRANSPOSE
    + """
@mt.jit
def first_of_each(x, y):
    transpose_kernel(x[0, :, :], y[0, :, :]).launch(grid=1, block=256)

@mt.jit
def from_between(x, y):
    layout = mt.make_layout((32, 32), stride=(x.stride[0], 1))
    transpose_kernel(mt.make_tensor(x[0, 16:].iterator, layout), y).launch(grid=1, block=256)
"""
)


def test_a_tile_is_turned_onto_itself_where_the_launcher_cannot_tell():
    tile = np.arange(32 * 32, dtype=np.float32).reshape(32, 32)
    expected = tile.T.copy()
    # Only their first tiles meet, and the launcher's search gives up before it comes to those.
    x, y = (
        np.lib.stride_tricks.as_strided(tile, (20_000, 32, 32), (step, *tile.strides))
        for step in (2**28 + 8192, 2**28)
    )
    mt.module(ONE_TILE).first_of_each(x, y)
    np.testing.assert_array_equal(tile, expected)


def test_a_tile_is_turned_onto_itself_between_the_rows_of_its_argument():
    memory = np.arange(40 * 64, dtype=np.float32).reshape(40, 64)
    expected = memory[:32, 16:48].T.copy()
    mt.module(ONE_TILE).from_between(memory[:, :17], memory[:32, 17:49])
    np.testing.assert_array_equal(memory[:32, 17:49], expected)


def test_what_a_thread_computes_from_several_elements_stays_its_own():
    x = np.arange(32 * 32, dtype=np.float32).reshape(32, 32)
    y = np.zeros_like(x)
    staged_kernel(before="v + v.sum()", after="w + mt.thread_rank")(x, y, x)
    put = x + np.tile(x.reshape(4, 8, 32).sum(axis=0), (4, 1))
    np.testing.assert_array_equal(y, put.T + np.tile(np.arange(256).reshape(8, 32), (4, 1)))
    staged_kernel(before="v + mt.thread_rank", after="w - mt.thread_rank % 7")(x, y, x)
    thread = np.tile(np.arange(256).reshape(8, 32), (4, 1))
    np.testing.assert_array_equal(y, (x + thread).T - thread % 7)


@pytest.mark.parametrize("shape", [(2048, 2048), (2048, 2047), (2047, 2048)])
def test_results_that_pass_the_caches_by(shape):
    transpose = mt.module(TRANSPOSE).transpose
    x = np.arange(shape[0] * shape[1], dtype=np.float32).reshape(shape)
    np.testing.assert_array_equal(transpose(x), x.T)
    assert "streaming" in lowered(transpose, x)


def test_a_fault_names_its_block_when_the_size_decides_the_walk():
    source = TRANSPOSE.replace("mt.barrier()", "mt.barrier()\n    assert (i != 2) | (j != 3)")
    for shape in [(100, 200), (2000, 1900)]:
        with pytest.raises(mt.KernelFault, match=r"block \(2, 3, 0\)"):
            mt.module(source).transpose(np.zeros(shape, np.float32))


def test_a_fault_names_its_block_when_y_is_walked_first():
    source = """
@mt.kernel
def k(x, out):
    i, j, t = mt.block_idx.x, mt.block_idx.y, mt.thread_rank
    value = x[i * 4 + t // 16, j * 16 + t % 16]
    assert value == 0
    out[i, j, t] = value

@mt.jit
def f(x, out):
    k(x, out).launch(grid=(3, 5), block=64)
"""
    x = np.zeros((12, 80), np.float32)
    x[9, 50] = 1
    with pytest.raises(mt.KernelFault, match=r"block \(2, 3, 0\), thread \(18, 0, 0\)"):
        mt.module(source).f(x, np.zeros((3, 5, 64), np.float32))
