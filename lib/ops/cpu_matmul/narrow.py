"""The kernel for a b of a few columns, and an a whose rows are contiguous.

All of b is one folded panel, and a is read once. Memory is fastest in a few long streams, so
unless they are short, the rows of a tile lie far apart, and each goes on into the next tile's.
Their sums are put in order in the cache.
"""

import math

import muntin as mt
from muntin.ops.cpu_matmul.arithmetic import LINE_BYTES, arithmetic_of, scratch, share
from muntin.ops.cpu_matmul.packing import pack
from muntin.ops.cpu_matmul.tiles import HEIGHT, Tiling, multiply_tile

WIDTHS = 1, 2, 3, 4, 6, 8, 12, 16, 20, 24, 32, 40, 48  # that are compiled
FEW_WIDTHS = 1, 8  # where b's is unknown, as in an export, and so every one is compiled
MOST_HEIGHT = 8  # of a tile
PACKED_BYTES = 640 << 10  # of b at once, so that they stay in the second cache
ROWS_A_COLUMN = 256  # down a block, for each column that it has to pack
MOST_ROWS = 2048  # down any block
LINES_AHEAD = 24  # that are fetched in each row
SHORT_ROW = 256  # up to which a tile's rows make one stream


def most_rows(tiling):
    return min(ROWS_A_COLUMN * tiling.width, MOST_ROWS)


def multiply_rows(a, numbers, advance, panel, tiling):
    """Each is followed, in the next tile, by the row that is `advance` below it."""
    depth, line = a.shape[1], tiling.arithmetic.line
    # Past the edge, the last row stands in. So the inner loop has no masks.
    numbers = [min(row, a.shape[0] - 1) for row in numbers]

    def fetch(k):
        """Where there is little arithmetic, the processor follows long streams better alone."""
        if tiling.width > 2 or advance > 1:
            k += min(LINES_AHEAD * line, depth)
            down, k = (0, k) if k < depth else (advance, k - depth)
            for row in numbers:
                mt.prefetch(a[row + down : row + down + 1, k : k + 1])

    return multiply_tile([a[row, :] for row in numbers], [panel], fetch, tiling)


@mt.kernel
def multiply_block(products, tiling, block_rows):
    top, height = mt.block_idx.x * block_rows, tiling.height
    product = products.at(mt.block_idx.y)
    count = min(product.rows - top, block_rows, most_rows(tiling))
    tiles, size = mt.ceil_div(count, height), tiling.chunk_of(product.depth)
    panels, result = tiling.room_for(1), product.writing(slice(top, top + count), slice(None))
    sums = scratch((most_rows(tiling) + height, tiling.width), tiling.arithmetic.total)
    is_spaced = product.depth > SHORT_ROW

    for start in range(0, max(product.depth, 1), size):
        a = product.a[:, start : min(start + size, product.depth)]
        pack(product.b, start, 0, panels, a.shape[1], 1, tiling)
        for tile in range(tiles):
            first, spacing, advance = (tile, tiles, 1) if is_spaced else (tile * height, 1, height)
            numbers = [top + first + i * spacing for i in range(height)]
            totals = multiply_rows(a, numbers, advance, panels[0, ...], tiling)
            if not is_spaced:
                result.store(totals, first, 0)
                continue
            places = [sums[tile + i * tiles, :] for i in range(height)]
            if start > 0:
                totals += mt.stack([place.load() for place in places])
            for i in mt.range_constexpr(height):
                places[i].store(totals[i])
    for row in range(0, count if is_spaced else 0, height):
        result.store(sums[row : row + height, :].load(), row, 0)


def launch(product, tiling):
    if product.is_empty:
        return
    wanted = mt.ceil_div(mt.worker_count(), max(product.batches, 1))
    block_rows = share(product.rows, wanted, most_rows(tiling))
    grid = mt.ceil_div(product.rows, block_rows), product.batches
    multiply_block(product, tiling, block_rows).launch(grid=grid)


def tiling_for(arithmetic, width):
    """Folded so that a row is whole registers, and as many as those of a wide tile in all."""
    lanes = arithmetic.lanes
    fitting = 1 << ((arithmetic.width // width).bit_length() - 1)
    fold = mt.clip(fitting, lanes // math.gcd(lanes, width), lanes)
    height = min(HEIGHT * arithmetic.width // (width * fold), MOST_HEIGHT)
    lines = PACKED_BYTES // (width * LINE_BYTES)
    steps = lines * arithmetic.line // (fold * arithmetic.word)
    return Tiling(arithmetic, height, 1, width, fold, steps)


def multiply(product):
    """It is compiled for the first of a few widths that holds b."""
    arithmetic = arithmetic_of(product)
    is_known = mt.is_static(mt.specialize(product.columns <= 1))
    for width in (*(WIDTHS if is_known else FEW_WIDTHS), arithmetic.width):
        if width == arithmetic.width or mt.specialize(product.columns <= width):
            launch(product, tiling_for(arithmetic, width))
            return
