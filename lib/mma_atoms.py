"""Matrix multiply-add atoms, and their tilings over the threads of a block.

They compute d = a * b^T + c, where a is (m, k), b is (n, k), and c and d are (m, n). A thread's
part of an operand has the shape (values of one atom, repeats along each of its two modes).
"""

import itertools
import math
from typing import Any

import muntin as mt
import muntin.lib.instructions as instructions
from muntin.lib.copy_atoms import (
    expect,
    expect_dtype,
    expect_instruction,
    expect_rank,
    expect_slice,
    leaves,
    make_tiled_copy,
)
from muntin.lib.tensors import sizes

A, B, C = 0, 1, 2
MODES = ((0, 2), (1, 2), (0, 1))  # of (m, n, k), that each operand has


@mt.struct
class MmaAtom:
    """Each layout takes (thread, value) to a column-major place in its operand."""

    name: Any
    shape_mnk: Any
    input_type: Any
    accumulator_type: Any
    layouts: Any
    is_transposed: Any = False  # the instruction is given b and a, and so computes d^T

    @property
    def size(self) -> int:
        return mt.size(self.layouts[C], 0)

    @property
    def tv_layout_A(self) -> mt.Layout:
        return self.layouts[A]

    @property
    def tv_layout_B(self) -> mt.Layout:
        return self.layouts[B]

    @property
    def tv_layout_C(self) -> mt.Layout:
        return self.layouts[C]


def MmaUniversalOp(dtype: Any) -> MmaAtom:
    expect_dtype(dtype)
    return MmaAtom(None, (1, 1, 1), dtype, dtype, (mt.make_layout((1, 1)),) * 3)


def instruction_atom(name: str, shape: Any, input_type: Any, accumulator_type: Any) -> MmaAtom:
    expect_instruction(name, name.split(".")[0])
    return MmaAtom(name, tuple(shape), input_type, accumulator_type, instructions.layouts(name))


def transposed(atom: MmaAtom) -> MmaAtom:
    m, n, k = atom.shape_mnk
    a, b, c = atom.layouts
    layouts = (b, a, mt.composition(mt.make_layout((m, n), stride=(n, 1)), c))
    return MmaAtom(atom.name, (n, m, k), atom.input_type, atom.accumulator_type, layouts, True)


def make_mma_atom(op: Any) -> MmaAtom:
    """An operation states its dtypes, so it is an atom already."""
    expect(op, MmaAtom, "an MMA operation", "mt.MmaUniversalOp(dtype), mt.nvidia or mt.amd")
    return op


# ---- Tilings ----


def fragment(model: Any, dtype: Any) -> mt.Tensor:
    return mt.make_rmem_tensor(mt.shape(model), dtype)


@mt.struct
class TiledMma:
    """thr_layout_vmnk takes (thread of an atom, the atom's place along m, n and k) to a thread."""

    atom: Any
    thr_layout_vmnk: Any
    permutation_mnk: Any
    thread: Any = None

    @property
    def size(self) -> int:
        return mt.size(self.thr_layout_vmnk)

    @property
    def tv_layout_A_tiled(self) -> mt.Layout:
        return self._tiled(A)

    @property
    def tv_layout_B_tiled(self) -> mt.Layout:
        return self._tiled(B)

    @property
    def tv_layout_C_tiled(self) -> mt.Layout:
        return self._tiled(C)

    def get_tile_size(self, mode: int) -> int:
        return mt.size(self.permutation_mnk[mode])

    def tile(self, operand: int) -> tuple[int, ...]:
        return tuple(self.get_tile_size(mode) for mode in MODES[operand])

    def _spread(self, whole: Any, operand: int) -> Any:
        """A tensor or a layout as ((thread of an atom, atom), (value, repeats))."""
        modes = MODES[operand]
        expect_rank(whole, 2)
        whole = mt.logical_divide(whole, tuple(self.permutation_mnk[i] for i in modes))
        whole = mt.zipped_divide(whole, tuple(self.atom.shape_mnk[i] for i in modes))
        whole = mt.composition(whole, (self.atom.layouts[operand], None))
        counts = tuple(mt.size(self.thr_layout_vmnk, 1 + i) for i in modes)
        return mt.zipped_divide(whole, (mt.make_layout(self.atom.size), counts))

    def _tiled(self, operand: int) -> mt.Layout:
        """(thread, value) to a column-major place in the operand's tile."""
        spread = self._spread(mt.make_layout(self.tile(operand)), operand)
        atoms = [mt.make_layout(mt.size(self.thr_layout_vmnk, 1 + i), stride=0) for i in range(3)]
        for i, mode in enumerate(MODES[operand]):
            atoms[mode] = spread[0][1][i]
        places = mt.make_layout((spread[0][0], *atoms))
        threads = mt.composition(places, mt.right_inverse(self.thr_layout_vmnk))
        return mt.make_layout(threads, spread[1])

    def get_slice(self, thread: Any) -> Any:
        return TiledMma(self.atom, self.thr_layout_vmnk, self.permutation_mnk, thread)

    def partition(self, tensor: mt.Tensor, operand: int) -> mt.Tensor:
        index = mt.right_inverse(self.thr_layout_vmnk)(expect_slice(self))
        place = mt.idx2crd(index, mt.product_each(self.thr_layout_vmnk))
        atom = tuple(place[1 + i] for i in MODES[operand])
        return self._spread(tensor, operand)[(place[0], atom), (None, (...,))]

    def partition_A(self, tensor: mt.Tensor) -> mt.Tensor:
        return self.partition(tensor, A)

    def partition_B(self, tensor: mt.Tensor) -> mt.Tensor:
        return self.partition(tensor, B)

    def partition_C(self, tensor: mt.Tensor) -> mt.Tensor:
        return self.partition(tensor, C)

    def _partition_shape(self, shape: Any, operand: int) -> Any:
        values, repeats = self._spread(mt.make_layout(shape), operand)[1].shape
        return (values, *repeats)

    def partition_shape_A(self, shape: Any) -> Any:
        return self._partition_shape(shape, A)

    def partition_shape_B(self, shape: Any) -> Any:
        return self._partition_shape(shape, B)

    def partition_shape_C(self, shape: Any) -> Any:
        return self._partition_shape(shape, C)

    def matrix(self, part: mt.Tensor, operand: int) -> mt.Tensor:
        """A thread's part as (its rows, its columns), each in the order that the tile has them."""
        if mt.rank(part) != 3 or not mt.is_static(part.shape):
            raise ValueError(
                "this takes a part or a fragment of three compile-time modes",
                "cut it with the tiled MMA's partition_A or _C, and index any further modes",
            )
        height, width = [
            mt.size(part, 1 + i)
            * self.atom.shape_mnk[mode]
            * mt.size(self.thr_layout_vmnk, 1 + mode)
            for i, mode in enumerate(MODES[operand])
        ]
        # The gap keeps rows and columns from coalescing, so a stride tells which a leaf is of.
        tile = mt.make_layout((height, width), stride=(1, 2 * height))
        places = self._spread(tile, operand)[1]
        extents = leaves(places.shape)
        found = sorted(
            (stride, extents[i], math.prod(extents[:i]))
            for i, stride in enumerate(leaves(places.stride))
        )
        sides = [[each for each in found if (each[0] > height) == side] for side in (False, True)]
        shape, stride = [tuple((*[each[i] for each in side], 1) for side in sides) for i in (1, 2)]
        return mt.composition(part, mt.coalesce(mt.make_layout(shape, stride=stride), (1, 1)))

    def matrix_A(self, part: mt.Tensor) -> mt.Tensor:
        return self.matrix(part, A)

    def matrix_C(self, part: mt.Tensor) -> mt.Tensor:
        return self.matrix(part, C)

    def make_fragment_A(self, model: Any) -> mt.Tensor:
        return fragment(model, self.atom.input_type)

    def make_fragment_B(self, model: Any) -> mt.Tensor:
        return fragment(model, self.atom.input_type)

    def make_fragment_C(self, model: Any) -> mt.Tensor:
        return fragment(model, self.atom.accumulator_type)


def tile_order(wanted: Any, natural: int, letter: str) -> Any:
    if wanted is None:
        return natural
    if mt.size(wanted) % natural:
        raise ValueError(
            f"the tile has {mt.size(wanted)} along {letter}, where its atoms cover {natural}",
            f"make that entry of permutation_mnk a multiple of {natural}",
        )
    return wanted


def make_tiled_mma(
    op_or_atom: Any, atom_layout_mnk: Any = (1, 1, 1), permutation_mnk: Any = None
) -> TiledMma:
    atom = make_mma_atom(op_or_atom)
    atoms = atom_layout_mnk
    if not isinstance(atoms, mt.Layout):
        atoms = mt.make_layout(atoms)
    permutation = permutation_mnk or (None, None, None)
    is_sound = mt.is_static(atoms) and mt.size(mt.right_inverse(atoms)) == mt.size(atoms)
    if not is_sound or mt.rank(atoms) != 3 or len(permutation) != 3:
        raise ValueError(
            "atoms are tiled along (m, n, k), by a compile-time layout that numbers them from 0",
            "give atom_layout_mnk and permutation_mnk three modes each, such as (2, 2, 1)",
        )
    threads = mt.logical_product(mt.make_layout(atom.size), atoms)
    return TiledMma(
        atom,
        mt.make_layout((threads[0], *[threads[1][i] for i in range(3)])),
        tuple(
            tile_order(permutation[i], atom.shape_mnk[i] * mt.size(atoms, i), letter)
            for i, letter in enumerate("mnk")
        ),
    )


def copy_for(atom: Any, tiled_mma: Any, operand: int) -> Any:
    expect(tiled_mma, TiledMma, "a tiled MMA second", "mt.make_tiled_mma")
    return make_tiled_copy(atom, tiled_mma._tiled(operand), tiled_mma.tile(operand))


def make_tiled_copy_A(atom: Any, tiled_mma: Any) -> Any:
    return copy_for(atom, tiled_mma, A)


def make_tiled_copy_B(atom: Any, tiled_mma: Any) -> Any:
    return copy_for(atom, tiled_mma, B)


def make_tiled_copy_C(atom: Any, tiled_mma: Any) -> Any:
    return copy_for(atom, tiled_mma, C)


# ---- Multiplying ----


def operand_shape(atom: MmaAtom, view: mt.Tensor, operand: int, letter: str) -> tuple[int, ...]:
    """(values, repeats, repeats), in which the modes that the view lacks have one repeat."""
    if not isinstance(view, mt.Tensor):
        raise TypeError(f"{letter} is not a tensor", "make it with .make_fragment_A, _B or _C")
    shape, values = sizes(view), mt.size(atom.layouts[operand], 1)
    if len(shape) > 3 or not mt.is_static(shape) or shape[0] != values:
        raise ValueError(
            f"{letter} must have up to three compile-time modes, the first of {values} values",
            "cut it with the tiled MMA's partition_A, _B or _C, and index any further modes",
        )
    dtype = atom.accumulator_type if operand == C else atom.input_type
    if atom.name and not is_for_warpgroup(atom) and view.dtype != dtype:
        raise ValueError(
            f"'{atom.name}' takes {dtype.name} for {letter}, not {view.dtype.name}",
            "copy it into a fragment from .make_fragment_A, _B or _C, which converts it",
        )
    return (*shape, 1, 1)[:3]


def multiply(atom: MmaAtom, a: mt.Vector, b: mt.Vector, c: mt.Vector) -> mt.Vector:
    return instructions.multiply(atom.name, *((b, a) if atom.is_transposed else (a, b)), c)


def product_by_instruction(atom: MmaAtom, a: mt.Vector, b: mt.Vector, c: mt.Vector) -> mt.Vector:
    rows, columns, steps = [mt.range_constexpr(n) for n in (a.shape[1], b.shape[1], a.shape[2])]
    totals = [[c[:, i, j] for j in columns] for i in rows]
    for k in steps:
        lefts, rights = [a[:, i, k] for i in rows], [b[:, j, k] for j in columns]
        totals = [
            [multiply(atom, lefts[i], rights[j], totals[i][j]) for j in columns] for i in rows
        ]
    return mt.stack([mt.stack(row, axis=1) for row in totals], axis=1)


def is_for_warpgroup(atom: MmaAtom) -> bool:
    return bool(atom.name) and atom.name.startswith("wgmma")


def start_products(
    atom: MmaAtom, sums: mt.Tensor, a: mt.Tensor, b: mt.Tensor, accumulate: Any
) -> None:
    """By wgmma, which takes views: of registers, or of a whole operand in shared memory."""

    def part(view: mt.Tensor, operand: int, *repeats: int) -> mt.Tensor:
        values = view[(None, *repeats)[: mt.rank(view)]]
        whole = mt.make_layout(tuple(atom.shape_mnk[mode] for mode in MODES[operand]))
        return mt.composition(values, whole) if values.size == mt.size(whole) else values

    (rows, steps), columns = (*sizes(a), 1, 1)[1:3], (*sizes(b), 1)[1]
    for k, i, j in itertools.product(range(steps), range(rows), range(columns)):
        operands = part(sums, C, i, j), part(a, A, i, k), part(b, B, j, k)
        instructions.wgmma(atom.name, *operands, k > 0 or accumulate)


def gemm(
    atom: Any,
    d: mt.Tensor,
    a: mt.Tensor,
    b: mt.Tensor,
    c: mt.Tensor,
    *,
    wrap: Any = False,
    accumulate: Any = True,
) -> None:
    if isinstance(atom, TiledMma):
        atom = atom.atom
    expect(atom, MmaAtom, "an MMA atom or a tiled MMA first", "mt.make_tiled_mma")
    if is_for_warpgroup(atom):
        instructions.require_hopper(atom.name)
    elif atom.name:
        instructions.require(atom.name)
    left, right = operand_shape(atom, a, A, "a"), operand_shape(atom, b, B, "b")
    shape, result = operand_shape(atom, c, C, "c"), operand_shape(atom, d, C, "d")
    if left[2] != right[2] or shape[1:] != (left[1], right[1]) or result != shape:
        raise ValueError(
            f"the repeats do not agree: a has {left[1:]}, b {right[1:]}, c {shape[1:]} "
            f"and d {result[1:]}",
            "give a the repeats (m, k), b (n, k), and c and d (m, n)",
        )
    if is_for_warpgroup(atom):
        if c is not d:
            raise ValueError("wgmma adds to its sums in place", "pass one fragment as both d and c")
        start_products(atom, d, a, b, accumulate)
        return
    dtype = atom.accumulator_type
    lefts, rights = a.load().reshape(left), b.load().reshape(right)
    start = (
        c.load(mask=d.valid().reshape(tuple(sizes(c))) & bool(accumulate)).reshape(shape).to(dtype)
    )
    if not atom.name:
        total = mt.dot(lefts[0].to(dtype), rights[0].T.to(dtype), start[0]).reshape(shape)
    else:
        total = product_by_instruction(atom, lefts, rights, start)
        if not dtype.is_float:
            # The instruction wraps, but what one call adds fits 32 bits: so this is the true sum.
            total = start + mt.wrap(total - start, dtype)
    if mt.const_expr(wrap) and not dtype.is_float:
        total = mt.wrap(total, dtype)
    d.store(total.reshape(tuple(sizes(d))))
