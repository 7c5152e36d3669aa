"""How the kernels multiply on the target at hand."""

from typing import Any

import muntin as mt

LINE_BYTES = 64


@mt.struct
class Arithmetic:
    """A *word* is the neighbouring terms of a sum that one lane takes in one instruction."""

    factor: Any  # the dtype that is multiplied
    total: Any  # and that of the sums

    @property
    def word(self):
        return self.total.bits // self.factor.bits

    @property
    def lanes(self):
        return mt.target.vector_bits // self.total.bits

    @property
    def width(self):
        """The lanes in a row of a tile. Six rows of them fill three quarters of the registers."""
        return self.lanes * mt.target.vector_registers // 8

    @property
    def line(self):
        """The factors in a line of the cache."""
        return LINE_BYTES // self.factor.itemsize


def arithmetic_of(product):
    dtypes = product.a.dtype, product.b.dtype
    if mt.f64 in dtypes:
        return Arithmetic(mt.f64, mt.f64)
    has_pairs = mt.target.has_bf16_dot and dtypes == (mt.bf16, mt.bf16)
    return Arithmetic(mt.bf16 if has_pairs else mt.f32, mt.f32)


def scratch(shape, dtype):
    row_major = mt.make_ordered_layout(shape, tuple(reversed(range(len(shape)))))
    return mt.shared(row_major, dtype, align=LINE_BYTES)


def parts_for(size, multiple, most):
    """The fewest parts, in a multiple of `multiple`, that hold `size` with `most` in each."""
    return mt.ceil_div(size, max(multiple * most, 1)) * multiple


def share(size, multiple, most):
    """The size of those parts, if they are even."""
    return min(max(mt.ceil_div(size, max(parts_for(size, multiple, most), 1)), 1), most)


def dealt(size, part, parts, most):
    """Where one of some even parts begins, and its size. Neighbouring parts even out too."""
    each, spare = divmod(size, max(parts, 1))
    before, after = [i * spare // max(parts, 1) for i in (part, part + 1)]
    return part * min(each, most) + before, mt.clip(each + after - before, 0, most)
