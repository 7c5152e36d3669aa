"""The loops of a CPU's fused kernel whose rows go in batches, as src/fuse/batches.c lays out.

Each row's sweep leaves a register of partial totals. Those of a group of rows are combined
together, and so is what follows from them: no row waits for its own division or square root.
"""

from typing import Any

import muntin as mt
from muntin.lib.schedules import Plan, Sweep, combined, only_real

GROUP = 16  # rows; and the lanes of each one's partial totals


def partial_totals(sweep: Sweep, row: Any) -> Any:
    shape, _ = sweep.begin(row)
    (axis,), totals = sweep.loops.tiled, tuple(each.start(shape) for each in sweep.reductions)
    for first in axis.steps(0):
        indices = axis.indices(first, 0)
        values = sweep.turn(row, 0, indices)
        if first + axis.width == axis.run:
            values = only_real(sweep, indices < axis.extent, values)
        totals = combined(sweep, totals, values)
    pairs = zip(sweep.reductions, totals, strict=True)
    return [getattr(total.reshape(-1, GROUP), each.name)(0) for each, total in pairs]


def group_totals(sweep: Sweep, partials: Any, slots: mt.Vector) -> Any:
    pairs = zip(sweep.reductions, partials, strict=True)
    return [
        getattr(table[mt.arange(GROUP), slots[:, None]], each.name)(-1) for each, table in pairs
    ]


@mt.kernel
def fused(plan: Any) -> None:
    stashes = [mt.shared(plan.stash_length, dtype) for dtype in plan.stashes]
    kept = [[mt.shared(plan.batch, dtype) for dtype in sweep.handed] for sweep in plan.sweeps]
    start = mt.block_idx.x * plan.batch
    count = min(plan.batch, plan.rows.last - start)

    def rows_at(slots: Any, sweeps_made: int) -> Any:
        """One row, or a group, with what those sweeps have handed on."""
        rows = plan.begin_row(stashes, 0, (mt.block_idx.y, start + slots))
        for sweep, tables in zip(plan.sweeps[:sweeps_made], kept, strict=False):
            sweep.end(rows, [table[slots] for table in tables])
        return rows

    for number, sweep in enumerate(plan.sweeps):
        partials = [mt.shared((GROUP, plan.batch), each.dtype) for each in sweep.reductions]
        for slot in range(count):
            totals = partial_totals(sweep, rows_at(slot, number))
            for table, total in zip(partials, totals, strict=True):
                table[:, slot].store(total)
        for slot in range(count, mt.ceil_div(count, GROUP) * GROUP):
            for table in partials:
                table[:, slot].store(0)
        for first in range(0, count, GROUP):
            slots = first + mt.arange(GROUP)
            rows = rows_at(slots, number)
            sweep.end(rows, group_totals(sweep, partials, slots))
            for table, value in zip(kept[number], sweep.hand_on(rows), strict=True):
                table[slots] = value
            if number == len(plan.sweeps) - 1:
                plan.end_row(rows)


def launch(plan: Plan) -> None:
    fused(plan).launch(grid=(mt.ceil_div(plan.rows.last, plan.batch), plan.rows.outer), block=1)
