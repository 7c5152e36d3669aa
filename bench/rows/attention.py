"""muntin.ops.attention and paged_attention: prompts, and decoding one token."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from bench.arrays import aligned_empty, random_array
from bench.fused_peers import to_numpy
from bench.harness import BenchError, Contender, Row, Timer, repeated
from bench.rows.fusion import DTYPES
from bench.softmax_peers import Call, jitted_by_jax
from bench.workspace import Workspace, draw_odd, draw_prime

PROMPT_GOAL, DECODE_GOAL = 2.5, 1.0
TOLERANCES = {"f32": 2e-5, "bf16": 2**-4}  # values are of size 1; JAX rounds its scores to bf16
PAGE_SIZE = 16


@dataclass(frozen=True)
class Problem:
    q: Any
    k: Any
    v: Any
    expected: Any
    tolerance: float

    @property
    def is_causal(self) -> bool:
        """A prompt is. One new token sees every key, which peers say by having no mask."""
        return bool(self.q.shape[2] > 1)

    def pages(self) -> tuple[Any, Any, Any]:
        """The keys and values in shuffled pages, and the table of them."""
        batch, heads, length, size = self.k.shape
        table = np.random.default_rng(0).permutation(batch * length // PAGE_SIZE).reshape(batch, -1)
        pages = aligned_empty((2, table.size, heads, PAGE_SIZE, size), self.k.dtype)
        for cache, each in zip(pages, (self.k, self.v), strict=True):
            cache[table] = each.reshape(batch, heads, -1, PAGE_SIZE, size).swapaxes(1, 2)
        return pages[0], pages[1], table


def seen_keys(xp: Any, queries: int, keys: int) -> Any:
    """The queries are the last tokens."""
    return xp.tri(queries, keys, keys - queries, dtype=bool)


def plainly(xp: Any, q: Any, k: Any, v: Any) -> Any:
    batch, _, queries, size = q.shape
    grouped = q.reshape(batch, k.shape[1], -1, queries, size)
    scores = xp.matmul(grouped, k[:, :, None].swapaxes(3, 4)) * size**-0.5
    if queries > 1:
        scores = xp.where(seen_keys(xp, queries, k.shape[2]), scores, -np.inf)
    weights = xp.exp(scores - scores.max(axis=4, keepdims=True))
    return (weights @ v[:, :, None] / weights.sum(axis=4, keepdims=True)).reshape(q.shape)


def make_problem(workspace: Workspace, dtype: str, sizes: tuple[int, ...]) -> Problem:
    batch, heads, key_heads, queries, keys, size = sizes

    def normal(name: str, *shape: int) -> Any:
        array = aligned_empty(shape, DTYPES[dtype])
        array[...] = random_array(workspace, name, *shape)
        return array

    q = normal("q", batch, heads, queries, size)
    k, v = (normal(name, batch, key_heads, keys, size) for name in "kv")
    expected = plainly(np, *(each.astype(np.float64) for each in (q, k, v)))
    return Problem(q, k, v, expected, TOLERANCES[dtype])


def running(prepare: Callable[[Problem], Call], swapped: bool = False) -> Contender[Problem]:
    """`swapped`: the result has its sequence before its heads."""

    def contender(problem: Problem) -> Timer:
        call = prepare(problem)
        result = to_numpy(call())
        result = result.swapaxes(1, 2) if swapped else result.reshape(problem.q.shape)
        error = np.abs(result.astype(np.float64) - problem.expected).max()
        if result.dtype != problem.q.dtype or not error <= problem.tolerance:
            raise BenchError(f"wrong result: {result.dtype}, off by {error:.2g}")
        return repeated(call)

    return contender


def with_muntin(problem: Problem) -> Call:
    from muntin import ops

    return partial(ops.attention, problem.q, problem.k, problem.v, True)


def paged_with_muntin(problem: Problem) -> Call:
    from muntin import ops

    lengths = np.full(problem.k.shape[0], problem.k.shape[2])
    return partial(ops.paged_attention, problem.q[:, :, 0], *problem.pages(), lengths)


def with_torch(problem: Problem) -> Call:
    from torch.nn.functional import scaled_dot_product_attention

    from bench.fused_peers.pytorch import from_numpy

    q, k, v = map(from_numpy, (problem.q, problem.k, problem.v))
    if not problem.is_causal:  # a group's heads as queries of one head, so the cache is read once
        return partial(scaled_dot_product_attention, q.view(*k.shape[:2], -1, k.shape[3]), k, v)
    attend = partial(scaled_dot_product_attention, q, k, v, enable_gqa=True)
    if q.shape[2] == k.shape[2]:
        return partial(attend, is_causal=True)
    bias = np.where(seen_keys(np, q.shape[2], k.shape[2]), 0, -np.inf).astype(problem.q.dtype)
    return partial(attend, attn_mask=from_numpy(bias))


def with_jax(problem: Problem) -> Call:
    import jax

    inputs = (np.ascontiguousarray(x.swapaxes(1, 2)) for x in (problem.q, problem.k, problem.v))
    queries, keys = problem.q.shape[2], problem.k.shape[2]
    mask = seen_keys(np, queries, keys) if 1 < queries < keys else None
    attend = partial(jax.nn.dot_product_attention, mask=mask, is_causal=queries == keys)
    return jitted_by_jax(attend, *inputs)


def with_plain_jax(problem: Problem) -> Call:
    import jax.numpy as jnp

    return jitted_by_jax(partial(plainly, jnp), problem.q, problem.k, problem.v)


def rows(workspace: Workspace) -> Iterator[Row[Problem]]:
    """The peers have no paged attention, so they get the same cache in one piece."""
    peers = {
        "PyTorch": running(with_torch),
        "JAX": running(with_jax, swapped=True),
        "JAX, written out": running(with_plain_jax),
    }

    def row(kind: str, dtype: str, *sizes: int) -> Row[Problem]:
        batch, heads, key_heads, queries, keys, size = sizes
        return Row(
            f"attention {dtype} {batch}x{heads}/{key_heads}x{keys}x{size} {kind}",
            partial(make_problem, workspace, dtype, sizes),
            {"Python": running(paged_with_muntin if "paged" in kind else with_muntin)},
            peers,
            PROMPT_GOAL if queries > 1 else DECODE_GOAL,
        )

    draw, chunks = workspace.generator("attention"), workspace.generator("attention chunks")
    for dtype in DTYPES:
        yield row("causal", dtype, 1, 8, 8, 1024, 1024, 64)
        for length in (draw_odd(draw, 30, 300), draw_prime(draw, 300, 2000)):
            key_heads, group, size = draw.randint(1, 6), draw.randint(1, 4), draw.randint(4, 16) * 8
            sizes = (draw.randint(1, 2), key_heads * group, key_heads, length, length, size)
            yield row("causal, drawn", dtype, *sizes)
        queries = chunks.randint(8, 48)
        yield row(f"causal, last {queries} queries", dtype, 1, 8, 8, queries, 1024, 64)
        yield row("decode, drawn", dtype, 1, 9, 3, 1, draw_odd(draw, 100, 2000), 64)
        yield row("decode", dtype, 4, 32, 8, 1, 4096, 128)
        yield row("decode, paged", dtype, 4, 32, 8, 1, 4096, 128)
