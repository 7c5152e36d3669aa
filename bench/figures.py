"""The figures that the docs show: kept in a file, so that several runs can add to them."""

import json
import os
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path

from bench import report
from bench.harness import BenchError, Result


@dataclass(frozen=True)
class Figure:
    """A row's result, by its slowest interface. What was not measured is None."""

    name: str
    interface: str
    seconds: float | None
    peer: str | None
    ratio: float | None
    goal: float | None
    remark: str = ""  # why there is no ratio
    suite: str | None = None
    suite_goal: float | None = None
    limit: str | None = None
    share: float | None = None  # of the limit's speed
    share_goal: float | None = None

    @property
    def misses_goal(self) -> bool:
        return self.goal is not None and (self.ratio or 0.0) < self.goal


def figure_of(result: Result) -> Figure:
    row, peer = result.row, result.best_peer
    ours = max(result.ours, key=lambda score: score.best if score.is_valid else float("inf"))
    is_disturbed = result.disturbance > report.MOST_DISTURBANCE
    is_valid = ours.is_valid and not is_disturbed
    limit = result.limit if is_valid and result.limit and result.limit.is_valid else None
    remark = "failed" if not ours.is_valid else "disturbed" if is_disturbed else "no peer ran"
    return Figure(
        row.name,
        ours.name if len(result.ours) > 1 else "",
        ours.best if is_valid else None,
        peer.name if peer else None,
        peer.best / ours.best if peer and is_valid else None,
        row.goal,
        "" if peer and is_valid else remark,
        row.suite.name if row.suite else None,
        row.suite.goal if row.suite else None,
        row.limit.name if row.limit else None,
        limit.best / ours.best if limit else None,
        row.limit.goal if row.limit else None,
    )


@dataclass
class Figures:
    """All from one machine and one seed. A row's latest measurement stands, better or worse."""

    machine: str
    seed: int
    peers: list[str]
    rows: list[Figure] = field(default_factory=list)

    @staticmethod
    def read(path: Path) -> "Figures":
        try:
            saved = json.loads(path.read_text(encoding="utf-8"))
            return Figures(**saved | {"rows": [Figure(**each) for each in saved["rows"]]})
        except (OSError, ValueError, TypeError, KeyError) as error:
            raise BenchError(f"cannot read the figures in {path}: {error}") from None

    def take_rows(self, saved: "Figures") -> None:
        """One list of peers stands above all the rows, so it must be true of each."""
        if lacking := [peer for peer in saved.peers if peer not in self.peers]:
            raise BenchError(
                f"the saved figures list {', '.join(lacking)} among their peers; "
                "match that, or start afresh with another --seed"
            )
        self.rows = saved.rows

    def add(self, figure: Figure, names: Iterable[str]) -> None:
        """Keeps the rows that have these names, in this order."""
        known = {each.name: each for each in (*self.rows, figure)}
        self.rows = [known[name] for name in dict.fromkeys(names) if name in known]

    def as_json(self) -> str:
        """A line for each row, so that a change shows as one."""
        head = json.dumps(asdict(self) | {"rows": []}).removesuffix("]}")
        return head + "\n" + ",\n".join(json.dumps(asdict(each)) for each in self.rows) + "\n]}\n"


def replace_file(path: Path, text: str) -> None:
    """So that a run which is stopped leaves no half of a file."""
    scratch = path.with_name(f".{path.name}.{os.getpid()}")
    scratch.write_text(text, encoding="utf-8")
    scratch.replace(path)
