"""Long chains of operations under @mt.fuse, whose code must grow in proportion."""

import muntin as mt
import numpy as np
import pytest
from fuse_support import NUMPY, assert_agrees, inputs, launches

pytestmark = pytest.mark.portable


@pytest.mark.cpu_only
@pytest.mark.parametrize("step", ["mt.tanh(x)", "mt.tanh(x) * y[:, i]", "mt.tanh(x) + mt.tanh(y)"])
def test_a_chain_of_normalisations_grows_in_proportion(step):
    x, y = np.random.default_rng(0).standard_normal((2, 3, 20_000), np.float32)
    i, sizes = np.arange(20_000)[::-1], []
    for count in (8, 24):
        body = f"    x = {step}\n    x = x - x.max(axis=1, keepdims=True) / 2\n" * count
        source, names = f"def f(x, y, i):\n{body}    return x\n", {"mt": NUMPY}
        exec(source, names)
        f = mt.module(f"@mt.fuse\n{source}").f
        assert_agrees(f(x, y, i), names["f"](x.astype(float), y.astype(float), i), 1e-3)
        sizes.append(len(f.compile(x, y, i).emit("ir")))
    assert "i]" in step or sizes[1] < 4 * sizes[0]


@pytest.mark.parametrize(
    "step",
    [
        "x[::2] + x[1::2]",
        "x + mt.pad(x, (2**k, 0))[: -(2**k)]",
        "x[i] - x[i[::-1]]",
        "x[i := i[i[i]]]",
    ],
)
def test_repeated_steps_do_not_multiply_the_code(step):
    source = f"def f(x, i):\n    for k in {tuple(range(11))}:\n        x = {step}\n    return x\n"
    x, i, names = inputs(1, 4096)["x"][0], np.arange(4096) ** 2 % 4093, {"mt": NUMPY}
    exec(source, names)
    assert_agrees(mt.module(f"@mt.fuse\n{source}").f(x, i), names["f"](x.astype(float), i))


@pytest.mark.parametrize(
    "step", ["(x[1:] + x[:-1]) / 2", "x[1:-1] + 0.25 * (x[2:] - 2 * x[1:-1] + x[:-2])"]
)
def test_a_long_stencil_takes_a_kernel_for_every_twelve_steps(step):
    source = "def f(x):\n" + f"    x = {step}\n" * 30 + "    return x\n"
    x, names = inputs(1, 4096)["x"][0], {}
    exec(source, names)
    function = mt.module(f"@mt.fuse\n{source}").f
    assert_agrees(function(x), names["f"](x.astype(float)))
    assert launches(function, x) == 3


@pytest.mark.cpu_only
def test_a_chain_past_the_limit_says_how_to_cut_it():
    source = "@mt.fuse\ndef f(x):\n" + "    x = x + 1\n" * 3000 + "    return x"
    with pytest.raises(mt.CompileError, match="cut the chain of operations"):
        mt.module(source).f(np.zeros(3))


@pytest.mark.cpu_only
def test_a_long_chain_of_normalisations_is_cut():
    function = mt.module("""
        @mt.fuse
        def f(x, steps: mt.Constexpr):
            for _ in mt.range_constexpr(steps):
                x = x - x.mean(axis=0) + 0.1
                x = x / x.std(axis=1, keepdims=True)
            return x
    """).f
    x = inputs(9, 40)["x"]
    short, long = (function.compile(x, steps).emit("ir").count("\n") for steps in (12, 36))
    assert long < 4 * short
    found, x = function(x, 12), x.astype(np.float64)
    for _ in range(12):
        x = x - x.mean(axis=0) + 0.1
        x = x / x.std(axis=1, keepdims=True)
    assert_agrees(found, x, 1e-4)
