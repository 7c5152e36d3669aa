"""Rows, and how their contenders are timed in turn."""

import functools
import math
import os
import resource
import statistics
import subprocess
import time
import timeit
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, TypeVar

# A pass warms up and then takes the median of its samples. native/timing.h does the same.
WARM_SECONDS, SAMPLE_SECONDS, SAMPLES = 0.02, 0.005, 5
# A contender that has had this long in a row gets no more passes.
BUDGET_SECONDS = 8.0
# Nor does a peer that has had three, and is this many times slower than another.
HOPELESS = 3.0
# A call that takes this long is a pass by itself.
SLOW_SECONDS = 0.05

Problem = TypeVar("Problem")

# Runs one pass, and gives the seconds that one operation took.
Timer = Callable[[], float]
# Gets ready for the problem. It, or its timer, checks the result and raises if that is wrong.
Contender = Callable[[Problem], Timer]


@dataclass(frozen=True)
class Suite:
    """Rows that are also judged together."""

    name: str
    goal: float  # for the geometric mean of their ratios


@dataclass(frozen=True)
class Limit(Generic[Problem]):
    """What the machine allows."""

    name: str
    contender: Contender[Problem]
    goal: float | None  # for its time over ours


@dataclass(frozen=True)
class Row(Generic[Problem]):
    name: str
    problem: Callable[[], Problem]  # called only if the row is to run
    ours: Mapping[str, Contender[Problem]]  # by interface
    peers: Mapping[str, Contender[Problem]]
    goal: float | None  # for the best peer's time over ours
    for_orientation: Mapping[str, Contender[Problem]] = field(default_factory=dict)
    suite: Suite | None = None
    limit: Limit[Problem] | None = None


@dataclass
class Score:
    name: str
    passes: list[float] = field(default_factory=list)
    failure: str = ""
    spent: float = 0.0

    @property
    def is_valid(self) -> bool:
        return bool(self.passes) and not self.failure

    @property
    def best(self) -> float:
        return min(self.passes)


@dataclass(frozen=True)
class Result:
    row: Row[Any]
    ours: list[Score]
    peers: list[Score]
    for_orientation: list[Score]
    limit: Score | None
    disturbance: float  # the share of the cores' time that went to other processes

    @property
    def best_peer(self) -> Score | None:
        ran = [score for score in self.peers if not score.failure]
        return min(ran, key=lambda score: score.best, default=None)


class BenchError(Exception):
    """A contender gave a wrong result, or cannot run fairly."""


def repeated(statement: Callable[[], object] | str, **names: object) -> Timer:
    """A statement given as text, with its names, is spared the cost of a Python call."""
    timer = timeit.Timer(statement, globals=names)
    warm_up = functools.cache(lambda: timer.timeit(1))  # the first call may compile

    def one_pass() -> float:
        warm_up()
        count, spent = 1, timer.timeit(1)
        if spent > SLOW_SECONDS:
            return spent
        while spent < WARM_SECONDS / 2:
            count *= 2
            spent = timer.timeit(count)
        count = math.ceil(count * SAMPLE_SECONDS / spent)
        return statistics.median(timer.repeat(SAMPLES, count)) / count

    return one_pass


def output_of(*command: object) -> str:
    process = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
    if process.returncode:
        reason = process.stderr.strip() or f"exit status {process.returncode}"
        raise BenchError(reason)
    return process.stdout


def native_pass(*command: object) -> float:
    """Runs a program that prints its samples through native/timing.h."""
    return statistics.median(map(float, output_of(*command).split()))


def processor_seconds(who: int = resource.RUSAGE_SELF) -> float:
    usage = resource.getrusage(who)
    return usage.ru_utime + usage.ru_stime


def foreign_seconds() -> float:
    """What other processes have had of each of our cores, on average; only differences matter."""
    cores = {f"cpu{core}" for core in os.sched_getaffinity(0)}
    lines = (line.split() for line in Path("/proc/stat").read_text().splitlines())
    # The columns are user, nice, system and stolen time.
    ticks = sum(int(line[i]) for line in lines if line[0] in cores for i in (1, 2, 3, 8))
    ours = processor_seconds() + processor_seconds(resource.RUSAGE_CHILDREN)
    return (ticks / os.sysconf("SC_CLK_TCK") - ours) / len(cores)


def wait_for_idle_threads() -> None:
    """Pools spin for a while after their last task, and would take a core from the next in turn."""
    nap = 0.01
    for _ in range(100):
        before = processor_seconds()
        time.sleep(nap)
        if processor_seconds() - before < nap / 10:
            return


def describe(error: Exception) -> str:
    lines = str(error).strip().splitlines() or [type(error).__name__]
    # A traceback from another process has its reason last.
    return lines[-1] if lines[0].startswith("Traceback") else lines[0]


def take_turn(score: Score, timer: Timer) -> None:
    wait_for_idle_threads()
    start = time.perf_counter()
    try:
        score.passes.append(timer())
    except Exception as error:
        score.failure = describe(error)
    score.spent += time.perf_counter() - start


def is_hopeless(score: Score, peers: list[Score]) -> bool:
    if len(score.passes) < 3 or not any(score is peer for peer in peers):
        return False
    return any(HOPELESS * peer.best < score.best for peer in peers if peer.is_valid)


def measure(row: Row[Problem], passes: int) -> Result:
    problem = row.problem()
    entrants: list[tuple[Score, Timer]] = []

    def enter(name: str, contender: Contender[Problem]) -> Score:
        score = Score(name)
        try:
            entrants.append((score, contender(problem)))
        except Exception as error:
            score.failure = describe(error)
        return score

    groups = (row.ours, row.peers, row.for_orientation)
    ours, peers, others = ([enter(*item) for item in group.items()] for group in groups)
    limit = enter(row.limit.name, row.limit.contender) if row.limit else None
    start, foreign = time.perf_counter(), foreign_seconds()
    for _ in range(passes):
        for score, timer in entrants:
            if not (score.failure or score.spent >= BUDGET_SECONDS or is_hopeless(score, peers)):
                take_turn(score, timer)
        entrants.reverse()  # so that no one always follows the same neighbour
    disturbance = (foreign_seconds() - foreign) / (time.perf_counter() - start)
    return Result(row, ours, peers, others, limit, disturbance)
