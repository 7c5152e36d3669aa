"""A persistent, warp-specialised matrix product.

Each block computes tiles, one after another. Its producer keeps as many stages of a and b in flight
by TMA as fit, and runs on into the next tile while the consumers store the last. The two blocks of
a cluster have tiles above each other, so each loads half of b's stage, for both.
"""

from typing import Any

import muntin as mt
from muntin.ops.arguments import is_known
from muntin.ops.hopper import roles
from muntin.ops.product import Product, batch_of, swapped

DEPTH_BYTES = 128  # of a stage
MOST_STAGES = 12
MULTIPROCESSORS = 132


@mt.struct
class Tiling:
    rows: Any
    columns: Any
    cluster: Any

    @property
    def stage_bytes(self) -> int:
        return (self.rows + self.columns) * DEPTH_BYTES

    @property
    def stages(self) -> int:
        strips = self.rows * roles.STRIP * 2 * roles.strip_count(self.columns)
        return min((roles.SHARED_BYTES - strips) // self.stage_bytes, MOST_STAGES)

    def clusters_down(self, product: Product) -> int:
        return mt.ceil_div(product.rows, self.rows * self.cluster)


# Rows and columns, and their speed on an H100 in hundredths of the first's.
TILES = ((128, 256, 100), (128, 192, 92), (128, 128, 93), (64, 128, 80), (64, 64, 50))


def contiguous_mode(x: mt.Tensor) -> int:
    """Of its matrices."""
    by_columns = x.stride[-2] == 1
    if not mt.is_static(by_columns):  # as of a single row or column, which could be either
        by_columns = is_known(by_columns and (x.shape[-2] > 1 or x.stride[-1] != 1))
    return 0 if by_columns and x.dtype.bits == 16 else 1


@mt.kernel
def multiply_tiles(product: Any, scheduler: Any, tiling: mt.Constexpr, modes: mt.Constexpr) -> None:
    """`modes` are those along which a and the transpose of b are contiguous."""
    a, b, out = product.a, swapped(product.b), product.out
    rows, columns, cluster = tiling.rows, tiling.columns, tiling.cluster
    depth = DEPTH_BYTES // a.dtype.itemsize
    steps = max(mt.ceil_div(product.depth, depth), 1)
    a_tiles = mt.nvidia.shared_tiles((rows, depth), a.dtype, tiling.stages, contiguous=modes[0])
    b_tiles = mt.nvidia.shared_tiles((columns, depth), b.dtype, tiling.stages, contiguous=modes[1])
    strips = roles.result_strips(columns, out.dtype)
    pipeline = mt.nvidia.make_pipeline(tiling.stages, 4 * roles.consumers(), multicast=cluster > 1)
    mt.nvidia.cluster_sync()

    def locate(index):
        """The scheduler sees the matrices of a batch above each other."""
        row, column = scheduler.tile(index)
        number = 0
        if out.ndim > 2:
            number, row = divmod(row, max(tiling.clusters_down(product) * cluster, 1))
        return number, row, column

    def produce():
        rank, turn = mt.nvidia.cluster_rank(), 0
        share, at = (columns // cluster, depth), (rank, 0)
        if modes[1] == 0 and share[0] % roles.STRIP:  # that would cut a row of the swizzle
            share, at = (columns, depth // cluster), (0, rank)
        for index in scheduler.indices():
            number, row, column = locate(index)
            a_batch, b_batch = [batch_of(each, product.batch(number)) for each in (a, b)]
            for step in range(steps):
                pipeline.acquire(turn)
                full, stage = pipeline.expect(turn, tiling.stage_bytes), pipeline.stage(turn)
                mt.nvidia.tma_load(
                    a_tiles[..., stage], a, (*a_batch, row * rows, step * depth), full
                )
                b_share = mt.local_tile(b_tiles[..., stage], share, at)
                corner = (
                    *b_batch,
                    column * columns + at[0] * share[0],
                    step * depth + at[1] * share[1],
                )
                mt.nvidia.tma_load(b_share, b, corner, full, multicast=2**cluster - 1)
                turn += 1
        if cluster > 1:
            pipeline.drain(turn)

    def store_tile(sums, number, row, column, warp):
        def finished(mma, part, left):
            bias = product.at(number).bias
            if bias is not None:
                strip = bias[row : row + rows, left : left + roles.STRIP]
                bias = mma.matrix_C(mma.partition_C(strip)).load(fill=0)
            return product.finished(part, bias)

        roles.store_result(sums, strips, out, (*product.batch(number), row, column), warp, finished)

    def consume(warp):
        mma = roles.consumers_mma(mt.nvidia.WarpgroupMmaOp(a.dtype, columns, b_dtype=b.dtype))
        a_parts, b_parts = mma.get_slice(32 * warp).partition_A(a_tiles), mma.partition_B(b_tiles)
        sums = mma.make_fragment_C(mma.partition_shape_C((rows, columns)))

        def start_step(turn, accumulate):
            stage = pipeline.stage(turn)
            pipeline.wait(turn)
            mt.nvidia.warpgroup_fence()
            mt.gemm(
                mma, sums, a_parts[..., stage], b_parts[..., stage], sums, accumulate=accumulate
            )
            mt.nvidia.warpgroup_commit()

        turn = 0
        for index in scheduler.indices():
            start_step(turn, accumulate=False)
            # The shuffle has these computed once, behind the products, and not before each store.
            number, row, column = [mt.shuffle(each, 0) for each in locate(index)]
            # A stage is released a step late, so that the tensor cores always have one queued.
            for _ in range(1, steps):
                start_step(turn + 1, accumulate=True)
                mt.nvidia.warpgroup_wait(1)
                pipeline.release(turn)
                turn += 1
            mt.nvidia.warpgroup_wait(0)
            pipeline.release(turn)
            turn += 1
            store_tile(sums, number, row * rows, column * columns, warp)
        mt.nvidia.tma_store_wait(0, read=True)

    roles.specialise(produce, consume)


def launch(product: Product, tiling: Tiling) -> None:
    modes = contiguous_mode(product.a), contiguous_mode(swapped(product.b))
    rows = tiling.clusters_down(product) * tiling.cluster * product.batches
    scheduler = mt.nvidia.TileScheduler(
        rows, mt.ceil_div(product.columns, tiling.columns), tiling.cluster
    )
    multiply_tiles(product, scheduler, tiling, modes).launch(
        grid=scheduler.grid(), block=roles.threads_for(tiling.rows), cluster=tiling.cluster
    )


def cost(product: Product, rows: int, columns: int, speed: int) -> int:
    rounds = mt.ceil_div(product.tile_count(rows, columns), MULTIPROCESSORS)
    return rounds * (rows * columns // speed)


def straddles_lines(x: mt.Tensor) -> bool:
    return x.stride[-1 - contiguous_mode(x)] * x.dtype.itemsize % DEPTH_BYTES != 0


def multiply(product: Product) -> None:
    """Takes the tile that should end soonest. A cluster repays its waiting only where each row of a
    stage takes two lines of the cache."""
    best = TILES[0]
    for other in TILES[1:]:
        if is_known(cost(product, *other) < cost(product, *best)):
            best = other
    straddles = straddles_lines(product.a) or straddles_lines(swapped(product.b))
    shares = best[0] > roles.GROUP_ROWS and is_known(straddles)
    launch(product, Tiling(*best[:2], 2 if shares else 1))


def takes(product: Product) -> bool:
    a, b, out = product.a, swapped(product.b), product.out
    halves = mt.f16, mt.bf16
    if not roles.has_hopper() or a.dtype != b.dtype or a.dtype not in halves:
        return False
    if out.dtype not in halves:
        return False
    suit = [mt.nvidia.suits_tma(x, contiguous_mode(x) - 2) for x in (a, b)]
    return all(suit) and mt.nvidia.suits_tma(out, stored=True)
