"""Reductions in parts, which write the outputs that later kernels read back. The reference is NumPy
in float64."""

import re

import pytest
from fuse_support import assert_agrees, assert_agrees_at, fused, inputs, reference

pytestmark = pytest.mark.portable

SCALED = "h / mt.abs(h).max(axis=1, keepdims=True)"


def with_sum(results):
    return f"(lambda h: ({results}))(x + y)"


@pytest.mark.parametrize(
    "results",
    [
        f"{SCALED}, h",
        f"h, h, {SCALED}, h * 2",
        f"{SCALED}, h[::-1], h[:, ::-1] * 1",
        f"{SCALED}, h.T, h.reshape(-1)",
        f"({SCALED}).T, h.T",
        "h, h.sum(axis=1), h.max(axis=1)[::-1], y.min(axis=0)",
        "h, h - h.mean()",
        f"(lambda s: (s - s.mean(axis=1, keepdims=True)) * h)({SCALED}), {SCALED}, h",
        "(lambda s: s / s.max(axis=1, keepdims=True))(h - h.min(axis=1)[:, None]), h",
    ],
)
def test_outputs_beside_a_reduction_in_parts(results):
    expression = with_sum(results)
    assert_agrees_at([(3, 270_001), (1, 300_000)], expression)


@pytest.mark.parametrize("view", ["[::-1]", "[:, ::-1]"])
def test_a_cast_of_a_view_is_not_taken_for_what_it_views(view):
    expression = f"(lambda h: (h{view}.to(mt.f32), {SCALED}))(x + y)"
    arrays = inputs(3, 270_001)
    expected = reference(expression.replace(".to(mt.f32)", ""), **arrays)
    assert_agrees(fused(expression)(**arrays), expected)


def test_a_rounded_output_is_not_read_back():
    arrays = inputs(2, 270_001)
    _, scaled = fused(with_sum(f"h.to(mt.f16), {SCALED}"))(**arrays)
    assert_agrees(scaled, reference(with_sum(SCALED), **arrays), tolerance=1e-6)


@pytest.mark.cpu_only
def test_the_arguments_are_read_once():
    x, y, _ = inputs(2, 270_001).values()
    text = fused(with_sum(f"{SCALED}, h"), "x, y").compile(x, y).emit("ir")
    pointers = re.findall(r"(%\d+): pointer", text.splitlines()[0])
    assert [text.count(f"load.f32 {each},") for each in pointers] == [1, 1]
