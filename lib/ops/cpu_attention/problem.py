"""What the two kernels share: which rows and keys a block takes, and where its results go."""

from typing import Any

import muntin as mt
from muntin.ops.attention_problem import Problem, horizon, normaliser, shift_for
from muntin.ops.cpu_attention.softmax import KEYS, as_bias, greater
from muntin.ops.cpu_attention.tiles import in_pieces, lanes, round_up


@mt.struct
class Block:
    """Some rows of one key head, and the keys from `start` to `stop`. Its rows count from 0."""

    problem: Any
    partials: Any
    first_row: Any
    rows: Any
    length: Any
    start: Any
    stop: Any

    def number(self, row: int) -> int:
        """Among the key head's rows. One that it lacks stands for the nearest that it has."""
        return mt.clip(self.first_row + row, 0, self.problem.rows - 1)

    def query(self, row: int) -> mt.Tensor:
        return self.problem.row_of(self.problem.q, self.number(row))

    def limit(self, row: int) -> int:
        """The row sees the block's keys below this."""
        return min(horizon(self.problem, self.length, self.number(row)), self.stop)

    def bias(self, row: int, first: int) -> mt.Vector:
        """What the mask adds to the row's scores for KEYS keys."""
        mask = self.problem.mask
        place = self.problem.place(self.number(row))[4 - mask.ndim :]
        indices = [min(i, size - 1) for i, size in zip(place, mask.shape[:-1], strict=True)]
        entries = mask[(*indices, None)]
        if mt.size(entries) == 1:
            return as_bias(mt.full((KEYS,), entries[0], mask.dtype))
        return as_bias(entries[first : first + KEYS].load(fill=0))

    def finish(self, row: int, totals: mt.Tensor, greatest: Any, total: Any) -> None:
        """`totals` are the row's weighted sums of this block's values, with padding after them."""
        size, factor = self.problem.out.shape[-1], normaliser(total)

        def write(result: mt.Tensor) -> None:
            def scale(piece: slice) -> None:
                result[piece] = totals[piece].load() * factor

            in_pieces(scale, size, 8 * lanes())

        if mt.block_idx.y >= self.partials.shape[2]:
            write(self.problem.row_of(self.problem.out, self.number(row)))
        else:
            partial = self.partials[mt.block_idx.z, self.number(row), mt.block_idx.y, :]
            write(partial)
            partial[size], partial[size + 1] = greatest, total


def this_block(
    problem: Problem, partials: mt.Tensor, share: int, height: int, most: int, unit: int = 1
) -> Block:
    """It has `height` rows, which is no more than `most`, and starts at a multiple of `unit`."""
    # Under a causal mask the last rows take longest. So they come first, and in whole tiles.
    end = round_up(problem.rows, unit) - mt.block_idx.x * height
    first_row, end = max(end - height, 0), min(end, problem.rows)
    rows = mt.clip(end - first_row, 1, most)
    length = problem.keys.length(problem.sequence[0])
    start = mt.clip(mt.block_idx.y * share, 0, length)
    stop = min(start + share, horizon(problem, length, end - 1))
    return Block(problem, partials, first_row, rows, length, start, stop)


@mt.kernel
def merge_parts(problem: Any, partials: mt.Tensor) -> None:
    """Averages a row's partial results, each by the weight of its keys."""
    parts = partials[mt.block_idx.z, mt.block_idx.x, :, :]
    size = problem.out.shape[-1]
    greatest = mt.f32(-mt.inf)
    for part in range(parts.shape[0]):
        greatest = greater(parts[part, size], greatest)

    result = problem.row_of(problem.out, mt.block_idx.x)
    for d in range(0, size, 64):
        total, sums = mt.zeros((64,), mt.f32), mt.f32(0.0)
        for part in range(parts.shape[0]):
            weight = parts[part, size + 1] * mt.exp(parts[part, size] - shift_for(greatest))
            total += weight * parts[part, d : d + 64].load(fill=0.0)
            sums += weight
        result[d : d + 64] = total * normaliser(sums)
