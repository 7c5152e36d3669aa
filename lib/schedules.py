"""The loops of a fused kernel, whose rows each have one thread. src/fuse/kernel.h says what a Plan
means, and teams.py has the loops of threads that share rows."""

import operator
from typing import Any

import muntin as mt

ROWS_IN_RUN = 64


@mt.struct
class Tiled:
    """An axis along which each of some threads takes some lanes."""

    extent: Any
    lanes: Any
    threads: Any
    packet: Any  # how many of a thread's lanes are adjacent; 0 for all
    run: Any  # how much of a row's axis one block takes, or 0 for all
    is_unrolled: Any  # the run covers the axis, and is short
    shuffle: Any  # each lane's element less its number

    @property
    def width(self) -> int:
        return self.lanes * self.threads

    def steps(self, start: int) -> Any:
        """From the start of a run to each of its tiles."""
        if self.is_unrolled or self.run == self.width:
            return mt.range_constexpr(0, self.run, self.width)
        return range(0, min(self.run, self.extent - start) if self.run else self.extent, self.width)

    def dealt(self, thread: int, threads: int) -> mt.Vector:
        """A thread's elements, when packets are dealt round so many threads."""
        lanes, packet = mt.arange(self.lanes), self.packet
        return thread * packet + lanes % packet + lanes // packet * (packet * threads)

    def indices(self, first: int, thread: int) -> mt.Vector:
        if self.packet:
            return first + self.dealt(thread % self.threads, self.threads)
        return first + (mt.arange(self.lanes) + self.shuffle)


@mt.struct
class Loops:
    count: Any  # turns of the axes that have no lanes, all together
    outer: Any  # of all but the last of those
    last: Any
    tiled: Any


def nvidia_maximum(a: Any, b: Any) -> Any:
    return mt.nvidia.fmax(a, b, keeps_nan=True)


@mt.struct
class Reduction:
    name: Any
    dtype: Any

    @property
    def combine(self) -> Any:
        if self.name == "max" and self.dtype == mt.f32 and mt.target.kind == "nvidia":
            return nvidia_maximum
        return {"sum": operator.add, "prod": operator.mul, "max": mt.maximum, "min": mt.minimum}[
            self.name
        ]

    @property
    def identity(self) -> Any:
        if self.name in ("sum", "prod"):
            return int(self.name == "prod")
        if self.dtype.is_float:
            low, high = -mt.inf, mt.inf
        elif self.dtype == mt.bool_:
            low, high = False, True
        else:
            low, high = (0, 2**64 - 1) if self.dtype == mt.u64 else (-(2**63), 2**63 - 1)
        return low if self.name == "max" else high

    def take_in(self, total: Any, value: Any, factor: Any = None) -> Any:
        # A maximum tests its first operand for NaN, and the next turn should not wait for that.
        return self.combine(value, total) if factor is None else mt.fma(value, factor, total)

    def only(self, real: Any, factors: Any) -> Any:
        return tuple(mt.where(real, factor, self.identity) for factor in factors)

    def start(self, shape: tuple[int, ...]) -> Any:
        return mt.full(shape, self.identity, self.dtype if self.dtype.is_float else None)


@mt.struct
class Sweep:
    loops: Any
    reductions: Any
    is_backward: Any
    begin: Any
    turn: Any
    end: Any
    power: Any  # None, unless the sweep is made with the one before it
    origin: Any
    handed: Any  # the dtypes of what a batch keeps from it for each row
    hand_on: Any


@mt.struct
class Plan:
    rows: Any
    sweeps: Any
    parts: Any
    threads: Any
    team: Any
    holds_rows: Any
    goes_down: Any
    batch: Any
    stashes: Any
    stash_length: Any
    begin_row: Any
    end_row: Any


def is_one(value: int) -> bool:
    return mt.is_static(value) and value == 1


def share(extent: int, step: int, parts: int, part: int) -> Any:
    """One part's turns along an axis; none for a part past the last."""
    if is_one(parts):
        return (0,) if is_one(extent) else range(0, extent, step)
    length = mt.ceil_div(extent, step * parts) * step
    first = part * length
    return range(first, min(first + length, extent), step)


def combined(sweep: Sweep, totals: Any, values: Any) -> Any:
    pairs = zip(sweep.reductions, totals, values, strict=True)
    return tuple(each.take_in(total, *factors) for each, total, factors in pairs)


def only_real(sweep: Sweep, real: mt.Vector, values: Any) -> Any:
    pairs = zip(sweep.reductions, values, strict=True)
    return tuple(each.only(real, factors) for each, factors in pairs)


def shared_out(count: int, parts: int) -> tuple[int, int]:
    """Into how many the parts cut a sweep's outer turns, and then its tiled axis."""
    outer = 1 if is_one(parts) or is_one(count) else max(min(count, parts), 1)
    return outer, max(parts // outer, 1)


def sweep_along_lanes(sweep: Sweep, row: Any, totals: Any, parts: int, skew: int) -> Any:
    (axis,), part = sweep.loops.tiled, mt.block_idx.z
    outer, inner = shared_out(sweep.loops.count, parts)
    for turn in share(sweep.loops.count, 1, outer, part % outer):
        own = share(axis.extent + skew, axis.width, inner, part // outer)
        for first in axis.steps(0) if axis.is_unrolled else own:
            indices = axis.indices(first - skew, 0)
            values = sweep.turn(row, turn, indices)
            if values and first + axis.width > axis.extent:
                values = only_real(sweep, indices < axis.extent, values)
            totals = combined(sweep, totals, values)
    pairs = zip(sweep.reductions, totals, strict=True)
    return [getattr(total, each.name)(-1, keepdims=total.ndim > 1) for each, total in pairs]


def run_row(plan: Plan, row: Any) -> None:
    for sweep in plan.sweeps:
        shape, skew = sweep.begin(row)
        totals = tuple(each.start(shape) for each in sweep.reductions)
        if sweep.loops.tiled:
            totals = sweep_along_lanes(sweep, row, totals, plan.parts, skew)
        else:
            for turn in share(sweep.loops.count, 1, plan.parts, mt.block_idx.z):
                place = sweep.loops.count - 1 - turn if sweep.is_backward else turn
                totals = combined(sweep, totals, sweep.turn(row, place))
        sweep.end(row, totals)
    plan.end_row(row)


def is_in_runs_of_rows(plan: Plan) -> bool:
    """A row with no loop is too little work to pay for finding where it is."""
    return any(axis.is_unrolled for axis in plan.rows.tiled)


def grid_of(plan: Plan) -> Any:
    """The tiled axes come first, the last of them as x. An axis of the grid costs no division."""
    rows = plan.rows
    if is_in_runs_of_rows(plan):
        return (mt.ceil_div(rows.last, ROWS_IN_RUN), rows.outer)
    runs = [mt.ceil_div(axis.extent, axis.run) if axis.run else 1 for axis in reversed(rows.tiled)]
    runs = runs or [1]
    if len(runs) == 2:
        return (*runs, rows.count)
    if plan.goes_down:
        return (rows.last, *runs, rows.outer)
    return (*runs, rows.last, rows.outer) if is_one(plan.parts) else (*runs, rows.count, plan.parts)


@mt.kernel
def fused(plan: Any) -> None:
    stashes = [mt.shared(plan.stash_length, dtype) for dtype in plan.stashes]
    x, y, z = mt.block_idx.x, mt.block_idx.y, mt.block_idx.z
    if is_in_runs_of_rows(plan):
        (axis,), first = plan.rows.tiled, x * ROWS_IN_RUN
        for slot in range(min(ROWS_IN_RUN, plan.rows.last - first)):
            for step in axis.steps(0):
                plan.end_row(plan.begin_row(stashes, 0, (y, first + slot), axis.indices(step, 0)))
        return
    if plan.goes_down:
        x, y = y, x
    turn = z if len(plan.rows.tiled) == 2 else (z, y) if is_one(plan.parts) else y
    thread, places = mt.thread_rank, []
    for axis, block in zip(reversed(plan.rows.tiled), (x, y), strict=False):
        places.insert(0, (axis, block * axis.run, thread))
        thread //= axis.threads

    def visit(places: Any, *indices: mt.Vector) -> None:
        if not places:
            if any(sweep.loops.tiled for sweep in plan.sweeps):
                indices = tuple(each[:, None] for each in indices)
            run_row(plan, plan.begin_row(stashes, z, turn, *indices))
            return
        axis, start, thread = places[0]
        for step in axis.steps(start):
            own = axis.indices(start + step, thread)
            visit(places[1:], *[each[:, None] for each in indices], own)

    visit(places)


def launch(plan: Plan) -> None:
    fused(plan).launch(grid=grid_of(plan), block=plan.threads)
