"""Memory that runs out under the binding. tests/c/test_allocation.c has the library's own."""

import itertools
import os
import subprocess
import sys
import typing

import muntin as mt
import numpy as np
import pytest

KERNELS = mt.module("""
    @mt.struct
    class Pair:
        x: mt.Tensor
        scale: float

    @mt.kernel
    def scale_kernel(x, y, scale):
        y[mt.block_idx.x] = x[mt.block_idx.x] * scale
        print(scale)

    @mt.jit
    def scale(pair, others, options, blocks: int):
        y = mt.zeros((300,), mt.f32)
        scale_kernel(pair.x, y, pair.scale * options.factor).launch(grid=blocks)
        return y, {"rest": y[1:], "items": [others[0], options]}, Pair(pair.x, 2.0), y.layout
""")


class Options(typing.NamedTuple):
    factor: float
    name: str
    seed: int


class Producer:
    def __dlpack__(self, **options):
        return X.__dlpack__(**options)


X = np.ones(4, np.float32)
# They are more than a call has room for on its stack.
ARGUMENTS = KERNELS.Pair(X, 2.0), [Producer(), *[X] * 30], Options(3.0, "é", 2**63)


def call(function=KERNELS.scale):
    return function(*ARGUMENTS, 1)[0][0]


def first_call():
    return call(mt.jit(KERNELS.scale.__wrapped__))


def fault():
    try:
        KERNELS.scale(*ARGUMENTS, 9)
    except mt.KernelFault as error:
        return error.cause


def inspect():
    compiled = KERNELS.scale.compile(*ARGUMENTS, 1)
    return compiled.emit("ir"), compiled.explain(), compiled._export("f", ("sm_80",), True)


def use_layouts():
    tiles = mt.logical_divide(mt.make_layout((4, 6), stride=(6, 1)), (2, 3))
    return str(tiles), tiles(5), str(mt.memref("memref<?x4xf32>"))


def outcome(scenario, doomed):
    hooks = pytest.importorskip("_testcapi")
    hooks.set_nomemory(doomed, doomed + 1)
    try:
        return scenario()
    except MemoryError:
        return MemoryError
    finally:
        hooks.remove_mem_hooks()


@pytest.mark.parametrize("scenario", [call, fault, use_layouts, first_call, inspect])
def test_each_of_pythons_allocations_may_fail(scenario, monkeypatch):
    """Python does without some, so the end is a long run of successes."""
    monkeypatch.setattr(sys, "stdout", None)
    # isinstance(x, jax.Array) itself crashes when an allocation fails.
    monkeypatch.delitem(sys.modules, "jax", raising=False)
    expected, last_failure = scenario(), 0
    for doomed in itertools.count():
        result = outcome(scenario, doomed)
        if result is MemoryError:
            last_failure = doomed
        else:
            assert result == expected
        if doomed > last_failure + 15:
            break
    assert last_failure


@pytest.mark.skipif("asan" in os.environ.get("LD_PRELOAD", ""), reason="it maps terabytes")
@pytest.mark.parametrize("target", ["cpu", "gfx942"])
def test_a_limit_on_memory_is_an_error_and_never_ends_the_process(target):
    script = f"""if True:
        import itertools, re, resource
        import muntin as mt
        function, types = mt.ops.softmax, mt.spec("f32[?,?]")
        used = int(re.search(r"VmSize:\\s+(\\d+)", open("/proc/self/status").read())[1]) << 10
        for megabytes in itertools.count(1):
            resource.setrlimit(resource.RLIMIT_AS, (used + (megabytes << 20), -1))
            try:
                function.compile(types, target="{target}").emit("binary")
                break
            except MemoryError:
                assert megabytes < 100
        assert megabytes > 1
    """
    subprocess.run([sys.executable, "-c", script], check=True)
