"""The kernel for a few rows of a, and a b whose rows are contiguous.

Packing b would cost as much as using it. So it is read once, a strip of a few rows at a time, and
each tile of a strip stays in registers while the rows of a pass by. The sums stay in the cache.
Memory is fastest in a few long streams. So blocks share out the depth before the columns, and a
second kernel adds up their parts; and where memory sets the pace, strips are *spaced*: their rows
lie far apart, and each goes on into the next strip's.
"""

from typing import Any

import muntin as mt
from muntin.ops.cpu_matmul.arithmetic import arithmetic_of, dealt, parts_for, scratch

MOST_ROWS = 64
FEW_ROWS = 6  # up to which memory sets the pace
SHORT_ROW = 1024  # of b, up to which neighbouring rows are read well together
GATHERED = 16  # strips whose terms of a are gathered together
SUM_BYTES = 384 << 10  # of a block, so that they stay in the second cache
PART_DEPTH = 512  # for each row of a, at most; its sums are then a small part of the traffic


@mt.struct
class Strips:
    arithmetic: Any
    words: Any  # down a tile
    registers: Any  # across it
    lines_ahead: Any  # that are fetched in each row; with 0, the processor does that better
    tiles: Any = 1  # down a strip; sums come from the second cache once for all of them
    is_spaced: Any = (
        False  # whether its rows lie far apart, each a long stream with the next strips'
    )

    @property
    def width(self):
        return self.registers * self.arithmetic.lanes

    @property
    def depth(self):
        return self.tiles * self.words * self.arithmetic.word

    @property
    def most_sums(self):
        """The rows of panels that a block has room for."""
        return SUM_BYTES // (self.width * self.arithmetic.total.itemsize)


def sums_of(sums, panel, rows):
    first = min(panel * rows, sums.shape[0] - MOST_ROWS)
    return sums[first : first + rows, :]


def start_of(panel, b, strips):
    """The last overlaps its neighbour, if it has one, and so needs no masks."""
    return min(panel * strips.width, max(b.shape[1] - strips.width, 0))


def add_tile(sums, terms, tile, upcoming, strips):
    """Where there are many rows of a, each fetches a piece, so that the requests are spread out."""
    word = strips.arithmetic.word
    if strips.tiles == 1 and strips.lines_ahead:
        mt.prefetch(upcoming)
    tile = tile.load(fill=0.0).to(terms.dtype).T
    for row in range(sums.shape[0]):
        if strips.tiles > 1:
            first = min(row, strips.words - 1) * word
            mt.prefetch(upcoming[first : first + word, :])
        total = sums[row, :].load()
        for i in mt.range_constexpr(0, terms.shape[1], word):
            total = mt.vecdot(terms[row, i : i + word].load(), tile[:, i : i + word], total)
        sums[row, :] = total


def add_strip(sums, terms, strip, following, panels, strips):
    width, depth = strips.width, strips.depth // strips.tiles
    end = panels * width
    distance = min(strips.lines_ahead * strips.arithmetic.line, end)
    for panel in range(panels):
        n = panel * width + distance
        upcoming = strip[:, n : n + width] if n < end else following[:, n - end : n - end + width]
        own, left = sums_of(sums, panel, terms.shape[0]), start_of(panel, strip, strips)
        for k in range(0, strips.depth, depth):
            ks = slice(k, k + depth)
            add_tile(own, terms[:, ks], strip[ks, left : left + width], upcoming[ks, :], strips)


def sum_strips(a, b, panels, strips):
    rows, depth, arithmetic = min(a.shape[0], MOST_ROWS), strips.depth, strips.arithmetic
    terms = scratch((GATHERED, MOST_ROWS + 1, depth), arithmetic.factor)[:, :rows, :]
    sums = scratch((strips.most_sums + MOST_ROWS, strips.width), arithmetic.total)
    sums[: panels * rows, :].fill(0.0)

    spaced = a.shape[1] // depth if strips.is_spaced else 0  # all but a ragged last one
    for i in range(mt.ceil_div(a.shape[1], depth)):
        k, step, advance = (i, spaced, 1) if i < spaced else (i * depth, 1, depth)
        place = i % GATHERED if i < spaced else 0
        for row in range(rows if place == 0 else 0):
            if i < spaced:
                runs = [a[row, k + j * step :][:GATHERED].load(fill=0.0) for j in range(depth)]
                terms[:, row, :] = mt.stack(runs).T
            else:
                terms[0, row, :] = a[row, k : k + depth].load(fill=0.0)
        strip, following = [b[first::step, :][:depth, :] for first in (k, k + advance)]
        add_strip(sums, terms[place, ...], strip, following, panels, strips)
    return sums


@mt.kernel
def multiply_part(products, strips, parts, part_depth):
    part, batch = mt.block_idx.y, mt.block_idx.z
    product, width, rows = products.at(batch), strips.width, min(products.rows, MOST_ROWS)
    total = mt.ceil_div(product.columns, width)
    first, panels = dealt(total, mt.block_idx.x, mt.grid_dim.x, strips.most_sums)
    ks = slice(*[min(i * part_depth, product.depth) for i in (part, part + 1)])
    b = product.b[ks, first * width :]
    sums = sum_strips(product.a[:, ks], b, panels, strips)
    for panel in range(panels):
        column, overlap = (first + panel) * width, panel * width - start_of(panel, b, strips)
        for row in range(rows):
            values = sums_of(sums, panel, rows)[row, overlap : overlap + width].load(fill=0.0)
            if parts.shape[1] == 1:
                product.store(values[None], row, column)
            else:
                parts[batch, part, row, column : column + width] = values


@mt.kernel
def add_parts(products, parts, width):
    column, batch = mt.block_idx.x * width, mt.block_idx.y
    for row in range(products.rows):
        sums = mt.zeros((width,), parts.dtype)
        for part in range(parts.shape[1]):
            sums += parts[batch, part, row, column : column + width].load(fill=0.0)
        products.at(batch).store(sums[None], row, column)


def launch(product, strips):
    """The number of parts is a power of two, which workers share well but do not choose."""
    if product.is_empty:
        return
    arithmetic, rows, batches = strips.arithmetic, product.rows, product.batches
    count = 1 << (product.depth // (PART_DEPTH * rows)).bit_length()
    parts = mt.empty((batches, count, rows, product.columns if count > 1 else 0), arithmetic.total)
    part_depth = mt.ceil_div(product.depth, count * strips.depth) * strips.depth

    panels = mt.ceil_div(product.columns, strips.width)
    wanted = mt.ceil_div(mt.worker_count(), max(count * batches, 1))
    across = min(parts_for(panels, wanted, strips.most_sums // rows), panels)
    multiply_part(product, strips, parts, part_depth).launch(grid=(across, count, batches))
    if count > 1:
        grid = mt.ceil_div(product.columns, arithmetic.width), batches
        add_parts(product, parts, arithmetic.width).launch(grid=grid)


def multiply(product):
    arithmetic = arithmetic_of(product)
    is_wide = product.columns > arithmetic.width // 2
    if mt.specialize(product.rows > FEW_ROWS and is_wide):
        launch(product, Strips(arithmetic, words=6, registers=4, lines_ahead=12, tiles=3))
    elif mt.specialize(product.columns <= SHORT_ROW):
        launch(product, Strips(arithmetic, words=8, registers=2, lines_ahead=16))
    elif mt.specialize(product.rows > 1):
        launch(product, Strips(arithmetic, words=8, registers=2, lines_ahead=8, is_spaced=True))
    else:
        launch(product, Strips(arithmetic, words=6, registers=4, lines_ahead=0, is_spaced=True))
