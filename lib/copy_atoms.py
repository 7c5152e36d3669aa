"""Copy atoms, and their tilings over the threads of a block.

A thread's part of a tensor has the shape ((values of one atom, atoms in one tile), tiles...).
"""

import math
from typing import Any

import muntin as mt
import muntin.lib.instructions as instructions
from muntin.lib.tensors import require_kept, require_same_shape, sizes


@mt.struct
class CopyOp:
    """A way to copy, of any dtype. Only a matrix load or store has a size of its own."""

    instruction: Any = None


@mt.struct
class CopyAtom:
    """Its layouts take (thread, value) to a place among the elements that one use moves."""

    name: Any
    value_type: Any
    layout_src_tv: Any
    layout_dst_tv: Any

    @property
    def _layout_ref_tv(self) -> mt.Layout:
        """The side that a tiling describes: the destination, but for a matrix store."""
        return self.layout_src_tv if is_matrix_store(self.name) else self.layout_dst_tv


def CopyUniversalOp() -> CopyOp:
    return CopyOp()


def expect(value: Any, kind: type, what: str, maker: str) -> None:
    if not isinstance(value, kind):
        raise TypeError(f"this needs {what}", f"make one with {maker}")


def expect_dtype(dtype: Any) -> None:
    if not hasattr(dtype, "itemsize"):
        raise TypeError("this needs a dtype", "give one such as mt.f32, or a tensor's .dtype")


def is_matrix_load(name: Any) -> bool:
    return bool(name) and name.startswith("ldmatrix")


def is_matrix_store(name: Any) -> bool:
    return bool(name) and name.startswith("stmatrix")


def is_asynchronous(name: str) -> bool:
    return name.startswith(("cp.async", "global_load_lds"))


def expect_instruction(name: str, family: str) -> None:
    if name not in instructions.names():
        others = [each for each in instructions.names() if each.startswith(family)]
        raise ValueError(f"there is no atom '{name}'", f"use one of {', '.join(others)}")


def matrix_atom(op: CopyOp, dtype: Any) -> CopyAtom:
    is_transposed = op.instruction.endswith(".trans")
    if dtype.bits > 32 or dtype == mt.bool_ or (is_transposed and dtype.bits != 16):
        raise ValueError(
            f"'{op.instruction}' cannot move elements of {dtype.name}",
            "it moves numbers of up to 32 bits, and transposes only those of 16",
        )
    source, destination = [
        mt.upcast(layout, dtype.bits) for layout in instructions.layouts(op.instruction)
    ]
    return CopyAtom(op.instruction, dtype, source, destination)


def make_copy_atom(op: Any, dtype: Any, *, num_bits_per_copy: Any = None) -> CopyAtom:
    expect(op, CopyOp, "a copy operation", "mt.CopyUniversalOp(), mt.nvidia or mt.amd")
    expect_dtype(dtype)
    if is_matrix_load(op.instruction) or is_matrix_store(op.instruction):
        return matrix_atom(op, dtype)
    bits = num_bits_per_copy
    if bits is None:
        bits = 128 if op.instruction else dtype.bits
    if mt.const_expr(bits) < dtype.bits or bits % dtype.bits:
        raise ValueError(
            f"{bits} bits are not a whole number of {dtype.name} elements",
            f"make num_bits_per_copy a multiple of {dtype.bits}",
        )
    name = op.instruction and f"{op.instruction}.{bits // 8}"
    if name:
        expect_instruction(name, op.instruction)
    layout = mt.make_layout((1, bits // dtype.bits), stride=(0, 1))
    return CopyAtom(name, dtype, layout, layout)


# ---- Tilings ----


def expect_slice(tiling: Any) -> Any:
    if tiling.thread is None:
        raise ValueError("no thread has been chosen", "call .get_slice(mt.thread_idx.x) first")
    if tiling.thread < 0 or tiling.thread >= tiling.size:
        raise ValueError(
            f"a tiling of {tiling.size} threads has no thread {tiling.thread}",
            "launch with block= the tiling's .size, or keep the other threads out with an if",
        )
    return tiling.thread


def expect_rank(tensor: Any, rank: int) -> None:
    if mt.rank(tensor) < rank:
        raise ValueError(
            f"this takes a tensor of at least {rank} modes, not {mt.rank(tensor)}",
            "keep the tile's modes when you index it, as in t[:, :, stage]",
        )


def leaves(tree: Any) -> list[Any]:
    return [leaf for mode in tree for leaf in leaves(mode)] if isinstance(tree, tuple) else [tree]


@mt.struct
class TiledCopy:
    """layout_tv takes (thread, value) of _layout_ref_tv to a column-major place in the tile."""

    atom: Any
    layout_tv: Any
    tiler_mn: Any
    thread: Any = None

    @property
    def size(self) -> int:
        return mt.size(self.layout_tv, 0)

    @property
    def layout_src_tv_tiled(self) -> mt.Layout:
        return self._tiled(self.atom.layout_src_tv)

    @property
    def layout_dst_tv_tiled(self) -> mt.Layout:
        return self._tiled(self.atom.layout_dst_tv)

    def _tiled(self, side: mt.Layout) -> mt.Layout:
        """(thread, (value, atom)) to a place in the tile, on one side of the copy."""
        reference = self.atom._layout_ref_tv
        split = mt.zipped_divide(self.layout_tv, mt.product_each(reference))
        one = mt.composition(split[0], mt.composition(mt.right_inverse(reference), side))
        threads = mt.coalesce(mt.make_layout(one[0], split[1][0]))
        values = mt.make_layout(mt.coalesce(one[1]), mt.coalesce(split[1][1]))
        return mt.make_layout(threads, values)

    def get_slice(self, thread: Any) -> Any:
        return TiledCopy(self.atom, self.layout_tv, self.tiler_mn, thread)

    def partition(self, tensor: mt.Tensor, layout: mt.Layout) -> mt.Tensor:
        expect_rank(tensor, len(self.tiler_mn))
        tiles = mt.composition(mt.zipped_divide(tensor, self.tiler_mn), (layout, None))
        return tiles[(expect_slice(self), None), (...,)]

    def partition_S(self, tensor: mt.Tensor) -> mt.Tensor:
        return self.partition(tensor, self.layout_src_tv_tiled)

    def partition_D(self, tensor: mt.Tensor) -> mt.Tensor:
        return self.partition(tensor, self.layout_dst_tv_tiled)

    def _repeats(self, first: int) -> tuple[mt.Layout, list[int]]:
        """How a thread's values repeat after the first few: in what order, and how often along
        each mode of the tile."""
        values, tile = self.layout_tv[1], [mt.size(mode) for mode in self.tiler_mn]
        if mt.size(values) % first:
            raise ValueError(
                f"the copy has {mt.size(values)} values a tile, which fragments of {first} "
                "do not divide",
                "make the copy from the fragment's tiled MMA, with mt.make_tiled_copy_A, _B or _C",
            )
        # The gaps keep the modes of the tile from coalescing, so a stride tells which it is in.
        starts = [math.prod([2 * extent for extent in tile[:i]]) for i in range(len(tile) + 1)]
        places = mt.composition(mt.make_layout(tuple(tile), stride=tuple(starts[:-1])), values)
        rest = mt.logical_divide(places, first)[1]
        steps = list(zip(leaves(rest.shape), leaves(rest.stride), strict=True))
        return mt.make_layout_like(rest), [
            math.prod([extent for extent, stride in steps if starts[i] <= stride < starts[i + 1]])
            for i in range(len(tile))
        ]

    def retile(self, fragment: mt.Tensor) -> mt.Tensor:
        """A fragment of an MMA, in the shape that this copy gives a thread's part."""
        expect_rank(fragment, 1 + len(self.tiler_mn))
        first = mt.size(fragment, 0)
        order, counts = self._repeats(first)
        values = mt.logical_product(mt.make_layout(first), order)
        atoms = mt.logical_divide(values, mt.size(self.atom._layout_ref_tv, 1))
        tiles = mt.composition(mt.zipped_divide(fragment, (first, *counts)), (atoms, None))
        return tiles[None, (0, ...)]


def make_tiled_copy(atom: Any, layout_tv: mt.Layout, tiler_mn: Any) -> TiledCopy:
    expect(atom, CopyAtom, "a copy atom", "mt.make_copy_atom")
    if mt.rank(layout_tv) != 2 or not mt.is_static(layout_tv):
        raise ValueError(
            "a copy is tiled by a compile-time layout of two modes, (thread, value)",
            "build one with mt.make_layout_tv, or use mt.make_tiled_copy_tv",
        )
    for mode, what in enumerate(("threads", "values a thread")):
        given, needed = mt.size(layout_tv, mode), mt.size(atom._layout_ref_tv, mode)
        if given % needed:
            raise ValueError(
                f"the atom takes {needed} {what}, but the tiling has {given}",
                f"tile it over a multiple of {needed}, or use a smaller atom",
            )
    tiler = tiler_mn if isinstance(tiler_mn, tuple) else (tiler_mn,)
    places = math.prod([mt.size(mode) for mode in tiler])
    if mt.cosize(layout_tv) > places:
        raise ValueError(
            f"the layout of threads and values spans {mt.cosize(layout_tv)} places, but the tile "
            f"has {places}",
            "give the tile that mt.make_layout_tv gives with the layout",
        )
    return TiledCopy(atom, layout_tv, tiler)


def make_tiled_copy_tv(atom: Any, thr_layout: mt.Layout, val_layout: mt.Layout) -> TiledCopy:
    tiler, layout_tv = mt.make_layout_tv(thr_layout, val_layout)
    return make_tiled_copy(atom, layout_tv, tiler)


def make_fragment_like(model: Any, dtype: Any = None) -> mt.Tensor:
    return mt.make_rmem_tensor(model.shape, model.dtype if dtype is None else dtype)


# ---- Copying ----


def flat(view: mt.Tensor) -> mt.Tensor:
    """One mode, in which the values of each atom are neighbours."""
    return mt.group_modes(view, 0) if mt.rank(view) > 1 else view


def load_matrices(atom: CopyAtom, source: mt.Tensor, destination: mt.Tensor) -> None:
    length, count = mt.size(atom.layout_src_tv, 1), mt.size(atom.layout_dst_tv, 1)
    if sizes(source)[0] % length or mt.size(source) * count != mt.size(destination) * length:
        raise ValueError(
            f"'{atom.name}' makes {count} values of each row of {length}, but the source has "
            f"the shape {source.shape} and the destination {destination.shape}",
            "cut the source with partition_S, and the fragment with retile, of one tiled copy",
        )
    rows = mt.logical_divide(flat(source), length)
    parts = [
        instructions.load_matrix(atom.name, rows[:, i])
        for i in mt.range_constexpr(mt.size(source) // length)
    ]
    flat(destination).store(mt.concatenate(parts))


def store_matrices(atom: CopyAtom, source: mt.Tensor, destination: mt.Tensor) -> None:
    count, length = mt.size(atom.layout_src_tv, 1), mt.size(atom.layout_dst_tv, 1)
    if sizes(destination)[0] % length or mt.size(source) * length != mt.size(destination) * count:
        raise ValueError(
            f"'{atom.name}' makes a row of {length} of each {count} values, but the source has "
            f"the shape {source.shape} and the destination {destination.shape}",
            "cut the fragment with retile, and the destination with partition_D, of one tiled copy",
        )
    rows, parts = (
        mt.logical_divide(flat(destination), length),
        flat(source).load().reshape(-1, count),
    )
    for i in mt.range_constexpr(parts.shape[0]):
        instructions.store_matrix(atom.name, rows[:, i], parts[i])


def copy_by_instruction(
    atom: CopyAtom, source: mt.Tensor, destination: mt.Tensor, mask: Any, fill: Any, must_keep: bool
) -> None:
    require_same_shape(source, destination)
    kept = True if mask is None else mask.broadcast_to(tuple(sizes(source))).T.reshape(-1)
    source, destination = flat(source), flat(destination)
    if must_keep:
        require_kept(source, destination, kept)
    if atom.name.startswith("buffer_store"):
        values = source.load(mask=kept & destination.valid(), fill=fill)
    else:
        values = instructions.load(atom.name, source, kept & destination.valid(), fill)
    if atom.name.startswith("buffer_load"):
        destination.store(values, mask=kept)
    else:
        instructions.store(atom.name, destination, values, kept)


def is_zero(fill: Any) -> bool:
    return mt.is_static(fill) and fill == 0 and math.copysign(1, fill) > 0


def copy(
    atom: Any,
    source: mt.Tensor,
    destination: mt.Tensor,
    mask: Any,
    fill: Any,
    streaming: Any,
    must_keep: bool,
) -> None:
    """mt.copy with an atom, or a tiled copy."""
    if isinstance(atom, TiledCopy):
        atom = atom.atom
    expect(atom, CopyAtom, "a copy atom or a tiled copy first", "mt.make_copy_atom")
    if not atom.name:
        mt.copy(source, destination, mask=mask, fill=fill, streaming=streaming)
        return
    instructions.require(atom.name)
    for view in (source, destination):
        if view.dtype != atom.value_type:
            raise ValueError(
                f"this '{atom.name}' moves {atom.value_type.name}, not {view.dtype.name}",
                "make the atom with the tensors' dtype, and convert in registers",
            )
    if is_matrix_load(atom.name) or is_matrix_store(atom.name):
        if mask is not None or fill is not None:
            raise ValueError(
                f"'{atom.name}' takes no mask and no fill",
                "fill the tile when you copy it into shared memory",
            )
        (load_matrices if is_matrix_load(atom.name) else store_matrices)(atom, source, destination)
        return
    if is_asynchronous(atom.name) and fill is not None and not is_zero(fill):
        raise ValueError(
            f"'{atom.name}' can fill only with zeros", "give fill=0, or use mt.CopyUniversalOp()"
        )
    copy_by_instruction(atom, source, destination, mask, fill, must_keep)
