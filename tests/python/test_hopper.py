"""Hopper's instructions, against NumPy and against what C++ CuTe prints.

tests/errors/hopper.txt has what is refused, and what the simulator finds.
"""

import re
import shutil
from pathlib import Path

import ml_dtypes
import muntin as mt
import numpy as np
import pytest
from hopper_support import SEEDS, assemble, needs, runner, simulate, with_aligned_rows

E4M3, E5M2, BF16 = ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2, ml_dtypes.bfloat16
CUTE = Path(__file__).resolve().parents[1] / "data" / "cute_hopper.tsv"
WIDTHS = (16, 32, 64, 128)  # of a swizzle, in bytes

pytestmark = pytest.mark.filterwarnings("ignore::muntin.PerformanceWarning")


@pytest.fixture
def run(pytestconfig, tmp_path):
    """ptxas must also take the first function that a test runs, with no remark."""
    call = runner(pytestconfig)

    def run(function, *arguments):
        if call is simulate and shutil.which("ptxas") and not any(tmp_path.iterdir()):
            assemble(function.compile(*arguments, target="sm_90a").emit("asm"), tmp_path)
        return call(function, *arguments)

    return run


@mt.kernel
def each_thread(body: mt.Constexpr, arguments):
    body(*arguments)


@mt.jit
def launch(body: mt.Constexpr, shape: mt.Constexpr, *arguments):
    """The shape is the block's, then the grid's and the cluster's."""
    block, grid, cluster = (*shape, 1, 1)[:3]
    each_thread(body, arguments).launch(grid=grid, block=block, cluster=cluster)


def whole_numbers(shape, dtype, seed=0):
    """Small enough for every dtype to hold them, and for f32 to hold sums of their products."""
    return np.random.default_rng(seed).integers(-4, 5, shape).astype(dtype)


def window(array, corner, shape):
    """With zeros past the edges."""
    found = np.zeros(shape, array.dtype)
    for place in np.ndindex(shape):
        index = tuple(map(int.__add__, corner, place))
        if all(0 <= i < extent for i, extent in zip(index, array.shape, strict=True)):
            found[place] = array[index]
    return found


def fetch(tile, tensor, corner):
    """By the whole block."""
    landed = mt.nvidia.mbarriers(1)
    mt.barrier()
    if mt.thread_rank == 0:
        landed.arrive_and_expect(tile.size * tile.dtype.itemsize)
        mt.nvidia.tma_load(tile, tensor, corner, landed)
    landed.wait(0)


# ---- TMA ----


def loader(contiguous, shape):
    def load(x, corner, out):
        tile = mt.nvidia.shared_tiles(shape, x.dtype, 2, contiguous=contiguous)[..., 1]
        fetch(tile, x, corner)
        for i in range(shape[0]):
            for j in range(shape[1]):
                out[i, j] = tile[i, j]

    return load


@pytest.mark.portable
@pytest.mark.parametrize("contiguous", [0, 1])
@pytest.mark.parametrize(
    ("dtype", "width"), [(np.int8, 16), (np.float16, 96), (np.float32, 64), (np.int64, 256)]
)
def test_a_load_lands_where_the_tiles_layout_says(run, contiguous, dtype, width):
    chunk = 16 // np.dtype(dtype).itemsize
    shape = (16, width // 16 * chunk)[:: 1 if contiguous else -1]
    x = with_aligned_rows(np.arange(29 * 37).reshape(29, 37).astype(dtype), contiguous)
    out, load = np.empty(shape, dtype), loader(contiguous, shape)
    for across, along in ((0, 0), (19, 32), (-5, -chunk), (2**40, 0), (3, -(2**35))):
        corner = (across, along)[:: 1 if contiguous else -1]
        run(launch, load, (1,), x, corner, out)
        np.testing.assert_array_equal(out, window(x, corner, shape), f"at {corner}")


def plain_loader(layout):
    def load(x, corner, out):
        tile = mt.shared(layout, x.dtype, align=128)
        fetch(tile, x, corner)
        mt.copy(tile, out)

    return load


@pytest.mark.portable
@pytest.mark.parametrize(
    ("shape", "layout", "corner"),
    [
        ((700,), "(640):(1)", (128,)),  # more than one box can have
        ((300, 8), "(288,8):(8,1)", (20, 0)),
        ((3, 2, 5, 6, 12), "(4,3,8):(8,32,1)", (2, 1, 2, 4, 8)),
        ((0, 8), "(8,8):(8,1)", (0, 0)),
        ((4, 0), "(8,8):(8,1)", (0, 0)),
    ],
)
def test_loads_of_each_rank_and_size(run, shape, layout, corner):
    x = np.arange(1, 1 + np.prod(shape), dtype=np.float32).reshape(shape)
    tile = tuple(mt.layout(layout).shape)
    out = np.ones(tile, np.float32)
    run(launch, plain_loader(mt.layout(layout)), (1,), x, corner, out)
    expected = window(x, corner, (1,) * (x.ndim - len(tile)) + tile)
    np.testing.assert_array_equal(out, expected.reshape(tile))


@mt.jit
def load_from_views(x: mt.Tensor, out: mt.Tensor, first: int):
    view = x[first:, 4:12]
    each_thread(plain_loader(mt.layout("(8,16):(16,1)")), (view, (0, 0), out)).launch(grid=1)


@pytest.mark.portable
def test_a_load_keeps_to_a_views_edges_and_takes_a_broadcast(run):
    x, out = np.arange(160, dtype=np.float32).reshape(10, 16), np.ones((8, 16), np.float32)
    for each in (x, np.broadcast_to(x[3], x.shape)):
        run(load_from_views, each, out, 5)
        np.testing.assert_array_equal(out, window(each[5:, 4:12], (0, 0), (8, 16)))


def storer(width):
    def store(x, out, corner):
        tile = mt.nvidia.shared_tiles((8, width // x.dtype.itemsize), x.dtype)
        mt.copy(x, tile)
        mt.nvidia.fence_proxy_async()
        mt.nvidia.tma_store(tile, out, corner)
        mt.nvidia.tma_store_commit()
        mt.nvidia.tma_store_wait(0)
        out[0, 0] = -out[corner] if corner[0] < out.shape[0] else 0

    return store


@pytest.mark.portable
@pytest.mark.parametrize("width", WIDTHS)
def test_a_store_skips_what_is_past_the_edge(run, width):
    x, store = np.arange(1, 1 + 2 * width, dtype=np.int32).reshape(8, -1), storer(width)
    for row, column in ((1, 0), (9, 8), (2**33, 4)):
        room, expected = np.zeros((2, 20, 48), np.int32)
        run(launch, store, (1,), x, room[:12, :20], (row, column))
        if row < 12:
            part = x[: 12 - row, : 20 - column]
            expected[row : row + part.shape[0], column : column + part.shape[1]] = part
            expected[0, 0] = -1
        np.testing.assert_array_equal(room, expected)


# ---- Clusters and barriers ----


def gather_by_multicast(x, out):
    """Each block loads one row, for the blocks whose rank is not less than its own."""
    rank, size = mt.nvidia.cluster_rank(), mt.nvidia.cluster_size()
    rows = mt.shared(mt.make_layout((size, 32), stride=(32, 1)), x.dtype, align=128)
    landed = mt.nvidia.mbarriers(1)
    mt.nvidia.cluster_sync()
    if mt.nvidia.elect_one():
        landed.arrive_and_expect(128 * (rank + 1))
        corner = (mt.block_idx.x, mt.block_idx.y, 0)
        mt.nvidia.tma_load(rows[rank, :], x, corner, landed, multicast=2**size - (1 << rank))
    landed.wait(0)
    total = sum(rows[i, mt.lane_idx] if i <= rank else 0 for i in mt.range_constexpr(size))
    out[mt.block_idx.x, mt.block_idx.y, mt.lane_idx] = total


@pytest.mark.portable
@pytest.mark.parametrize("cluster", [(1, 1), (4, 1), (2, 4)])
def test_multicast_reaches_the_blocks_of_its_mask(run, cluster, monkeypatch):
    x = np.random.default_rng(0).integers(0, 1000, (4, 4, 32), np.int32)
    across, down = cluster
    by_cluster = x.reshape(4 // across, across, 4 // down, down, 32).transpose(0, 2, 3, 1, 4)
    sums = by_cluster.reshape(-1, across * down, 32).cumsum(axis=1).reshape(by_cluster.shape)
    for seed in SEEDS:
        monkeypatch.setenv("MUNTIN_SIM_SEED", seed)
        out = np.zeros_like(x)
        run(launch, gather_by_multicast, (32, (4, 4), cluster), x, out)
        np.testing.assert_array_equal(out, sums.transpose(0, 3, 1, 2, 4).reshape(x.shape))


def hand_over(x, out):
    """The second warp goes on without waiting, and the first meets it by the barrier's number."""
    staging = mt.shared((32,), x.dtype)
    if mt.warp_idx == 1:
        staging[31 - mt.lane_idx] = x[mt.lane_idx]
        mt.nvidia.NamedBarrier(3, 64).arrive()
    else:
        mt.barrier(3, 64) if mt.block_dim.x > 64 else mt.nvidia.NamedBarrier(3, 64).sync()
        out[mt.lane_idx] = staging[mt.lane_idx]


def hand_over_among_three(x, out):
    if mt.warp_idx < 2:
        hand_over(x, out)


@pytest.mark.portable
@pytest.mark.parametrize("threads", [64, 96])
def test_an_arrival_meets_a_wait_at_a_named_barrier(run, threads):
    x, out = np.arange(32, dtype=np.int32), np.zeros(32, np.int32)
    run(launch, hand_over_among_three, (threads,), x, out)
    np.testing.assert_array_equal(out, x[::-1])


def add_rows(x, out):
    """Through a pipeline whose stages are not a power of two, with plain loads for its readers."""
    rows = mt.shared(mt.make_layout((32, 3)), x.dtype, align=128)
    pipeline = mt.nvidia.make_pipeline(3, consumer_warps=2)
    mt.barrier()
    if mt.warp_idx < 2:
        total = 0
        for turn in range(x.shape[0]):
            pipeline.wait(turn)
            total += (turn + 1) * rows[mt.lane_idx, pipeline.stage(turn)]
            pipeline.release(turn)
        out[mt.warp_idx, mt.lane_idx] = total
    elif mt.nvidia.elect_one():
        for turn in range(x.shape[0]):
            pipeline.acquire(turn)
            full = pipeline.expect(turn, 128)
            mt.nvidia.tma_load(rows[:, pipeline.stage(turn)], x, (turn, 0), full)


@pytest.mark.portable
@pytest.mark.parametrize("turns", [0, 2, 20])
def test_a_pipeline_hands_on_each_stage_in_turn(run, turns, monkeypatch):
    x = whole_numbers((turns, 32), np.int32)
    for seed in SEEDS:
        monkeypatch.setenv("MUNTIN_SIM_SEED", seed)
        out = np.ones((2, 32), np.int64)
        run(launch, add_rows, (96,), x, out)
        np.testing.assert_array_equal(out, [np.arange(1, turns + 1) @ x] * 2)


def note_order(order):
    for _ in range(4):
        if mt.lane_idx == 0:
            order[1 + mt.atomic_add(order[0], 1)] = mt.warp_idx


def test_each_seed_has_an_order_of_its_own(monkeypatch):
    def order_with(seed):
        monkeypatch.setenv("MUNTIN_SIM_SEED", seed)
        order = np.zeros(33, np.int32)
        simulate(launch, note_order, (256,), order)
        return tuple(order[1:])

    orders = [order_with(seed) for seed in ("", "1", "2", "another", "1")]
    assert orders[0] == tuple(range(8)) * 4 and orders[1] == orders[4] and len(set(orders)) == 4


@mt.kernel
def visit_tiles(visits, scheduler):
    for index in scheduler.indices():
        row, column = scheduler.tile(index)
        mt.atomic_add(visits[row, column], 1)


@mt.jit
def visit(visits: mt.Tensor, rows: int, columns: int, cluster: mt.Constexpr):
    scheduler = mt.nvidia.TileScheduler(rows, columns, cluster, band=3)
    visit_tiles(visits, scheduler).launch(grid=scheduler.grid(), cluster=cluster)


@pytest.mark.portable
@pytest.mark.parametrize("cluster", [1, 2, 8])
def test_the_scheduler_deals_each_tile_once(run, cluster):
    for rows, columns in ((0, 3), (3, 0), (1, 1), (6, 4), (13, 5), (49, 2)):
        visits = np.zeros((-(-rows // cluster) * cluster, columns), np.int32)
        run(visit, visits, rows, columns, cluster)
        assert (visits == 1).all()


# ---- wgmma ----


def staged(x, contiguous, width):
    """A whole matrix in shared memory, by plain stores, in a swizzle of that many bytes."""
    size = x.dtype.itemsize
    order = (1, 0) if contiguous else (0, 1)
    block = mt.make_ordered_layout((8, width // size)[:: 1 if contiguous else -1], order)
    swizzle = mt.make_swizzle(WIDTHS.index(width), 5 - size, 3)
    layout = mt.make_composed_layout(swizzle, 0, mt.tile_to_shape(block, x.shape, order=order))
    tile = mt.shared(layout, x.dtype, align=1024)
    for i in range(mt.thread_rank, x.size, mt.block_dim.x):
        row, column = divmod(i, x.shape[1]) if contiguous else divmod(i, x.shape[0])[::-1]
        tile[row, column] = x[row, column]
    return tile


def multiplier(shape, n, a_form, b_form):
    """A form is the contiguous mode and the swizzle's width; or, for a, None for registers."""

    def multiply(a, b, out):
        a, b = a[0 : shape[0], 0 : shape[2]], b[0 : shape[1], 0 : shape[2]]
        op = mt.nvidia.WarpgroupMmaOp(a.dtype, n, b_dtype=b.dtype, a_in_registers=a_form is None)
        mma = mt.make_tiled_mma(op, (mt.block_dim.x // 128, 1, 1)).get_slice(mt.thread_idx.x)
        if a_form is None:
            left = mma.make_fragment_A(mma.partition_shape_A(a.shape))
            mt.copy(mma.partition_A(a), left)
        else:
            left = mma.partition_A(staged(a, *a_form))
        right = mma.partition_B(staged(b, *b_form))
        sums = mma.make_fragment_C(mma.partition_shape_C(shape[:2]))
        mt.nvidia.fence_proxy_async()
        mt.barrier()
        for turn in range(out.shape[2]):
            mt.nvidia.warpgroup_fence()
            mt.gemm(mma, sums, left, right, sums, accumulate=turn > 0)
            mt.nvidia.warpgroup_commit()
            mt.nvidia.warpgroup_wait(0)
            mt.copy(sums, mma.partition_C(out[0 : shape[0], 0 : shape[1], turn]))

    return multiply


def check_product(run, shape, n, forms, dtypes, threads=128):
    a, b = [whole_numbers((shape[i], shape[2]), dtypes[i], i) for i in (0, 1)]
    out = np.zeros((*shape[:2], 2), np.float32)
    run(launch, multiplier(shape, n, *forms), (threads,), a, b, out)
    product = a.astype(np.float64) @ b.astype(np.float64).T
    np.testing.assert_array_equal(out, np.stack([product, 2 * product], axis=2))


@pytest.mark.portable
@pytest.mark.parametrize("contiguous", [0, 1])
@pytest.mark.parametrize("width", WIDTHS)
def test_wgmma_reads_each_swizzle_either_way_round(run, contiguous, width):
    forms = (contiguous, width), (1 - contiguous, WIDTHS[::-1][WIDTHS.index(width)])
    check_product(run, (64, 128, 64), 128 if width > 32 else 32, forms, (np.float16,) * 2)


@pytest.mark.portable
@pytest.mark.parametrize(
    ("shape", "n", "forms", "dtypes", "threads"),
    [
        ((128, 24, 32), 8, (None, (1, 64)), (BF16, BF16), 128),
        ((128, 256, 16), 256, (None, (0, 128)), (np.float16, np.float16), 256),
        ((128, 40, 128), 40, ((1, 128), (1, 32)), (E4M3, E4M3), 256),
        ((64, 16, 64), 16, (None, (1, 16)), (E4M3, E5M2), 128),
        ((64, 16, 64), 16, ((1, 64), (1, 64)), (E5M2, E4M3), 128),
        ((64, 16, 32), 16, (None, (1, 32)), (E5M2, E5M2), 128),
    ],
)
def test_wgmma_of_each_dtype_and_from_registers(run, shape, n, forms, dtypes, threads):
    check_product(run, shape, n, forms, dtypes, threads)


def add_products_of_two_shapes(a, b, out):
    tiles = [staged(x[0:64, 0 : 32 // x.dtype.itemsize], 1, 32) for x in (a, b)]
    mmas = [
        mt.make_tiled_mma(mt.nvidia.WarpgroupMmaOp(x.dtype, 64)).get_slice(mt.thread_idx.x)
        for x in (a, b)
    ]
    sums = mmas[0].make_fragment_C(mmas[0].partition_shape_C((64, 64)))
    sums.fill(0)
    mt.nvidia.fence_proxy_async()
    mt.barrier()
    for mma, tile in zip(mmas, tiles, strict=True):
        mt.nvidia.warpgroup_fence()
        mt.gemm(mma, sums, mma.partition_A(tile), mma.partition_B(tile), sums)
        mt.nvidia.warpgroup_commit()
        mt.nvidia.warpgroup_wait(0)
    mt.copy(sums, mmas[0].partition_C(out[0:64, 0:64]))


@pytest.mark.portable
def test_products_of_two_shapes_share_sums_across_a_wait_and_a_fence(run):
    a, b = whole_numbers((64, 16), np.float16), whole_numbers((64, 32), E4M3, 1)
    out = np.zeros((64, 64), np.float32)
    run(launch, add_products_of_two_shapes, (128,), a, b, out)
    both = np.hstack([a.astype(np.float64), b.astype(np.float64)])
    np.testing.assert_array_equal(out, both @ both.T)


def multiply_equal_values(b, out):
    """Each fragment is one value, which has to be copied into all of its registers."""
    op = mt.nvidia.WarpgroupMmaOp(b.dtype, 16, a_in_registers=True)
    mma = mt.make_tiled_mma(op).get_slice(mt.thread_idx.x)
    right = mma.partition_B(staged(b[0:16, 0:32], 1, 64))
    left = mma.make_fragment_A(mma.partition_shape_A((64, 32)))
    sums = mma.make_fragment_C(mma.partition_shape_C((64, 16)))
    left.fill(b[0, 0])
    sums.fill(b[0, 1].to(mt.f32))
    mt.nvidia.fence_proxy_async()
    mt.barrier()
    mt.nvidia.warpgroup_fence()
    mt.gemm(mma, sums, left, right, sums)
    mt.nvidia.warpgroup_commit()
    mt.nvidia.warpgroup_wait(0)
    mt.copy(sums, mma.partition_C(out[0:64, 0:16]))


@pytest.mark.portable
def test_fragments_are_written_before_the_fence(run):
    b, out = whole_numbers((16, 32), np.float16), np.zeros((64, 16), np.float32)
    run(launch, multiply_equal_values, (128,), b, out)
    np.testing.assert_array_equal(out, np.tile(b[0, 0] * b.sum(axis=1) + b[0, 1], (64, 1)))
    ptx = launch.compile(multiply_equal_values, (128,), b, out, target="sm_90a").emit("asm")
    batches = re.findall(r"wgmma\.fence(.*?)wgmma\.wait_group", ptx, re.DOTALL)
    assert batches
    for batch in batches:
        fragments = re.findall(r"%r\d+", "".join(re.findall(r"wgmma\.mma_async.*", batch)))
        others = re.findall(r"%r\d+", re.sub(r"wgmma\.mma_async.*", "", batch))
        assert fragments and not set(fragments) & set(others)


def pass_between_blocks(y):
    if mt.block_idx.x == 0:
        y[0] = 7
    mt.nvidia.cluster_sync()
    if mt.block_idx.x == 1:
        y[1] = y[0]


@pytest.mark.portable
def test_the_clusters_barrier_orders_global_memory(run):
    y = np.zeros(2, np.int32)
    run(launch, pass_between_blocks, (1, 2, 2), y)
    assert y.tolist() == [7, 7]


def multiply_chosen_stages(a, stages, out):
    """Each stage is loaded, and checked, after the fence."""
    tiles = mt.nvidia.shared_tiles((64, 16), a.dtype, 2)
    for stage in mt.range_constexpr(2):
        fetch(tiles[..., stage], a, (0, 16 * stage))
    if mt.nvidia.warp_idx() >= 4:
        return
    mma = mt.make_tiled_mma(mt.nvidia.WarpgroupMmaOp(a.dtype, 64)).get_slice(mt.thread_idx.x)
    sums = mma.make_fragment_C(mma.partition_shape_C((64, 64)))
    sums.fill(0)
    for turn in range(stages.shape[0]):
        mt.nvidia.warpgroup_fence()
        for i in mt.range_constexpr(2):
            tile = tiles[..., stages[turn, i]]
            mt.gemm(mma, sums, mma.partition_A(tile), mma.partition_B(tile), sums)
        mt.nvidia.warpgroup_commit()
        mt.nvidia.warpgroup_wait(0)
    mt.copy(sums, mma.partition_C(out[0:64, 0:64]))


@pytest.mark.portable
def test_checks_among_products_do_not_serialise_them(run):
    a, out = whole_numbers((64, 32), np.float16), np.zeros((64, 64), np.float32)
    run(launch, multiply_chosen_stages, (256,), a, np.int32([[1, 0], [1, 1]]), out)
    np.testing.assert_array_equal(out, (a * np.repeat([1.0, 3.0], 16)) @ a.T)


def mover(counts):
    """Each warpgroup gives up registers, or takes them, by the sign of its count."""

    def move():
        for group in mt.range_constexpr(len(counts)):
            change = mt.nvidia.warpgroup_reg_alloc
            if counts[group] < 0:
                change = mt.nvidia.warpgroup_reg_dealloc
            if mt.warp_idx // 4 == group:
                change(abs(counts[group]))

    return move


@needs("ptxas")
@pytest.mark.parametrize("counts", [(-40, 232), (-40, 232, 232), (-24, 72, 72, 72, 72), (-96, -24)])
def test_threads_start_with_the_registers_that_ptxas_gives_them(counts, tmp_path):
    block = (128 * len(counts),)
    simulate(launch, mover(counts), block)
    ptx = launch.compile(mover(counts), block, target="sm_90a").emit("asm")
    start = -(-assemble(ptx, tmp_path)[1] // 8) * 8
    if start < 256:
        with pytest.raises(mt.KernelFault, match=f"to 256, but has {start}"):
            simulate(launch, mover((-256, *counts[1:])), block)
    else:
        simulate(launch, mover((-256, *counts[1:])), block)


def test_a_warpgroup_may_move_its_registers_again_once_it_has_met():
    def move(x):
        mt.nvidia.warpgroup_reg_dealloc(24)
        mt.barrier(1, 128)
        mt.nvidia.warpgroup_reg_alloc(64)
        x[mt.thread_idx.x] = 1

    x = np.zeros(128, np.int32)
    simulate(launch, move, (128,), x)
    assert x.all()


def test_other_atoms_may_ignore_their_sums_too():
    def multiply(x, adds):
        mt.gemm(mt.MmaUniversalOp(x.dtype), x[0:1], x[1:2], x[2:3], x[0:1], accumulate=adds)

    for adds, expected in ((True, 7), (False, 6)):
        x = np.float32([1, 2, 3])
        launch(multiply, (1,), x, adds)
        assert x[0] == expected


# ---- stmatrix ----


@pytest.mark.portable
@pytest.mark.parametrize("transpose", [False, True])
@pytest.mark.parametrize("count", [1, 2, 4])
def test_stmatrix_puts_a_fragment_in_its_place(run, transpose, count):
    def store(x, out):
        mma = mt.make_tiled_mma(mt.nvidia.WarpgroupMmaOp(mt.f16, 16)).get_slice(mt.thread_idx.x)
        tile = mt.nvidia.shared_tiles((64, 32), x.dtype, contiguous=0 if transpose else 1)
        atom = mt.make_copy_atom(mt.nvidia.StMatrix8x8x16bOp(transpose, count), x.dtype)
        copy = mt.make_tiled_copy_C(atom, mma).get_slice(mt.thread_idx.x)
        fragment = mt.make_rmem_tensor(mma.partition_shape_C((64, 32)), x.dtype)
        mt.copy(mma.partition_C(x[0:64, 0:32]), fragment)
        mt.copy(copy, copy.retile(fragment), copy.partition_D(tile))
        mt.nvidia.fence_proxy_async()
        mt.barrier()
        if mt.thread_idx.x == 0:
            mt.nvidia.tma_store(tile, out, (0, 0))
            mt.nvidia.tma_store_commit()
            mt.nvidia.tma_store_wait(0, read=True)

    x = np.arange(64 * 32, dtype=np.int16).reshape(64, 32)
    out = np.zeros_like(x, order="F" if transpose else "C")
    run(launch, store, (128,), x, out)
    np.testing.assert_array_equal(out, x)


# ---- CuTe ----


def cute_rows(kind):
    rows = [line.split("\t") for line in CUTE.read_text(encoding="utf-8").splitlines()]
    return [row[1:] for row in rows if row[0] == kind]


def test_descriptors_equal_cutes():
    rows = cute_rows("descriptors")
    assert len(rows) == 24
    for bits, transposed, swizzle_bits, text, n, expected in rows:
        dtype, size = (mt.f16, 2) if bits == "16" else (mt.f8e4m3, 1)
        swizzle = mt.make_swizzle(int(swizzle_bits), 5 - size, 3)
        layout = mt.make_composed_layout(swizzle, 0, mt.layout(text))

        def multiply(dtype=dtype, layout=layout, n=int(n)):
            mma = mt.make_tiled_mma(mt.nvidia.WarpgroupMmaOp(dtype, n)).get_slice(0)
            tile = mt.shared(layout, dtype, align=1024)
            sums = mma.make_fragment_C(mma.partition_shape_C((64, 128)))
            mt.gemm(mma, sums, mma.partition_A(tile)[:, 0:1, :], mma.partition_B(tile), sums)

        code = launch.compile(multiply, (128,), target="sm_90a").emit("ir")
        words = re.findall(r"(\d+), (\d+), (\d) wgmma", code)
        found = " ".join(f"{int(high) << 32 | int(low):x}" for low, high, _ in words)
        assert (found, {flag for *_, flag in words}) == (expected, {transposed}), text


def test_fragments_equal_cutes():
    source = """
def wgmma(dtype, n):
    return mt.nvidia.WarpgroupMmaOp(dtype, n, a_in_registers=True)

def stmatrix(transpose, count):
    return mt.make_copy_atom(mt.nvidia.StMatrix8x8x16bOp(transpose, count), mt.f16)

@mt.jit
def f():
    return str({})
"""
    for expression, text in cute_rows("layout"):
        found, expected = mt.layout(mt.module(source.format(expression)).f()), mt.layout(text)
        for mode in (0, 1):
            assert mt.coalesce(found[mode]) == mt.coalesce(expected[mode]), expression
