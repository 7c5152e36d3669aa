"""Picks the rows, measures them, and prints the report."""

import argparse
import os
import random
import sys
import tempfile
from pathlib import Path

from bench import page, report
from bench.figures import Figures, figure_of
from bench.harness import BenchError, measure
from bench.rows import all_rows
from bench.workspace import ROOT, Workspace

DOCS = ROOT / "docs"


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="./dev bench", description="Measures Muntin beside its peers, and checks every result."
    )
    parser.add_argument("filters", nargs="*", metavar="FILTER", help="part of a row's name")
    parser.add_argument("--seed", type=int, help="for the sizes")
    parser.add_argument("--passes", type=int, default=7, help="turns that each contender gets")
    parser.add_argument("--list", action="store_true", help="name the rows, and run nothing")
    parser.add_argument("--record", action="store_true", help="put the results in the docs")
    parser.add_argument("--redraw", action="store_true", help="write the docs' figures again")
    parser.add_argument("--build", type=Path, default=ROOT / "build", help="the build to measure")
    options = parser.parse_args()
    if options.passes < 1:
        parser.error("--passes must be at least 1")
    return options


def use_package(build: Path) -> None:
    """For this process and for those that it starts."""
    sys.path.insert(0, str(build / "python"))
    os.environ["PYTHONPATH"] = os.pathsep.join([str(build / "python"), str(ROOT)])


def figures_to_add_to(seed: int | None) -> Figures:
    """Those in the docs, unless they are of another machine or seed."""
    saved = Figures.read(DOCS / page.SAVED) if (DOCS / page.SAVED).exists() else None
    if seed is None:
        seed = saved.seed if saved else 1
    figures = Figures(report.machine_name(), seed, report.peer_versions())
    if saved and (saved.machine, saved.seed) == (figures.machine, seed):
        figures.take_rows(saved)
    return figures


def run(options: argparse.Namespace, workspace: Workspace, figures: Figures | None) -> int:
    wanted = options.filters or [""]
    every = list(all_rows(workspace))
    rows = [row for row in every if any(part in row.name for part in wanted)]
    if not rows:
        print("error: no row has such a name; --list names them", file=sys.stderr)
        return 2
    if options.list:
        print(*(row.name for row in rows), sep="\n")
        return 0
    use_package(workspace.build)
    report.print_heading(workspace)
    results = []
    for row in rows:
        results.append(measure(row, options.passes))
        report.print_result(results[-1])
        if figures:
            figures.add(figure_of(results[-1]), (each.name for each in every))
            page.publish(figures, DOCS)
    report.print_summary(results)
    return 1 if any(score.failure for result in results for score in result.ours) else 0


def main() -> int:
    options = parse_options()
    try:
        if options.redraw:
            page.publish(Figures.read(DOCS / page.SAVED), DOCS)
            return 0
        figures = figures_to_add_to(options.seed) if options.record else None
        seed = figures.seed if figures else options.seed
        seed = random.randrange(10**6) if seed is None else seed
        with tempfile.TemporaryDirectory(prefix="muntin-bench-") as scratch:
            return run(options, Workspace(options.build.resolve(), Path(scratch), seed), figures)
    except BenchError as error:
        print(f"error: {error}", file=sys.stderr)
        return 1


if __name__ == "__main__":
    sys.exit(main())
