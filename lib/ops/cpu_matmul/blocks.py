"""How the wide kernel's result is cut into blocks. None of this changes the order of a sum."""

from typing import Any

import muntin as mt
from muntin.ops.cpu_matmul.arithmetic import dealt, parts_for, share
from muntin.ops.product import is_contiguous

MOST_PANELS = 24  # across a block
MOST_TILES = 352  # down a block
PACKED_BYTES = 576 << 10  # of a block's panels together
SHALLOW = 64  # a depth at which a tile is done as soon as a line can come from another worker


@mt.struct
class Block:
    """Panels seldom divide evenly among workers. So the last block of one worker and the first of
    the next share a panel: its upper tiles go to the former."""

    top: Any  # the first row
    tiles: Any
    base: Any  # the first panel
    count: Any  # of panels, without one that is shared with the next block
    given: Any  # the tiles of its first panel that the block before does
    taken: Any  # and those that it does of the next block's
    is_last: Any  # of those that its worker has side by side

    @property
    def packed(self):
        return self.count + min(self.taken, 1)

    def panels_of(self, tile):
        """Where they begin and end, from `base`."""
        return 1 if tile < self.given else 0, self.count + (1 if tile < self.taken else 0)


@mt.struct
class Cut:
    tiling: Any
    panels: Any  # across the result
    across: Any  # the blocks in that
    run: Any  # and those of each worker
    tiles: Any  # down a block

    def grid(self, product):
        down = mt.ceil_div(product.rows, self.tiles * self.tiling.height)
        for blocks in (self.across, down):
            mt.assume(blocks < 2**48)  # as in any memory; it proves that no index overflows
        return self.across, down, product.batches

    def has_turn(self, x, tile):
        """At work that the workers do in rotation, each in its last block."""
        return x + 1 == (tile % max(self.across // self.run, 1) + 1) * self.run

    def block(self, product, x, y):
        height, across = self.tiling.height, max(self.across, 1)
        top = y * self.tiles * height
        tiles = min(mt.ceil_div(product.rows - top, height), self.tiles, MOST_TILES)

        def shared(edge):
            fraction = edge * (self.panels % across) % across
            return fraction * tiles // across if edge % self.run == 0 else 0

        base, count = dealt(self.panels, x, across, MOST_PANELS)
        return Block(top, tiles, base, count, shared(x), shared(x + 1), (x + 1) % self.run == 0)


def workers_beside(product, workers):
    """How many go side by side, and not above one another, where each would pack the same b. That
    is cheaper only if the result is much taller than it is wide; or not so much, if each would copy
    the same a, or if they would spend their time on the lines that they share."""
    weight = min(product.depth, 2 * SHALLOW if is_contiguous(product.a, -1) else SHALLOW)
    wanted = mt.ceil_div(workers * weight * product.columns, SHALLOW * product.rows)
    return max(min(wanted, workers), 1)


def cut_for(product, panels, tiling):
    panel_bytes = tiling.chunk_of(product.depth) * tiling.width * tiling.arithmetic.factor.itemsize
    most = min(PACKED_BYTES // panel_bytes // tiling.panels * tiling.panels, MOST_PANELS)
    workers = mt.ceil_div(mt.worker_count(), max(product.batches, 1))
    beside = workers_beside(product, workers)
    across = min(parts_for(panels, beside, most), mt.ceil_div(panels, tiling.panels))
    above = mt.ceil_div(workers, mt.clip(across, 1, beside))
    tiles = share(mt.ceil_div(product.rows, tiling.height), above, MOST_TILES)
    return Cut(tiling, panels, across, max(across // beside, 1), tiles)
