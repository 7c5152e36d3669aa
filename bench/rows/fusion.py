"""The memory-bound suite, written with @mt.fuse."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any

import ml_dtypes
import numpy as np

from bench import fused_peers
from bench.arrays import aligned_empty, random_array
from bench.fused_peers.formulas import Formulas
from bench.harness import BenchError, Contender, Limit, Row, Suite, Timer, native_pass, repeated
from bench.rows.compilation import without_torch_caches
from bench.rows.softmax import VIEWS
from bench.softmax_peers import Call
from bench.workspace import ROOT, Workspace, draw_odd, draw_prime

PROGRAM = ROOT / "bench" / "programs" / "fused.py"
LEAST_GOAL, SHARE_OF_COPY = 0.95, 0.85
FIXED, DRAWN, COLUMNS = (
    Suite(f"fused, {name}", goal=2) for name in ("fixed sizes", "drawn sizes", "first axis")
)

DTYPES = {"f32": np.dtype(np.float32), "bf16": np.dtype(ml_dtypes.bfloat16)}
# Of an element's size plus a typical one's. Eager PyTorch rounds to bf16 after every operator.
TOLERANCES = {"f32": 2e-5, "bf16": 2**-6}
ROW_WISE = ("add", "softmax", "add_rms_norm", "layer_norm", "swiglu", "rope")
COLUMN_WISE = ("column_sum", "column_variance", "column_softmax")
FUNCTIONS = (*ROW_WISE, "transpose", "cross_entropy", *COLUMN_WISE)
HEAD_DEPTH = 128


@dataclass(frozen=True)
class Problem:
    workspace: Workspace
    function: str
    inputs: list[Any]
    bounds: list[tuple[Any, Any]]  # the least and the greatest right value of each result

    def check(self, results: object) -> None:
        for result, (low, high) in zip(as_tuple(results), self.bounds, strict=True):
            array = fused_peers.to_numpy(result)
            if (array.dtype, array.shape) != (self.inputs[0].dtype, low.shape):
                raise BenchError(f"wrong result: {array.dtype} of shape {array.shape}")
            array = array.astype(np.float32, copy=False)
            if wrong := array.size - np.count_nonzero((low <= array) & (array <= high)):
                raise BenchError(f"wrong result in {wrong} of {array.size} elements")


def as_tuple(results: object) -> tuple[Any, ...]:
    return results if isinstance(results, tuple) else (results,)


def make_inputs(
    workspace: Workspace, function: str, dtype: str, m: int, n: int, view: str
) -> list[Any]:
    def dense(name: str, *shape: int) -> Any:
        array = aligned_empty(shape, DTYPES[dtype])
        array[...] = random_array(workspace, name, *shape)
        return array

    def normal(name: str, *shape: int) -> Any:
        return VIEWS[view](partial(dense, name), *shape) if len(shape) == 2 else dense(name, *shape)

    if function == "rope":
        depth = HEAD_DEPTH if n % HEAD_DEPTH == 0 else n
        tables = [random_array(workspace, "angle", m, 1, depth // 2) for _ in range(2)]
        np.cos(tables[0], out=tables[0])
        np.sin(tables[1], out=tables[1])
        return [normal("x", m, n).reshape(m, n // depth, depth), *tables]
    if function == "cross_entropy":
        return [normal("x", m, n), np.array(workspace.generator("labels").choices(range(n), k=m))]
    others = {
        "add": [(m, n)],
        "swiglu": [(m, n)],
        "add_rms_norm": [(m, n), (n,)],
        "layer_norm": [(n,), (n,)],
    }
    return [normal(f"x{i}", *shape) for i, shape in enumerate([(m, n), *others.get(function, [])])]


def make_problem(
    workspace: Workspace, function: str, dtype: str, m: int, n: int, view: str = "dense"
) -> Problem:
    inputs = make_inputs(workspace, function, dtype, m, n, view)
    wide = (each if each.dtype.kind == "i" else each.astype(np.float64) for each in inputs)
    bounds = []
    for exact in as_tuple(getattr(Formulas(np, np.float64), function)(*wide)):
        expected = exact.astype(np.float32)
        slack = np.abs(expected)
        slack += slack.mean()
        slack *= TOLERANCES[dtype]
        bounds.append((expected - slack, expected + slack))
    return Problem(workspace, function, inputs, bounds)


def with_muntin(name: str, *inputs: Any) -> Call:
    import muntin as mt

    return partial(getattr(mt.module(PROGRAM.read_text()), name), *inputs)


def running(prepare: Callable[..., Call]) -> Contender[Problem]:
    def contender(problem: Problem) -> Timer:
        call = prepare(problem.function, *problem.inputs)
        problem.check(call())
        return repeated(call)

    return contender


def compiling(prepare: Callable[..., Call]) -> Contender[Problem]:
    def contender(problem: Problem) -> Timer:
        def one_pass() -> float:
            first_call = prepare(problem.function, *problem.inputs)
            start = time.perf_counter()
            results = first_call()
            seconds = time.perf_counter() - start
            problem.check(results)
            return seconds

        one_pass()  # a compiler's own start-up is not its time to compile
        return one_pass

    return contender


def with_cold_torch_compile(name: str, *inputs: Any) -> Call:
    return partial(without_torch_caches, fused_peers.with_torch_compile(name, *inputs))


def streaming_copy(problem: Problem) -> Timer:
    """The time to move as many bytes as the inputs and the results hold."""
    elements = sum(low.size for low, _ in problem.bounds)
    size = sum(each.nbytes for each in problem.inputs) + elements * problem.inputs[0].itemsize
    return partial(native_pass, problem.workspace.build / "bench" / "copy", size)


def peers_for(dtype: str) -> dict[str, Contender[Problem]]:
    peers = {
        "PyTorch": fused_peers.with_torch,
        "torch.compile": fused_peers.with_torch_compile,
        "JAX": fused_peers.with_jax,
        "NumPy": fused_peers.with_numpy,
    }
    if dtype == "f32":
        peers |= {
            "Numba": fused_peers.with_numba,
            "Numba, parallel": fused_peers.with_parallel_numba,
        }
    return {name: running(prepare) for name, prepare in peers.items()}


def speed_rows(workspace: Workspace) -> Iterator[Row[Problem]]:
    def row(suite: Suite, function: str, dtype: str, m: int, n: int, kind: str = "") -> Row[Any]:
        view = next((each for each in VIEWS if kind.endswith(each)), "dense")
        is_bound = suite is FIXED and m == 8192 and function != "softmax"
        return Row(
            f"fused {function} {dtype} {m}x{n} {kind}".rstrip(),
            partial(make_problem, workspace, function, dtype, m, n, view),
            {"Python": running(with_muntin)},
            peers_for(dtype),
            LEAST_GOAL,
            suite=suite,
            limit=Limit("streaming copy", streaming_copy, SHARE_OF_COPY) if is_bound else None,
        )

    for dtype in DTYPES:
        for function in ROW_WISE:
            yield from (row(FIXED, function, dtype, m, 4096) for m in (8, 256, 8192))
        yield row(FIXED, "transpose", dtype, 4096, 4096)
        yield row(FIXED, "cross_entropy", dtype, 2048, 32000)

    draw = workspace.generator("fusion")
    for dtype, function in product(DTYPES, (*ROW_WISE, "transpose", "cross_entropy")):
        # To transpose a transposed view is no work for PyTorch.
        views = ("strided",) if function == "transpose" else ("strided", "transposed")
        kind, m, n = draw.choice(
            [
                ("odd", draw_odd(draw, 30, 3000), draw_odd(draw, 100, 5000)),
                ("prime", draw_prime(draw, 30, 3000), draw_prime(draw, 100, 5000)),
                ("narrow", draw.randint(5000, 50_000), draw.randint(8, 100)),
                ("wide", draw.randint(2, 16), draw.randint(200_000, 1_000_000)),
                ("tiny", draw.randint(2, 8), draw.randint(2, 40)),
                *((view, draw.randint(30, 1000), draw.randint(100, 5000)) for view in views),
            ]
        )
        n += n % 2 if function == "rope" else 0
        yield row(DRAWN, function, dtype, m, n, f"drawn, {kind}")

    for dtype, function in product(DTYPES, COLUMN_WISE):
        yield row(COLUMNS, function, dtype, 4096, 4096)
        m, n = draw.randint(30, 3000), draw.randint(100, 5000)
        yield row(COLUMNS, function, dtype, m, n, "drawn")


def rows(workspace: Workspace) -> Iterator[Row[Problem]]:
    yield from speed_rows(workspace)
    for peer, prepare, goal, functions in (
        ("JAX", fused_peers.with_jax, 4, (*ROW_WISE, "transpose", "cross_entropy")),
        ("torch.compile", with_cold_torch_compile, 30, ("add_rms_norm",)),
    ):
        for function in functions:
            yield Row(
                f"compile: fused {function}, against {peer}",
                partial(make_problem, workspace, function, "f32", 256, 4096),
                {"Python": compiling(with_muntin)},
                {peer: compiling(prepare)},
                goal,
            )
