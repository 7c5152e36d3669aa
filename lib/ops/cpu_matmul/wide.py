"""The general kernel. A block packs some columns of b into the second cache, in panels that are one
register wide, and streams rows of a past them. A tile's rows meet a few panels in each *turn*.

A few last columns would leave most of a panel's lanes idle. They are the *fringe*, which is folded,
and whose tiles the workers take in rotation.
"""

import math
from typing import Any

import muntin as mt
from muntin.ops.cpu_matmul.arithmetic import LINE_BYTES, arithmetic_of, scratch
from muntin.ops.cpu_matmul.blocks import MOST_PANELS, MOST_TILES, cut_for
from muntin.ops.cpu_matmul.packing import pack
from muntin.ops.cpu_matmul.tiles import HEIGHT, Piece, Tiling, multiply_tile, rest_of
from muntin.ops.product import in_rows, is_contiguous

STEPS = 1024  # in a panel, at most
SLAB = 8  # tiles whose rows of a are copied together, if they are not contiguous
SLAB_STEPS = 384  # in a panel then, so that a copy meets more of them
SLAB_COLUMNS = 640  # of b, past which all of a is copied first
FRINGE_STEPS = 96  # from which folding repays the adding up of its lanes
FETCHING_TILES = 16  # the last of a block, which fetch what is packed next


@mt.struct
class Chunk:
    """The part of a product's depth that is packed."""

    product: Any
    start: Any
    stop: Any

    @property
    def a(self):
        return self.product.a[:, self.start : self.stop]

    @property
    def is_last(self):
        return self.stop >= self.product.depth

    def pack(self, left, panels, count, tiling):
        pack(self.product.b, self.start, left, panels, self.stop - self.start, count, tiling)

    def finish(self, sums, partial, row, left, right):
        """Sums wait in `partial` for the next chunk. Lines past `right` are not touched even under
        a mask, since they may be another worker's."""
        if self.start > 0:
            sums += partial.load()
        if not self.is_last:
            partial.store(sums)
            return
        part = self.product.writing(slice(None), slice(left, right))
        line = LINE_BYTES // part.out.dtype.itemsize
        for n in mt.range_constexpr(0, sums.shape[1], line):
            if n < right - left:
                part.store(sums[:, n : n + line], row, n)


# ---- A tile's rows of a, and a function that fetches later ones, line by line ----


def rows_in_place(a, row):
    def fetch(k):
        mt.prefetch(a[row + HEIGHT : row + 2 * HEIGHT, k : k + 1])

    # Past the edge, the last row stands in. So the inner loop has no masks.
    return [a[min(row + i, a.shape[0] - 1), :] for i in range(HEIGHT)], fetch


def rows_in_slab(a, row, place, tiling):
    """The first of a slab's tiles copies the rows of all of them."""
    line, size, depth = tiling.arithmetic.line, SLAB * HEIGHT, min(a.shape[1], tiling.depth)
    slab, side = scratch((size, tiling.depth + line), a.dtype), math.gcd(size, line)
    for k in range(0, depth if place == 0 else 0, line):
        for i in range(0, size, side):
            square = a.T[k : k + line, row + i : row + i + side].load(fill=0.0)
            slab[i : i + side, k : k + line] = square.T

    def fetch(k):
        first, top = k + place * line // SLAB, row + (SLAB - place) * HEIGHT
        mt.prefetch(a.T[first : first + line // SLAB, top : top + size + 1])

    return [slab[place * HEIGHT + i, :depth] for i in range(HEIGHT)], fetch


# ---- Turns ----


def fetch_panels(chunk, block, tile, first, k, tiling):
    """A piece of what the same turn and line will take from the next chunk, or the next block."""
    b, line, width = chunk.product.b, tiling.arithmetic.line, tiling.arithmetic.width
    piece = tile - max(block.tiles - FETCHING_TILES, 0)
    if isinstance(b, mt.Tensor) and piece >= 0 and not (chunk.is_last and block.is_last):
        k, first = (k, first + block.count) if chunk.is_last else (k + chunk.stop, first)
        n = (block.base + first) * tiling.width
        if is_contiguous(b, 0):
            runs = b.T[n : n + width, k : k + line]
        else:
            runs = b[k : k + line, n : n + width + 1]  # the last may be on one more line
        count = mt.ceil_div(runs.shape[0], FETCHING_TILES)
        mt.prefetch(runs[piece * count : (piece + 1) * count, :])


def multiply_panels(rows, rest, panels, first, count, fetch, tiling):
    """A whole tile's sums, of which those of `count` panels are wanted. Fewer than half would be
    hardly faster, so there the last is repeated."""
    least = tiling.panels // 2

    def of(some):
        last = max(count - 1, 0) if some == least else some
        piece = Piece([panels[first + min(i, last), ...] for i in range(some)], tiling)
        return multiply_tile(rows, [piece], fetch, rest)

    for some in mt.range_constexpr(least, tiling.panels):
        if count <= some:
            others = HEIGHT, (tiling.panels - some) * tiling.width
            return mt.concatenate([of(some), mt.zeros(others, tiling.arithmetic.total)], axis=1)
    return of(tiling.panels)


def take_turns(chunk, block, tile, rows, rest, fetch_rows, panels, tiling):
    """The last few are each a panel short, since a narrower one would not keep the multipliers
    busy."""
    across, (begin, end) = tiling.panels, block.panels_of(tile)
    shape = MOST_TILES, MOST_PANELS // across + 1, HEIGHT, across * tiling.width
    partial, turns = scratch(shape, tiling.arithmetic.total), mt.ceil_div(end - begin, across)

    def start_of(turn):
        return mt.clip(end - (across - 1) * (turns - turn), begin, begin + turn * across)

    def take(turn, first, last):
        def fetch(k):
            if turn == 0:
                fetch_rows(k)
            fetch_panels(chunk, block, tile, first, k, tiling)

        if chunk.start > 0:
            mt.prefetch(partial[tile, turn, ...])
        sums = multiply_panels(rows, rest, panels, first, last - first, fetch, tiling)
        left, right = [(block.base + panel) * tiling.width for panel in (first, last)]
        chunk.finish(sums, partial[tile, turn, ...], block.top + tile * HEIGHT, left, right)

    for turn in range(turns):
        take(turn, start_of(turn), start_of(turn + 1))


# ---- The fringe ----


def folded(tiling):
    """A column to each register of a tile's row."""
    lanes = tiling.arithmetic.lanes
    return Tiling(tiling.arithmetic, HEIGHT, 1, tiling.panels, lanes, tiling.steps // lanes)


def most_in_fringe(tiling):
    """Of folded panels."""
    return tiling.width // 2 // tiling.panels


def fringe_of(product, tiling):
    """Where it begins, and its folded panels."""
    whole, rest = divmod(product.columns, tiling.width)
    count = mt.ceil_div(rest, tiling.panels)
    if whole and count <= most_in_fringe(tiling) and product.depth >= FRINGE_STEPS * tiling.step:
        return whole * tiling.width, count
    return product.columns, 0


# ---- Blocks ----


@mt.kernel
def multiply_block(products, cut):
    product, tiling, x = products.at(mt.block_idx.z), cut.tiling, mt.block_idx.x
    block, size = cut.block(product, x, mt.block_idx.y), tiling.chunk_of(product.depth)
    panels = tiling.room_for(MOST_PANELS + tiling.panels + 1)
    fringe, (fringe_left, fringe_count) = folded(tiling), fringe_of(product, tiling)
    fringe_room = max(most_in_fringe(tiling), 1)
    fringe_panels = fringe.room_for(fringe_room)
    partial = scratch((MOST_TILES, fringe_room, HEIGHT, fringe.width), tiling.arithmetic.total)

    for start in range(0, max(product.depth, 1), size):
        chunk = Chunk(product, start, min(start + size, product.depth))
        chunk.pack(block.base * tiling.width, panels, block.packed, tiling)
        if fringe_count > 0 and block.is_last:
            chunk.pack(fringe_left, fringe_panels, fringe_count, fringe)
        for tile in range(block.tiles):
            row = block.top + tile * HEIGHT
            if is_contiguous(product.a, 1):
                rows, fetch = rows_in_place(chunk.a, row)
            else:
                rows, fetch = rows_in_slab(chunk.a, row, tile % SLAB, tiling)
            rest = rest_of(rows, tiling)
            take_turns(chunk, block, tile, rows, rest, fetch, panels, tiling)
            for i in range(fringe_count if cut.has_turn(x, tile) else 0):
                piece = Piece([fringe_panels[i, ...]], fringe)
                sums = multiply_tile(rows, [piece], lambda k: None, rest)
                left = fringe_left + i * fringe.width
                chunk.finish(sums, partial[tile, i, ...], row, left, left + fringe.width)


def launch(product, steps):
    if product.is_empty:
        return
    arithmetic = arithmetic_of(product)
    lanes = arithmetic.lanes
    tiling = Tiling(arithmetic, HEIGHT, arithmetic.width // lanes, lanes, 1, steps)
    cut = cut_for(product, mt.ceil_div(fringe_of(product, tiling)[0], lanes), tiling)
    multiply_block(product, cut).launch(grid=cut.grid(product))


def multiply(product):
    if not is_contiguous(product.a, -1) and mt.specialize(product.columns <= SLAB_COLUMNS):
        launch(product, SLAB_STEPS)
    else:
        launch(product.with_factors(in_rows(product.a), product.b), STEPS)
