"""ops.embedding, of a language model's long rows and of a recommender's short ones."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from bench.arrays import aligned_empty, random_array
from bench.fused_peers import to_numpy
from bench.harness import BenchError, Row, Timer, repeated
from bench.rows.fusion import DTYPES
from bench.softmax_peers import Call, jitted_by_jax
from bench.workspace import Workspace, draw_odd


@dataclass(frozen=True)
class Problem:
    table: Any
    ids: Any


def problem(workspace: Workspace, dtype: str, entries: int, length: int, count: int) -> Problem:
    table = aligned_empty((entries, length), DTYPES[dtype])
    table[...] = random_array(workspace, "table", entries, length)
    return Problem(table, np.random.default_rng(workspace.seed).integers(0, entries, count))


def with_muntin(table: Any, ids: Any) -> Call:
    from muntin import ops

    return partial(ops.embedding, table, ids)


def with_torch(table: Any, ids: Any) -> Call:
    import torch

    from bench.fused_peers.pytorch import from_numpy

    return partial(torch.embedding, from_numpy(table), torch.from_numpy(ids))


def with_jax(table: Any, ids: Any) -> Call:
    return jitted_by_jax(lambda table, ids: table[ids], table, ids)


def checked(prepare: Callable[[Any, Any], Call], problem: Problem) -> Timer:
    call = prepare(problem.table, problem.ids)
    if not np.array_equal(to_numpy(call()), problem.table[problem.ids]):
        raise BenchError("wrong result")
    return repeated(call)


def rows(workspace: Workspace) -> Iterator[Row[Problem]]:
    draw = workspace.generator("embedding")
    for dtype in DTYPES:
        drawn = (draw.randint(1000, 100_000), draw_odd(draw, 3, 200), draw.randint(1000, 50_000))
        for entries, length, count in ((50_257, 768, 512), drawn):
            yield Row(
                f"embedding {dtype} {count} of {entries}x{length}",
                partial(problem, workspace, dtype, entries, length, count),
                {"Python": partial(checked, with_muntin)},
                {"PyTorch": partial(checked, with_torch), "JAX": partial(checked, with_jax)},
                goal=1,
            )
