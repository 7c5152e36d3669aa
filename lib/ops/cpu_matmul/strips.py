"""The kernel for a few rows of a, and a b whose rows are contiguous.

Packing b would cost as much as using it. So it is read once, a strip of rows at a time, and the
sums wait in the cache for the next strip. Each panel of a strip is multiplied in one of two ways.

In a *deep* strip, a tile of sums stays in registers while it goes down the panel. Loads are then
spread evenly among the products, and the sums seldom move. But it has many rows to read at once.

In a *shallow* one, a tile of b stays in registers while the rows of a pass by. That suits a b whose
rows would evict each other from the caches, and an a so short that memory sets the pace. Memory is
fastest in a few long streams, so such strips may be *spaced*: their rows lie far apart, and each
goes on into the next strip's.
"""

from typing import Any

import muntin as mt
from muntin.ops.arguments import is_known
from muntin.ops.cpu_matmul.arithmetic import arithmetic_of, dealt, parts_for, scratch

MOST_ROWS = 64
FEW_ROWS = 6  # up to which shallow strips are spaced
FEWEST_DEEP = 4  # rows from which strips are deep, if they can be
SHORT_ROW = 1024  # of b, up to which neighbouring rows are read well together
WAY_BYTES = 4096  # lines that are a multiple of this apart compete for one set of the first cache
GATHERED = 16  # spaced strips whose terms of a are gathered together
SUM_BYTES = 384 << 10  # of a block, so that they stay in the second cache
PART_DEPTH = 512  # for each row of a, so that sums are few beside b; twice that with several tiles


@mt.struct
class Strips:
    arithmetic: Any
    words: Any  # down a tile of b
    registers: Any  # across it
    lines_ahead: Any  # that are fetched in each row; with 0, the processor does that better
    tiles: Any = 1  # down a strip; sums come from the second cache once for all of them
    height: Any = 1  # of a tile of sums, at most
    is_spaced: Any = False

    @property
    def is_deep(self):
        return self.height > 1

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


def most_height():
    """Of a tile that is two registers wide, with room for its factors."""
    return mt.target.vector_registers // 2 - 2


def sums_of(sums, panel, rows, strips):
    first = min(panel * rows, strips.most_sums)
    return sums[first : first + rows, :]


def start_of(panel, b, strips):
    """The last overlaps its neighbour, if it has one, and so needs no masks."""
    return min(panel * strips.width, max(b.shape[1] - strips.width, 0))


def words_of(rows, arithmetic):
    """Transposed. Pairs are interleaved within each 16 bytes, which is cheapest, and so the columns
    are out of order until their sums are put in order."""
    rows = rows.to(arithmetic.factor)
    if arithmetic.word == 2:
        rows = rows.reshape(rows.shape[0], -1, 4, 2, 4).transpose(0, 1, 3, 2, 4)
    return rows.reshape(rows.shape[0], -1).T


def put_in_order(sums, arithmetic):
    if arithmetic.word == 2:
        sums.store(sums.load().reshape(-1, 2, 4, 4).transpose(0, 2, 1, 3).reshape(-1))


def add_deep(sums, terms, panel, upcoming, steps, strips):
    """So that no row is padding, the first few tiles may each be a row short."""
    word, rows = strips.arithmetic.word, sums.shape[0]

    def add_tiles(start, stop, height):
        """A row at a time, so that one register serves for the terms."""
        for top in range(start, stop - height + 1, height):
            totals = [sums[top + j, :].load() for j in range(height)]
            for i in range(steps):
                ks = slice(i * word, (i + 1) * word)
                mt.prefetch(upcoming[ks, :])
                words = words_of(panel[ks, : strips.width].load(fill=0.0), strips.arithmetic)
                totals = [
                    mt.vecdot(terms[top + j, ks].load(), words, totals[j]) for j in range(height)
                ]
            sums[top : top + height, :] = mt.stack(totals)

    short = 0
    if 2 * strips.height > most_height():  # a lower one holds all the rows
        short = min(-rows % strips.height * (strips.height - 1), rows)
        add_tiles(0, short, strips.height - 1)
    add_tiles(short, rows, strips.height)


def add_shallow(sums, terms, tile, upcoming, strips):
    """Where there are many rows of a, each fetches a piece, so that the requests are spread out."""
    word = strips.arithmetic.word
    if strips.tiles == 1 and strips.lines_ahead:
        mt.prefetch(upcoming)
    tile = words_of(tile.load(fill=0.0), strips.arithmetic)
    for row in range(sums.shape[0]):
        if strips.tiles > 1:
            first = min(row, strips.words - 1) * word
            mt.prefetch(upcoming[first : first + word, :])
        total = sums[row, :].load()
        for i in mt.range_constexpr(0, terms.shape[1], word):
            total = mt.vecdot(terms[row, i : i + word].load(), tile[:, i : i + word], total)
        sums[row, :] = total


def add_panel(sums, terms, panel, upcoming, strips):
    """What is ragged in a deep one is done as in a shallow one."""
    depth, done, tiles = strips.depth // strips.tiles, 0, strips.tiles
    if strips.is_deep:
        tiles = min(mt.ceil_div(panel.shape[0], depth), tiles)
        if panel.shape[1] >= strips.width:
            done = min(panel.shape[0] // depth, strips.tiles)
            add_deep(sums, terms, panel, upcoming, done * strips.words, strips)
    for tile in range(max(done, 0), tiles):
        k = tile * depth
        ks = slice(k, k + depth)
        add_shallow(sums, terms[:, ks], panel[ks, : strips.width], upcoming[ks, :], strips)


def add_strip(sums, terms, strip, following, panels, strips):
    width = strips.width
    end = panels * width
    distance = min(strips.lines_ahead * strips.arithmetic.line, end)
    for panel in range(panels):
        n = panel * width + distance
        upcoming = strip[:, n : n + width] if n < end else following[:, n - end : n - end + width]
        own, left = sums_of(sums, panel, terms.shape[0], strips), start_of(panel, strip, strips)
        add_panel(own, terms, strip[:, left:], upcoming, strips)


def sum_strips(a, b, panels, strips):
    rows, depth, arithmetic = min(a.shape[0], MOST_ROWS), strips.depth, strips.arithmetic
    places = GATHERED if strips.is_spaced else 1
    terms = scratch((places, MOST_ROWS + 1, depth), arithmetic.factor)[:, :rows, :]
    sums = scratch((strips.most_sums + MOST_ROWS, strips.width), arithmetic.total)
    sums[: panels * rows, :].fill(0.0)

    spaced = b.shape[0] // depth if strips.is_spaced else 0  # all but a ragged last one
    for i in range(mt.ceil_div(b.shape[0], depth)):
        k, step, advance = (i, max(spaced, 1), 1) if i < spaced else (i * depth, 1, depth)
        place = i % places if i < spaced else 0
        for row in range(rows if place == 0 else 0):
            if strips.is_spaced and i < spaced:
                runs = [a[row, k + j * step :][:places].load(fill=0.0) for j in range(depth)]
                terms[:, row, :] = mt.stack(runs).T
            else:
                terms[0, row, :] = a[row, k : k + depth].load(fill=0.0)
        strip, following = [b[top::step, :] for top in (k, k + advance)]
        add_strip(sums, terms[place, ...], strip, following, panels, strips)
    return sums


@mt.kernel
def multiply_part(products, strips, parts, part_depth):
    part, batch = mt.block_idx.y, mt.block_idx.z
    product, width = products.at(batch), strips.width
    total, rows = mt.ceil_div(product.columns, width), min(product.rows, MOST_ROWS)
    first, panels = dealt(total, mt.block_idx.x, mt.grid_dim.x, strips.most_sums)
    ks = slice(*[min(i * part_depth, product.b.shape[0]) for i in (part, part + 1)])
    b = product.b[ks, first * width :]
    sums = sum_strips(product.a[:, ks], b, panels, strips)
    for panel in range(panels):
        column, overlap = (first + panel) * width, panel * width - start_of(panel, b, strips)
        for row in range(rows):
            own = sums_of(sums, panel, rows, strips)[row, :]
            put_in_order(own, strips.arithmetic)
            values = own[overlap : overlap + width].load(fill=0.0)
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
    """Long rows are read best, so blocks share out the depth before the columns, and another kernel
    adds up their parts. Those are a power of two, which workers share well but do not choose."""
    if product.is_empty:
        return
    arithmetic, rows, batches = strips.arithmetic, product.rows, product.batches
    count = 1 << (product.depth // (PART_DEPTH * min(strips.tiles, 2) * rows)).bit_length()
    parts = mt.empty((batches, count, rows, product.columns if count > 1 else 0), arithmetic.total)
    part_depth = mt.ceil_div(product.depth, count * strips.depth) * strips.depth

    panels = mt.ceil_div(product.columns, strips.width)
    wanted = mt.ceil_div(mt.worker_count(), max(count * batches, 1))
    across = min(parts_for(panels, wanted, strips.most_sums // rows), panels)
    multiply_part(product, strips, parts, part_depth).launch(grid=(across, count, batches))
    if count > 1:
        grid = mt.ceil_div(product.columns, arithmetic.width), batches
        add_parts(product, parts, arithmetic.width).launch(grid=grid)


def deep_strips(arithmetic, height):
    """With what is fetched ahead, a panel fits the first cache. Tiles of b serve ragged edges."""
    registers, tiles = (4, 24) if 4 * (height + 1) < mt.target.vector_registers else (2, 32)
    ahead = 6 // arithmetic.word
    return Strips(arithmetic, 2, registers, lines_ahead=ahead, tiles=tiles, height=height)


def multiply_deep(product, arithmetic):
    """It is compiled for the height that cuts the rows into the fewest even tiles."""
    most = most_height()
    wanted = mt.ceil_div(product.rows, max(mt.ceil_div(product.rows, most), 1))
    for height in mt.range_constexpr(FEWEST_DEEP, most + 1):
        if height == most or mt.specialize(wanted <= height):
            launch(product, deep_strips(arithmetic, height))
            return


def has_crowded_rows(b):
    """Whether they come round to the same set, give or take a few bytes, within three rows."""
    stride, near = b.stride[-2] % WAY_BYTES * b.dtype.itemsize, 12
    return min([(rows * stride + near) % WAY_BYTES for rows in (1, 2, 3)]) <= 2 * near


def multiply_spaced(product, arithmetic, is_crowded):
    """With the fewest rows, the processor follows a dozen streams better alone, or half as many if
    they are crowded."""
    is_least = product.rows < FEWEST_DEEP
    if mt.specialize(product.rows == 1 or (is_least and is_crowded)):
        launch(product, Strips(arithmetic, words=6, registers=4, lines_ahead=0, is_spaced=True))
    elif arithmetic.word == 1 and mt.specialize(is_least):
        launch(product, Strips(arithmetic, words=12, registers=2, lines_ahead=0, is_spaced=True))
    else:
        launch(product, Strips(arithmetic, words=8, registers=2, lines_ahead=8, is_spaced=True))


def multiply(product):
    arithmetic = arithmetic_of(product)
    is_wide = product.columns > arithmetic.width // 2
    is_crowded = has_crowded_rows(product.b)
    has_panel = product.columns >= arithmetic.width
    # Where this is not known, every height would be compiled.
    if is_known(product.rows >= FEWEST_DEEP and has_panel and not is_crowded):
        multiply_deep(product, arithmetic)
    elif mt.specialize(product.rows > FEW_ROWS and is_wide):
        launch(product, Strips(arithmetic, words=6, registers=4, lines_ahead=12, tiles=3))
    elif mt.specialize(product.columns <= SHORT_ROW):
        launch(product, Strips(arithmetic, words=8, registers=2, lines_ahead=16))
    else:
        multiply_spaced(product, arithmetic, is_crowded)
