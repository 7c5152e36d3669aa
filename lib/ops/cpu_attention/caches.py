"""Reads a cache of keys or of values, by rows or in *runs* of a few neighbouring rows."""

from collections.abc import Callable
from typing import Any

import muntin as mt
from muntin.ops.attention_problem import Paged
from muntin.ops.cpu_attention.problem import Block
from muntin.ops.cpu_attention.softmax import KEYS, keys_below
from muntin.ops.cpu_attention.tiles import copy_padded, lanes, round_up, transpose
from muntin.ops.cpu_matmul.arithmetic import scratch
from muntin.ops.product import is_contiguous

Rows = Callable[[int], mt.Tensor]
Runs = Callable[[int], Rows]


def run_length() -> int:
    """The scores of eight rows for this many keys take half of the registers."""
    return mt.target.vector_registers // 4


def storage_of(cache: Any) -> mt.Tensor:
    return cache.pages if isinstance(cache, Paged) else cache.tensor


def is_transposed(cache: Any) -> bool:
    tensor = storage_of(cache)
    return (
        not isinstance(cache, Paged) and is_contiguous(tensor, 2) and not is_contiguous(tensor, 3)
    )


def rows_from(block: Block, cache: Any, first: int) -> Rows:
    """The next KEYS rows. If they are stored transposed, they are turned in scratch memory."""
    batch, head = block.problem.sequence
    if not is_transposed(cache):
        return lambda i: cache.row(batch, head, first + i)
    matrix = cache.tensor[batch, head, :, :]
    turned = scratch((KEYS, round_up(max(matrix.shape[1], 1), lanes())), matrix.dtype)
    transpose(matrix.T[:, first : first + KEYS], turned)
    return lambda i: turned[i, :]


def run_at(block: Block, cache: Any, index: int) -> Rows:
    """Rows past the sequence's end may be any others, or padding.

    Where no run crosses a page, one look at the block table serves all of its rows.
    """
    (batch, head), length = block.problem.sequence, run_length()
    last = block.length - 1
    if not isinstance(cache, Paged):
        run = cache.tensor[batch, head, index * length : (index + 1) * length, :]
    elif cache.pages.shape[2] % length == 0:
        entry, part = divmod(min(index, last // length), cache.pages.shape[2] // length)
        run = cache.page(batch, head, entry)[part * length : (part + 1) * length, :]
    else:
        return lambda i: cache.row(batch, head, min(index * length + i, last))
    return lambda i: run[i, :]


def runs_from(block: Block, cache: Any, first: int, dtype: Any) -> Runs:
    """The next KEYS rows, to be read many times: a copy, unless contiguous and of this dtype."""
    tensor, length = storage_of(cache), run_length()
    if is_contiguous(tensor, 3) and tensor.dtype == dtype:
        return lambda run: run_at(block, cache, first // length + run)
    row = rows_from(block, cache, first)
    if is_transposed(cache) and tensor.dtype == dtype:
        return lambda run: lambda i: row(run * length + i)
    copies = scratch((KEYS, round_up(max(tensor.shape[3], 1), lanes())), dtype)
    for t in range(keys_below(block.stop, first)):
        copy_padded(row(t), copies[t, :])
    return lambda run: lambda i: copies[run * length + i, :]


def prefetch(row: mt.Tensor) -> None:
    if is_contiguous(row, 0):
        mt.prefetch(row)
