"""The inner loop of the wide and the narrow kernel: some rows of a, times packed panels of b.

A tile of sums stays in registers for the panels' whole depth. Each step loads one row of each
panel, and broadcasts a word from each of the tile's rows of a. Where a panel has too few columns to
fill registers, it is *folded*: a step takes several words, whose sums lie side by side until the
end.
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


def multiply_tile(rows, panels, fetch, tiling):
    """Of two lists. `fetch` is called with the start of each line of the rows."""
    arithmetic, step, width = tiling.arithmetic, tiling.step, len(panels) * tiling.width
    depth, line = min(rows[0].shape[0], tiling.depth), arithmetic.line
    # Less than a register of another dtype is converted best with the rest of its line.
    converts = rows[0].dtype != arithmetic.factor and step < arithmetic.lanes
    converted = scratch((tiling.height, line), arithmetic.factor) if converts else None

    def load(k, count, fill=None):
        return mt.stack([row[k : k + count].load(fill=fill) for row in rows])

    def add_step(sums, words, i):
        words = words.to(arithmetic.factor).reshape(tiling.height, 1, tiling.fold, -1)
        columns = mt.stack([panel[i, :, :].load() for panel in panels])
        return mt.vecdot(words, columns.reshape(width, tiling.fold, -1), sums)

    sums = mt.zeros((tiling.height, width, tiling.fold), arithmetic.total)
    steps, lines = line // step, depth // line
    for j in range(lines):
        fetch(j * line)
        if converts:
            converted.store(load(j * line, line))
        for i in range(steps):
            k = i * step
            words = converted[:, k : k + step].load() if converts else load(j * line + k, step)
            sums = add_step(sums, words, j * steps + i)
    for i in range(lines * steps, mt.ceil_div(depth, step)):
        sums = add_step(sums, load(i * step, step, fill=0.0), i)
    return sums.sum(axis=-1)
