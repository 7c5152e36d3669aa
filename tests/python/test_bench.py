"""The benchmark's bookkeeping. Nothing here depends on how long anything takes."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[2]
sys.path.append(str(ROOT))

from bench import arrays, fused_peers, harness, page, report, softmax_peers  # noqa: E402
from bench.figures import Figures, figure_of  # noqa: E402
from bench.rows import fusion, softmax  # noqa: E402
from bench.workspace import Workspace  # noqa: E402


def bench(*arguments):
    command = [sys.executable, "-m", "bench", *arguments]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)


def taking(seconds, turns):
    return lambda problem: lambda: turns.append(seconds) or seconds


def test_a_seed_decides_the_sizes():
    first, again, other = (bench("--list", "--seed", seed).stdout for seed in "112")
    assert "softmax 256x4096\n" in first
    assert first == again != other


def test_a_filter_that_matches_nothing_is_an_error():
    process = bench("no such row")
    assert process.returncode == 2
    assert "--list" in process.stderr


def test_contenders_take_turns_and_the_best_peer_sets_the_ratio(capsys):
    def missing(problem):
        raise ModuleNotFoundError("No module named 'absent'")

    turns = []
    peers = {"slow": taking(9, turns), "absent": missing, "fast": taking(3, turns)}
    row = harness.Row("row", lambda: None, {"Python": taking(2, turns)}, peers, goal=2)
    result = harness.measure(row, passes=2)
    report.print_result(replace(result, disturbance=0))
    assert turns == [2, 9, 3, 3, 9, 2]
    text = capsys.readouterr().out
    assert "1.50x  goal 2x, MISSED" in text
    assert "no result: No module named 'absent'" in text
    assert "NOT VALID" in report.verdict(replace(result, disturbance=0.5), result.ours[0])


@pytest.mark.parametrize(
    "spoil", [lambda y: y * np.float32(1.0001), lambda y: y * np.nan, np.ravel]
)
def test_a_wrong_result_gets_no_time(spoil, tmp_path):
    right = arrays.checked(softmax_peers.with_numpy)
    wrong = arrays.checked(lambda x: lambda: spoil(softmax_peers.with_numpy(x)()))
    problem = softmax.problem(Workspace(tmp_path, tmp_path, 0), 3, 5)
    result = harness.measure(harness.Row("row", lambda: problem, {"": wrong}, {"": right}, 1), 1)
    assert result.ours[0].failure.startswith("wrong result")
    assert report.verdict(result, result.ours[0]) == "FAILED"
    assert result.best_peer is result.peers[0]


def test_a_suite_gets_its_mean_and_a_row_its_share_of_the_limit(capsys):
    suite, turns = harness.Suite("suite", goal=2), []
    limit = harness.Limit("copy", taking(0.5, []), goal=0.85)
    peers = [{"a": taking(seconds, []), "hopeless": taking(50, turns)} for seconds in (2, 8)]
    rows = [
        harness.Row("row", lambda: None, {"": taking(1, [])}, each, 1, suite=suite, limit=limit)
        for each in peers
    ]
    report.print_summary([replace(harness.measure(row, 5), disturbance=0) for row in rows])
    text = capsys.readouterr().out
    assert "4.00x  goal 2x, met" in text
    assert "0.50x  goal 0.85x, MISSED" in text
    assert len(turns) == 2 * 3


def test_a_recorded_run_keeps_no_rows_of_another_peer():
    saved = Figures("machine", 1, ["peer 1.0", "other 7.1"], ["row"])
    same = Figures("machine", 1, [*saved.peers, "new 1.0"])
    same.take_rows(saved)
    assert same.rows == ["row"]
    with pytest.raises(harness.BenchError, match=r"list other 7\.1 .* another --seed"):
        Figures("machine", 1, ["peer 1.0", "other 3.1"]).take_rows(saved)


def test_recorded_runs_merge_and_losses_show(tmp_path):
    def figure(name, ours, peer, disturbance=0):
        row = harness.Row(
            name, lambda: None, {"": taking(ours, [])}, {"<peer>": taking(peer, [])}, 2
        )
        return figure_of(replace(harness.measure(row, 1), disturbance=disturbance))

    (tmp_path / "pictures").mkdir()
    (tmp_path / page.PAGE).write_text(f"above\n{page.BEGIN}\nold\n{page.END}\nbelow\n")
    names, figures = ["win 1", "short 1", "loss 1", "loss 2"], Figures("machine", 1, ["peer 1.0"])
    for each in (figure("loss 1", 1, 9), figure("win 1", 1, 3), figure("gone 1", 1, 1)):
        figures.add(each, [*names, "gone 1"])
    page.publish(figures, tmp_path)
    figures = Figures.read(tmp_path / page.SAVED)
    for each in (figure("loss 1", 4, 1), figure("short 1", 1, 1.999), figure("loss 2", 1, 9, 0.5)):
        figures.add(each, names)
    page.publish(figures, tmp_path)

    text = (tmp_path / page.PAGE).read_text(encoding="utf-8")
    ratios = [line.split(" | ")[2] for line in text.splitlines() if "peer>" in line]
    assert ratios == ["3.00", "**1.99**", "**0.25**", "**disturbed**"]
    assert (text[:6], text[-6:], "old\n" in text) == ("above\n", "below\n", False)
    picture = ElementTree.parse(tmp_path / page.PICTURE)
    dots = {each[0].text: each for each in picture.iterfind(".//{*}circle")}
    loss, win = dots["loss 1: 0.25x <peer>"], dots["win 1: 3.00x <peer>"]
    assert float(loss.get("cx")) < float(win.get("cx"))
    assert loss.get("fill") == dots["slower"].get("fill") != win.get("fill")


@pytest.mark.parametrize("dtype", fusion.DTYPES)
@pytest.mark.parametrize("function", fusion.FUNCTIONS)
def test_the_fused_programs_are_right(function, dtype, tmp_path):
    problem = fusion.make_problem(Workspace(tmp_path, tmp_path, 0), function, dtype, 7, 256)
    problem.check(fusion.with_muntin(function, *problem.inputs)())
    with pytest.raises(harness.BenchError, match="wrong result"):
        problem.check(fused_peers.with_numpy(function, *(x[::-1] // 2 for x in problem.inputs))())


@pytest.mark.parametrize(
    ("group", "name"),
    [
        ("memory", "rope bf16"),
        ("memory", "cross"),
        ("matmul", " 16x"),
        ("attention", "paged"),
        ("drawn", "column_softmax"),
    ],
)
def test_the_rows_for_a_gpu_also_run_on_the_cpu(torch, group, name):
    from bench import gpu

    row = next(row for row in gpu.GROUPS[group](gpu.Machine("cpu", 64)) if name in row.name)
    problem = row.problem()
    assert row.ours["ops"](problem)() > 0
    assert row.limit.contender(problem)() > 0
    with pytest.raises(harness.BenchError, match="the result is wrong"):
        problem.check(tuple(each * 1.02 for each in problem.expected))
