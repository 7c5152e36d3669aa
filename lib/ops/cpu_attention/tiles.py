"""Moving tiles into the shapes and dtypes that a CPU multiplies."""

from collections.abc import Callable
from typing import Any

import muntin as mt


def lanes() -> int:
    return mt.target.vector_bits // 32


def operand_for(dtype: Any) -> Any:
    """The dtype that the CPU multiplies such inputs in."""
    return dtype if dtype == mt.bf16 and mt.target.has_bf16_dot else mt.f32


def round_up(size: int, multiple: int) -> int:
    return mt.ceil_div(size, multiple) * multiple


def in_pieces(action: Callable[[slice], None], size: int, length: int) -> None:
    """The last piece is made apart, so that the loop's need no masks."""
    for i in range(size // length):
        action(slice(i * length, (i + 1) * length))
    if size % length:
        action(slice(size // length * length, size))


def copy_padded(row: mt.Tensor, into: mt.Tensor) -> None:
    mt.copy(row[: mt.size(into)], into, fill=0.0)


def transpose(source: mt.Tensor, destination: mt.Tensor) -> None:
    """Into whole squares, with zeros where the source has nothing."""
    n = lanes()
    for j in range(destination.shape[1] // n):
        for i in range(destination.shape[0] // n):
            square = source[j * n : (j + 1) * n, i * n : (i + 1) * n].load(fill=0.0)
            mt.local_tile(destination, (n, n), (i, j)).store(square.T)


def paired(first: mt.Vector, second: mt.Vector) -> mt.Vector:
    """Weights as words of two bf16. Ties round up, and a NaN may be lost: the sums keep it."""
    low, high = (mt.wrap(each.bitcast(mt.u32) + 0x8000, mt.u32) for each in (first, second))
    return (high & 0xFFFF0000 | low >> 16).bitcast(mt.f32)


def words(tensor: mt.Tensor) -> mt.Tensor:
    """With each pair as one element."""
    return mt.recast_tensor(tensor, mt.f32)[..., 0]
