"""What warp-specialised, persistent kernels are made of, as mt.nvidia has it."""

from typing import Any

import muntin as mt
from muntin.lib.hopper import Mbarrier, cluster_size, mbarriers


@mt.struct
class Pipeline:
    """A ring of stages that one thread fills by TMA and some warps empty. Each side numbers its
    turns from 0, and turn t uses stage t % stages."""

    full: Any
    empty: Any
    stages: Any
    is_multicast: Any

    def stage(self, turn: int) -> int:
        return turn % self.stages

    def _lap(self, turn: int) -> int:
        """Modulo 2, which lets a count of turns run in 32 bits if `stages` is a power of two."""
        return turn % (2 * self.stages) // self.stages

    def acquire(self, turn: int) -> None:
        self.empty[self.stage(turn)].wait(self._lap(turn) - 1)

    def expect(self, turn: int, byte_count: int) -> Mbarrier:
        barrier = self.full[self.stage(turn)]
        barrier.arrive_and_expect(byte_count)
        return barrier

    def drain(self, turns: int) -> None:
        for ahead in mt.range_constexpr(self.stages):
            self.acquire(turns + ahead)

    def wait(self, turn: int) -> None:
        self.full[self.stage(turn)].wait(self._lap(turn))

    def release(self, turn: int) -> None:
        mt.warp_barrier()
        barrier = self.empty[self.stage(turn)]
        if not self.is_multicast:
            if mt.lane_idx == 0:
                barrier.arrive()
        elif mt.lane_idx < cluster_size():
            barrier.arrive_in_block(mt.lane_idx)


def make_pipeline(stages: int, consumer_warps: int, *, multicast: Any = False) -> Pipeline:
    is_multicast = bool(mt.const_expr(multicast))
    releases = consumer_warps * (cluster_size() if is_multicast else 1)
    return Pipeline(mbarriers(stages), mbarriers(stages, releases), stages, is_multicast)


@mt.struct
class TileScheduler:
    """Deals a matrix of tiles to one block on each multiprocessor.

    A cluster takes tiles that lie above each other. The clusters sweep bands of `band` such rows,
    so that those that run together share their operands in the cache.
    """

    rows: Any
    columns: Any
    cluster: Any = 1
    band: Any = 8

    @property
    def _cluster_rows(self) -> int:
        return mt.ceil_div(self.rows, self.cluster)

    @property
    def count(self) -> int:
        return self._cluster_rows * self.columns

    def grid(self) -> int:
        return min(self.count, max(mt.worker_count() // self.cluster, 1)) * self.cluster

    def indices(self) -> range:
        return range(
            mt.block_idx.x // self.cluster, self.count, max(mt.grid_dim.x // self.cluster, 1)
        )

    def tile(self, index: int) -> tuple[int, int]:
        """Every divisor is a constant or the host's, so none of this divides on the GPU."""
        band, within = divmod(index, self.band * max(self.columns, 1))
        column, row = divmod(within, self.band)
        if band == self._cluster_rows // self.band:
            column, row = divmod(within, max(self._cluster_rows % self.band, 1))
        return (band * self.band + row) * self.cluster + mt.block_idx.x % self.cluster, column
