"""What out= may be, in a fused function."""

import muntin as mt
import numpy as np
import pytest
from fuse_support import assert_agrees, fused, inputs, reference

pytestmark = pytest.mark.portable


def test_out_takes_the_results():
    x, y, _ = inputs(6, 70).values()
    function, wide = fused("x + y, x.sum(axis=1)", "x, y"), np.zeros((70, 12), np.float32)
    out = (wide.T[::2], np.zeros(6, np.float32))
    assert function(x, y, out=out)[1] is out[1]
    assert_agrees(out, (x + y, x.sum(1)))
    assert not wide[:, 1::2].any()
    with pytest.raises(mt.LaunchError, match="overlap"):
        fused("x + x.T", "x")(wide[:12], out=wide[:12])


@pytest.mark.parametrize("shape", [(5, 6), (9, 200), (3, 2000), (2, 600_000)])
@pytest.mark.parametrize(
    "expression",
    [
        "x * y, x + y",
        "(x + y) / mt.abs(x + y).max(axis=1, keepdims=True), x + y",
        "x - x.mean(axis=0), y - (x * y).mean(axis=0)",
        "x - x.var(axis=0), y * (x + y).std(axis=0)",
    ],
)
def test_out_may_be_the_arguments(expression, shape):
    arrays = inputs(*shape)
    expected = reference(expression, **arrays)
    assert_agrees(fused(expression)(**arrays, out=(arrays["x"], arrays["y"])), expected)


@pytest.mark.parametrize("shape", [(23, 140_001), (2, 600_000)])
def test_out_may_be_the_arguments_of_a_transposed_reduction_in_parts(shape):
    expression = "(x + y) / mt.abs(x + y).max(axis=1, keepdims=True), x + y"
    arrays = inputs(*shape)
    arrays["x"] = np.asfortranarray(arrays["x"])
    expected = reference(expression, **arrays)
    assert_agrees(fused(expression)(**arrays, out=(arrays["x"], arrays["y"])), expected)


def test_out_may_be_an_argument_that_is_not_read():
    x, y, _ = inputs(6, 70).values()
    assert_agrees(fused("x * y.shape[0]", "x, y")(x, y, out=y), x * 6)


@pytest.mark.parametrize("target", ["cpu", "sim:sm_80"])
def test_an_earlier_call_does_not_change_what_out_may_be(target):
    x, y, _ = inputs(6, 70).values()
    expected, out = x + y, np.empty_like(x)
    add = fused("x + y", "x, y").compile(x, y[:1], out=out, target=target)
    add(x, y[:1], out=out)
    assert_agrees(add(x, y, out=y), expected)
    for _ in range(2):
        with pytest.raises(mt.LaunchError, match="overlaps argument 'y'"):
            add(x, y[:1], out=y)
    assert_agrees(y, expected)
    assert add.compilations == 2


@pytest.mark.parametrize("expression", ["x[::-1] + 1", "x - x[0]", "x[i] * 2", "x + x.T"])
def test_out_may_not_be_what_is_read_elsewhere(expression):
    x, _, i = inputs(40, 40).values()
    before = x.copy()
    module = mt.module(
        f"@mt.fuse\ndef f(x, i):\n    return {expression}\n"
        "@mt.jit\ndef host(x, i):\n    f(x, i, out=x)\n"
    )
    for call in (lambda: module.f(x, i, out=x), lambda: module.host(x, i)):
        with pytest.raises(mt.LaunchError, match="overlaps"):
            call()
    assert (x == before).all()


def test_a_host_function_may_give_out_other_rows_of_its_input():
    module = mt.module(
        "@mt.fuse\ndef f(x):\n    return x[::-1]\n"
        "@mt.jit\ndef host(x, start: int):\n    f(x[0:4, :], out=x[start : start + 4, :])\n"
    )
    x = inputs(8, 5)["x"]
    module.host(x, 4)
    assert (x[4:] == x[3::-1]).all()
    with pytest.raises(mt.LaunchError, match="out= overlaps 'x'"):
        module.host(x, 3)
