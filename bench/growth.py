"""How compile time and memory grow with a kernel: `python -m bench.growth [STATEMENTS]`.

Each kind of kernel is compiled at that size, and at ten times it, by a process of its own.
"""

import multiprocessing
import os
import resource
import sys
import textwrap
import time

USUAL = 50  # statements; no example's kernel has more
TARGETS = ("cpu:avx512", "cpu:neon", "sm_90a", "gfx942")
PASSES = 3

PROGRAM = """
@mt.kernel
def kernel(x, y, ids, n):
    t = mt.block_idx.x * 64 + mt.thread_idx.x
    a, k, v = x[0, t], ids[t], x[0, 4 * t : 4 * t + 4].load(fill=0.0)
    shared = mt.shared(64, mt.f32)
{}
    y[0, t] = a + v.sum() + k % 7

@mt.jit
def run(x, y, ids, n):
    kernel(x, y, ids, n).launch(grid=mt.ceil_div(x.shape[1], 64), block=64)
"""

# The lines between bars are repeated, with their number for each #.
KINDS = {
    "arithmetic": "|a = a * a + #|",
    "vectors": "|v = v * a + #|",
    "functions": "|a = mt.exp(a) - #|",
    "integers": "|k = (k * 31 + #) % 1000003|",
    "accesses": "|y[#, t] = x[#, t] + 1|",
    "strided accesses": "|y[# * n, t] = x[n + #, t]|",
    "lookups": "|a += x[#, ids[t] + #]|",
    "masked tiles": "|v += x[#, 4 * t : 4 * t + 4].load(fill=0.0)|",
    "branches": "|if x[#, t] > a:\n    a += #|",
    "branches that store": "|if a > #:\n    y[#, t] = a|",
    "early returns": "|if x[#, t] > a:\n    return|",
    "loops": "|for i in range(n):\n    a = a * x[i, t] + #|",
    "loops that break": "|for i in range(n):\n    if x[i, t] > #:\n        break\n    a += 1|",
    "carried variables": "|v# = a + #|for i in range(n):|    v# *= x[i, t]||a += v#|",
    "barriers": "|shared[t % 64] = a\nmt.barrier()\na += shared[(t + #) % 64]\nmt.barrier()|",
    "warp reductions": "|a = mt.warp_reduce(a) * #|",
}


def source_of(kind: str, statements: int) -> str:
    parts = KINDS[kind].split("|")
    count = statements // sum(part.count("\n") + 1 for part in parts[1::2])
    lines = [
        part.replace("#", str(i))
        for place, part in enumerate(parts)
        for i in range(count if place % 2 else 1)
    ]
    return PROGRAM.format(textwrap.indent("\n".join(lines), "    "))


def compile_once(source: str, target: str) -> float:
    import muntin as mt

    arguments = [mt.spec("f32[?,?]"), mt.spec("f32[?,?]"), mt.spec("i32[?]"), 3]
    start = time.perf_counter()
    mt.module(source).run.compile(*arguments, target=target)
    return time.perf_counter() - start


def measure(source: str, target: str) -> tuple[float, int]:
    """The best pass's seconds, and the kilobytes by which the process grew."""
    import muntin  # noqa: F401

    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    seconds = min(compile_once(source, target) for _ in range(PASSES))
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before


def describe(kind: str, statements: int, target: str) -> str:
    def alone(size: int) -> tuple[float, int]:
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            return pool.apply(measure, (source_of(kind, size), target))

    (small, small_room), (large, large_room) = alone(statements), alone(10 * statements)
    return f"{large * 1e3:6.0f} ms {large / small:4.1f}x {large_room / small_room:4.1f}x"


def main() -> None:
    os.environ["MUNTIN_CACHE_MB"] = "0"
    statements = int(sys.argv[1]) if len(sys.argv) > 1 else USUAL
    print(f"At {10 * statements} statements: the time; and time and memory over {statements}'s.")
    print(f"{'':20}", *(f"{target:>21}" for target in TARGETS), sep=" | ")
    for kind in KINDS:
        cells = [describe(kind, statements, target) for target in TARGETS]
        print(f"{kind:20}", *cells, sep=" | ", flush=True)


if __name__ == "__main__":
    main()
