"""Attention for many rows and keys, where the time goes into two matrix products.

Lanes run across rows, a *panel* of them at a time, so everything here is transposed: scores are
keys @ queries.T, and totals are values.T @ weights. The softmax then never crosses lanes, and keys
and values, whose elements are broadcast, need no transposing. Only queries and results do, once.
"""

from typing import Any

import muntin as mt
from muntin.ops.attention_problem import shift_for
from muntin.ops.cpu_attention.caches import rows_from
from muntin.ops.cpu_attention.problem import Block, this_block
from muntin.ops.cpu_attention.softmax import KEYS, greater, keys_below, masked, weight
from muntin.ops.cpu_attention.tiles import (
    copy_padded,
    lanes,
    operand_for,
    paired,
    round_up,
    transpose,
    words,
)
from muntin.ops.cpu_matmul.arithmetic import scratch

MOST_PANELS = 8  # of a block: enough that copying keys and values costs little beside multiplying


def tile_height() -> int:
    """Of the sums that stay in registers. A tile is as wide as a panel."""
    return 8 if mt.target.vector_bits == 512 else 4


def panel_width() -> int:
    """Its tile takes 16 of 32 registers, or 12 of 16."""
    return 16 * lanes() // tile_height() if mt.target.vector_registers == 32 else 3 * lanes()


def product(a: mt.Tensor, b: mt.Tensor, tile: mt.Vector, depth: int) -> mt.Vector:
    """a is (height, depth / pair, pair), and b is (depth / pair, width, pair)."""
    for k in mt.range(mt.ceil_div(depth, b.shape[2]), unroll=4):
        tile = mt.vecdot(a[:, k, :].load()[:, None], b[k, :, :].load(), tile)
    return tile


@mt.struct
class Panel:
    """The state of an online softmax, with a column for each row from `top` on.

    Panels end at the block's last row, so `top` may be negative. Spare columns repeat row 0.
    """

    top: Any
    queries: Any
    totals: Any
    greatest: Any
    sums: Any
    limits: Any  # each row sees the keys below its own


def begin(block: Block, panel: Panel, plain: mt.Tensor) -> None:
    depth, width, _ = panel.queries.shape
    for row in range(width):
        into = mt.recast_tensor(plain[row, :depth], panel.queries.dtype)
        copy_padded(block.query(panel.top + row), into)
        panel.limits[row] = block.limit(panel.top + row)
    transpose(plain[:, :depth], words(panel.queries))
    panel.totals[:, :], panel.greatest[:], panel.sums[:] = 0.0, -mt.inf, 0.0


def end(block: Block, panel: Panel, plain: mt.Tensor) -> None:
    size, width = panel.totals.shape
    transpose(panel.totals, plain[:, :size])
    for row in range(max(-panel.top, 0), width):
        block.finish(panel.top + row, plain[row, :], panel.greatest[row], panel.sums[row])


def read_mask(block: Block, top: int, first: int, plain: mt.Tensor, into: mt.Tensor) -> bool:
    """Whether any of these keys is left for the panel."""
    hidden = mt.ones((KEYS,), mt.bool_)
    for row in range(plain.shape[0]):
        bias = block.bias(top + row, first)
        plain[row, :KEYS] = bias
        hidden &= bias == -mt.inf
    if hidden.all():
        return False
    transpose(plain[:, :KEYS], into)
    return True


def score(
    block: Block, panel: Panel, first: int, count: int, keys: mt.Tensor, scores: mt.Tensor
) -> mt.Vector:
    """Writes the scores over what the mask left there. Gives each row's greatest so far."""
    problem, height, width = block.problem, tile_height(), scores.shape[1]
    greatest = panel.greatest.load()
    seen_by_all = keys_below(panel.limits[0], first)
    for step in range(mt.ceil_div(count, height)):
        some = slice(step * height, (step + 1) * height)
        tile = mt.zeros((height, width), mt.f32)
        tile = product(keys[some, :, :], panel.queries, tile, problem.q.shape[-1])
        tile *= problem.scale
        if problem.mask is not None:
            tile = masked(tile, scores[some, :].load())
        if some.stop > seen_by_all:
            tokens = first + some.start + mt.arange(height)
            tile = mt.where(tokens[:, None] < panel.limits.load(), tile, -mt.inf)
        scores[some, :] = tile
        for i in mt.range_constexpr(height):
            greatest = greater(tile[i], greatest)
    return greatest


def weigh(
    panel: Panel, count: int, greatest: mt.Vector, scores: mt.Tensor, weights: mt.Tensor
) -> mt.Vector:
    """Gives what the totals so far must be multiplied by, now that `greatest` may have risen."""
    pair, shift = weights.shape[2], shift_for(greatest)
    decay = mt.exp(panel.greatest.load() - shift)
    sums = panel.sums.load() * decay
    for k in range(mt.ceil_div(count, pair)):
        some = scores[k * pair : (k + 1) * pair, :].load() - shift
        some = weight(some, is_rough=pair > 1)
        words(weights)[k, :] = some[0] if pair == 1 else paired(some[0], some[1])
        sums += some.sum(axis=0)
    panel.greatest[:], panel.sums[:] = greatest, sums
    return decay


def add_values(
    panel: Panel, size: int, count: int, decay: mt.Vector, weights: mt.Tensor, values: mt.Tensor
) -> None:
    height, transposed = tile_height(), mt.select(values, (1, 0, 2))
    for d in range(0, size, height):
        some = slice(d, d + height)
        tile = panel.totals[some, :].load() * decay
        panel.totals[some, :] = product(transposed[some, :, :], weights, tile, count)


def read_cache(block: Block, first: int, keys: mt.Tensor, values: mt.Tensor) -> None:
    """A last tile's spare keys and values are zeros."""
    _, size, pair = values.shape
    count = keys_below(block.stop, first)
    key = rows_from(block, block.problem.keys, first)
    value = rows_from(block, block.problem.values, first)
    for t in range(count):
        copy_padded(key(t), mt.coalesce(keys[t, :, :].T))
    for t in range(count, round_up(count, tile_height())):
        keys[t, :, :] = 0.0
    piece = min(size, 64)
    for t in range(0, count, pair):
        for d in range(0, size, piece):
            some = slice(d, d + piece)
            rows = [value(t)[some].load(fill=0.0)]
            if pair > 1:
                rows.append(
                    value(t + 1)[some].load(fill=0.0) if t + 1 < count else mt.zeros_like(rows[0])
                )
            values[t // pair, some, :] = mt.stack(rows, axis=1)


@mt.kernel
def prefill(problem: Any, partials: mt.Tensor, share: int, height: int) -> None:
    most, width = MOST_PANELS, panel_width()
    block = this_block(problem, partials, share, height, most * width)
    operand = operand_for(problem.q.dtype)
    pair = 32 // operand.bits  # neighbours along a summed axis that one lane multiplies at once
    depth = round_up(mt.ceil_div(problem.q.shape[-1], pair), lanes())
    value_size = round_up(max(problem.out.shape[-1], 1), lanes())
    queries = scratch((most, depth, width, pair), operand)
    totals = scratch((most, value_size, width), mt.f32)
    greatest, sums = scratch((most, width), mt.f32), scratch((most, width), mt.f32)
    limits = scratch((most, width), mt.i64)
    keys = scratch((KEYS, depth, pair), operand)
    values = scratch((KEYS // pair, value_size, pair), operand)
    weights = scratch((KEYS // pair, width, pair), operand)
    scores = scratch((KEYS, width), mt.f32) if pair > 1 else words(weights)
    plain = scratch((width, max(depth, value_size, KEYS)), mt.f32)  # rows, before they are turned

    def panel_at(i: int) -> Panel:
        return Panel(
            block.rows - (i + 1) * width,
            queries[i, ...],
            totals[i, :, :],
            greatest[i, :],
            sums[i, :],
            limits[i, :],
        )

    panels = mt.ceil_div(block.rows, width)
    for i in range(panels):
        begin(block, panel_at(i), plain)

    for first in range(block.start, block.stop, KEYS):
        read_cache(block, first, keys, values)
        for i in range(panels):
            panel = panel_at(i)
            count = keys_below(panel.limits[width - 1], first)
            if count == 0:
                continue
            if problem.mask is not None and not read_mask(block, panel.top, first, plain, scores):
                continue
            best = score(block, panel, first, count, keys, scores)
            decay = weigh(panel, count, best, scores, weights)
            add_values(panel, problem.out.shape[-1], count, decay, weights, values)

    for i in range(panels):
        end(block, panel_at(i), plain)
