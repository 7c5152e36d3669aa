"""muntin.ops.matmul and quantized_matmul, beside the BLAS libraries and the machine's limits."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from bench.arrays import aligned_empty, random_array
from bench.fused_peers import to_numpy
from bench.harness import BenchError, Contender, Limit, Row, Timer, native_pass, output_of, repeated
from bench.rows.fusion import DTYPES
from bench.softmax_peers import Call, jitted_by_jax
from bench.workspace import Workspace, draw_odd, draw_prime

SKINNY_GOAL, SHARE_OF_PEAK, SHARE_OF_BANDWIDTH = 2.0, 0.92, 0.8
TOLERANCES = {"f32": 2e-5, "bf16": 2**-5}  # of the largest result
SAMPLED_COLUMNS = 256


@dataclass(frozen=True)
class Problem:
    workspace: Workspace
    dtype: str
    inputs: tuple[Any, ...]
    columns: Any  # that are checked: some from everywhere, and both edges
    expected: Any


def sampled(count: int) -> Any:
    return np.linspace(0, count - 1, SAMPLED_COLUMNS).astype(int)


def normal(workspace: Workspace, dtype: str, name: str, *shape: int) -> Any:
    array = aligned_empty(shape, DTYPES[dtype])
    array[...] = random_array(workspace, name, *shape)
    return array


def running(prepare: Callable[..., Call]) -> Contender[Problem]:
    def contender(problem: Problem) -> Timer:
        call = prepare(*problem.inputs)
        result = to_numpy(call())
        error = np.abs(result[:, problem.columns].astype(np.float64) - problem.expected).max()
        most = TOLERANCES[problem.dtype] * np.abs(problem.expected).max()
        if result.dtype != DTYPES[problem.dtype] or not error <= most:
            raise BenchError(f"wrong result: {result.dtype}, off by {error:.2g}")
        return repeated(call)

    return contender


# ---- Floats ----


def plain(workspace: Workspace, dtype: str, m: int, k: int, n: int, order: str) -> Problem:
    """`order` has a letter for each factor, as BLAS does: N if it is row-major, and else T."""
    a, b = (
        normal(workspace, dtype, name, *shape)
        if letter == "N"
        else normal(workspace, dtype, name, *shape[::-1]).T
        for name, shape, letter in zip("ab", ((m, k), (k, n)), order, strict=True)
    )
    expected = a.astype(np.float64) @ b[:, sampled(n)].astype(np.float64)
    return Problem(workspace, dtype, (a, b), sampled(n), expected)


def with_muntin(a: Any, b: Any) -> Call:
    from muntin import ops

    return partial(ops.matmul, a, b)


def with_numpy(a: Any, b: Any) -> Call:
    return partial(np.matmul, a, b)


def with_torch(a: Any, b: Any) -> Call:
    import torch

    from bench.fused_peers.pytorch import from_numpy

    return partial(torch.mm, from_numpy(a), from_numpy(b))


def with_onednn(a: Any, b: Any) -> Call:
    """PyTorch gives f32 to MKL otherwise, which is slow on AMD's processors."""
    import torch

    from bench.fused_peers.pytorch import from_numpy

    linear = torch.ops.mkldnn._linear_pointwise
    return partial(linear, from_numpy(a), from_numpy(b).T, None, "none", [], "")


def with_jax(a: Any, b: Any) -> Call:
    """Its arrays have no strides, so a transposed factor is transposed within the function."""
    flips = [not x.flags.c_contiguous for x in (a, b)]

    def stored(*factors: Any) -> list[Any]:
        return [x.T if flip else x for x, flip in zip(factors, flips, strict=True)]

    def product(*factors: Any) -> Any:
        left, right = stored(*factors)
        return left @ right

    return jitted_by_jax(product, *stored(a, b))


def at_peak(problem: Problem) -> Timer:
    a, b = problem.inputs
    probe = problem.workspace.build / "bench" / "peak"
    return lambda: a.size * b.shape[1] / float(output_of(probe, problem.dtype))


def read_seconds(workspace: Workspace, *arrays: Any) -> float:
    return native_pass(workspace.build / "bench" / "copy", sum(x.nbytes for x in arrays), "read")


def at_roofline(problem: Problem) -> Timer:
    """The longer of the times that the arithmetic alone and the reading alone must take."""
    arithmetic = at_peak(problem)
    return lambda: max(arithmetic(), read_seconds(problem.workspace, *problem.inputs))


LIMITS = {
    "square": Limit("the peak", at_peak, SHARE_OF_PEAK),
    "skinny": Limit("the roofline", at_roofline, None),
    "vector": Limit("the roofline", at_roofline, None),
}


def plain_rows(workspace: Workspace, dtype: str) -> Iterator[Row[Problem]]:
    peers = {"PyTorch": with_torch, "oneDNN": with_onednn, "JAX": with_jax}
    if dtype == "f32":
        peers["NumPy"] = with_numpy

    def row(kind: str, m: int, k: int, n: int, order: str = "NN") -> Row[Problem]:
        return Row(
            f"ops.matmul {dtype} {m}x{k}x{n} {order} {kind}",
            partial(plain, workspace, dtype, m, k, n, order),
            {"Python": running(with_muntin)},
            {name: running(peer) for name, peer in peers.items()},
            SKINNY_GOAL if kind.startswith("skinny") else 1.0,
            limit=LIMITS.get(kind.removesuffix(", drawn")),
        )

    draw = workspace.generator(f"ops.matmul {dtype}")
    yield from (row("square", size, size, size) for size in (512, 2048))
    yield row("square, drawn", *[draw_odd(draw, 512, 2048)] * 3)
    yield row("odd", *(draw_odd(draw, 300, 1500) for _ in range(3)))
    yield row("prime", *(draw_prime(draw, 300, 1500) for _ in range(3)), draw.choice(["NT", "TN"]))
    yield row("small", *(draw.randint(20, 200) for _ in range(3)))
    for order in ("NN", "NT"):
        yield row("skinny", 16, 4096, 4096, order)
        sizes = draw.randint(2, 32), draw_odd(draw, 2000, 5000), draw_prime(draw, 2000, 5000)
        yield row("skinny, drawn", *sizes, order)
        yield row("vector", 1, 4096, 4096, order)


# ---- Weights of four bits ----


def quantized(workspace: Workspace, dtype: str, k: int, n: int, group: int) -> Problem:
    x, scales = normal(workspace, dtype, "x", 1, k), normal(workspace, dtype, "s", n, k // group)
    packed = aligned_empty((n, k // 2), np.dtype(np.uint8))
    packed[...] = np.random.default_rng(workspace.seed).integers(0, 256, packed.shape, np.uint8)
    some = sampled(n)
    weights = (unpacked(packed[some]) - 8.0) * scales[some].astype(np.float64).repeat(group, 1)
    return Problem(workspace, dtype, (x, packed, scales, group), some, x.astype(float) @ weights.T)


def unpacked(packed: Any) -> Any:
    return np.stack([packed & 15, packed >> 4], axis=-1).reshape(len(packed), -1)


def quantized_with_muntin(x: Any, packed: Any, scales: Any, group: int) -> Call:
    from muntin import ops

    return partial(ops.quantized_matmul, x, packed, scales, 8.0, 4, group)


def quantized_with_torch(x: Any, packed: Any, scales: Any, group: int) -> Call:
    """Its weights are put in its own order beforehand, a slice at a time to spare memory."""
    import torch

    from bench.fused_peers.pytorch import from_numpy

    slices = np.split(packed, range(4096, len(packed), 4096))
    convert = torch._convert_weight_to_int4pack_for_cpu
    weights = torch.cat([convert(torch.from_numpy(unpacked(each)).int(), 1) for each in slices])
    table = from_numpy(np.stack([scales.T, np.zeros_like(scales.T)], axis=-1)).contiguous()
    return partial(torch._weight_int4pack_mm_for_cpu, from_numpy(x), weights, group, table)


def reading(problem: Problem) -> Timer:
    _, packed, scales, _ = problem.inputs
    return partial(read_seconds, problem.workspace, packed, scales)


def quantized_rows(workspace: Workspace, dtype: str) -> Iterator[Row[Problem]]:
    """Only weights that are far larger than the caches are held to the speed of memory."""

    def row(kind: str, k: int, n: int, group: int) -> Row[Problem]:
        limit = Limit("reading the weights and scales", reading, SHARE_OF_BANDWIDTH)
        return Row(
            f"ops.quantized_matmul {dtype} 1x{k}x{n} int4/{group} {kind}",
            partial(quantized, workspace, dtype, k, n, group),
            {"Python": running(quantized_with_muntin)},
            {"PyTorch": running(quantized_with_torch)},
            1.0,
            limit=None if kind == "in cache" else limit,
        )

    draw = workspace.generator(f"ops.quantized_matmul {dtype}")
    yield row("in cache", 4096, 4096, 128)
    yield row("in memory", 4096, 131072, 128)
    k = 128 * draw.randint(16, 64)
    yield row("in memory, drawn", k, 2**29 // k // 64 * 64, draw.choice([32, 64]))


def rows(workspace: Workspace) -> Iterator[Row[Problem]]:
    for dtype in DTYPES:
        yield from plain_rows(workspace, dtype)
    yield from quantized_rows(workspace, "bf16")  # PyTorch's kernel is not vectorised for f32
