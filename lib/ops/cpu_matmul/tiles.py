"""The inner loop of the wide and the narrow kernel: some rows of a, times packed panels of b.

A tile of sums stays in registers for the panels' whole depth. Each step loads one row of each
panel, and broadcasts a word from each of the tile's rows of a. Where a panel has too few columns to
fill registers, it is *folded*: a step takes several words, whose sums lie side by side until the
end. A tile may have several *pieces*, so that each can be folded as suits its width.
"""

from typing import Any

import muntin as mt
from muntin.ops.cpu_matmul.arithmetic import scratch

HEIGHT = 6  # of a tile that is as wide as the arithmetic allows


@mt.struct
class Tiling:
    arithmetic: Any
    height: Any  # of a tile
    panels: Any  # across a tile, at most
    width: Any  # of a panel
    fold: Any  # the words of each sum that one step takes
    steps: Any  # in a panel, at most

    @property
    def step(self):
        return self.fold * self.arithmetic.word

    @property
    def depth(self):
        return self.steps * self.step

    def room_for(self, panels):
        """The spare step keeps them in different sets of the cache."""
        return scratch((panels, self.steps + 1, self.width, self.step), self.arithmetic.factor)

    def chunk_of(self, depth):
        """How much of it to pack at once: even parts. They are plainly whole lines, so that the
        compiler knows each to begin on a byte of four-bit weights."""
        line = self.arithmetic.line
        lines = mt.ceil_div(depth, max(mt.ceil_div(depth, self.depth), 1) * line)
        return mt.clip(lines, 1, self.depth // line) * line


def load(rows, k, count, fill=None):
    return mt.stack([row[k : k + count].load(fill=fill) for row in rows])


@mt.struct
class Piece:
    """Some of a tile's columns: a list of panels that are folded alike."""

    panels: Any
    tiling: Any

    def zeros(self):
        tiling = self.tiling
        shape = tiling.height, len(self.panels) * tiling.width, tiling.fold
        return mt.zeros(shape, tiling.arithmetic.total)

    def add_step(self, sums, words, i):
        height, width, fold = sums.shape
        words = words.to(self.tiling.arithmetic.factor).reshape(height, 1, fold, -1)
        columns = mt.stack([panel[i, :, :].load() for panel in self.panels])
        return mt.vecdot(words, columns.reshape(width, fold, -1), sums)

    def add_line(self, sums, rows, j):
        arithmetic, step = self.tiling.arithmetic, self.tiling.step
        line, steps = arithmetic.line, arithmetic.line // step
        # Less than a register of another dtype is converted best with the rest of its line.
        converts = rows[0].dtype != arithmetic.factor and step < arithmetic.lanes
        if converts:
            converted = scratch((len(rows), line), arithmetic.factor)
            converted.store(load(rows, j * line, line))
        for i in range(steps):
            k = i * step
            words = (
                converted[:, k : k + step].load() if converts else load(rows, j * line + k, step)
            )
            sums = self.add_step(sums, words, j * steps + i)
        return sums

    def finish(self, sums, rest, depth):
        line, step = self.tiling.arithmetic.line, self.tiling.step
        for i in range(mt.ceil_div(depth % line, step)):
            words = rest[:, i * step : (i + 1) * step].load()
            sums = self.add_step(sums, words, depth // line * (line // step) + i)
        return sums.sum(axis=-1)


def depth_of(rows, tiling):
    return min(rows[0].shape[0], tiling.depth)


def rest_of(rows, tiling):
    """A copy of what follows their last whole line, with zeros after it."""
    depth, line = depth_of(rows, tiling), tiling.arithmetic.line
    rest = scratch((len(rows), line), tiling.arithmetic.factor)
    for k in range(depth // line * line, depth, line):
        rest.store(load(rows, k, line, fill=0.0))
    return rest


def multiply_tile(rows, pieces, fetch, rest=None):
    """Of two lists. `fetch` is called with the start of each line of the rows. Tiles that have the
    same rows may share their `rest`."""
    tiling = pieces[0].tiling
    depth, line = depth_of(rows, tiling), tiling.arithmetic.line
    sums = [piece.zeros() for piece in pieces]
    for j in range(depth // line):
        fetch(j * line)
        sums = [piece.add_line(sums[i], rows, j) for i, piece in enumerate(pieces)]
    rest = rest_of(rows, tiling) if rest is None else rest
    return mt.concatenate([each.finish(sums[i], rest, depth) for i, each in enumerate(pieces)], 1)
