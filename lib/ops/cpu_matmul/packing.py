"""Copies of b in the order in which tiles use it: panels[p, i, n, :] is what step i takes from
column n of panel p."""

import math

import muntin as mt
from muntin.ops.product import is_contiguous

ROWS = 8  # of b, that are copied together


def pack_rows(b, panels, depth, count, tiling):
    """For a b whose rows are contiguous. The rows of each step are interleaved."""
    step, width = tiling.step, tiling.width
    steps, across = max(ROWS // step, 1), mt.clip(tiling.arithmetic.line // width, 1, tiling.panels)
    for i in range(0, mt.ceil_div(depth, step), steps):
        rows, upcoming = [b[j * step : (j + steps) * step, :] for j in (i, i + steps)]
        for first in range(0, count, across):
            columns = slice(first * width, (first + across) * width)
            mt.prefetch(upcoming[:, columns])
            values = rows[:, columns].load(fill=0.0).reshape(steps, step, across, width)
            panels[first : first + across, i : i + steps, :, :] = values.transpose(2, 0, 3, 1)


def pack_columns(load, panels, depth, count, tiling):
    """For one whose columns are. Squares of steps are transposed in registers."""
    steps = tiling.arithmetic.lanes // tiling.fold
    length, width = steps * tiling.step, math.gcd(tiling.width, steps)
    for panel in range(count):
        for n in range(0, tiling.width, width):
            for i in range(mt.ceil_div(depth, length)):
                square = load(panel * tiling.width + n, width, i * length, length)
                square = square.to(panels.dtype).reshape(width, steps, -1).transpose(1, 0, 2)
                panels[panel, i * steps : (i + 1) * steps, n : n + width, :] = square


def pack(b, start, left, *rest):
    """Fills `count` panels to `depth`, from row `start` and column `left` of b."""

    def of_floats(n, width, k, length):
        return b.T[left + n : left + n + width, start + k : start + k + length].load(fill=0.0)

    def of_integers(n, width, k, length):
        return b.load(slice(left + n, left + n + width), start + k, length)

    if not isinstance(b, mt.Tensor):
        pack_columns(of_integers, *rest)
    elif is_contiguous(b, 0):
        pack_columns(of_floats, *rest)
    else:
        pack_rows(b[start:, left:], *rest)
