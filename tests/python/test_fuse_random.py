"""Seeded random graphs under @mt.fuse."""

import random

import numpy as np
import pytest
from fuse_support import assert_agrees, fused, reference

pytestmark = pytest.mark.portable


def random_operation(generator, text, value, other):
    """A text that applies one more operation, to be tried on NumPy."""
    rank = value.ndim
    axis = generator.randrange(rank) if rank else None
    order = generator.sample(range(rank), rank)
    kept = generator.random() < 0.5
    cut = generator.choice(["1:", ":-1", "::-1", "::2", "0", "None"])
    return generator.choice(
        [
            f"({text} {generator.choice('+-*')} {other})",
            f"mt.where({other} > 0, {text}, 0.5)",
            f"mt.maximum({text}, {other})",
            f"mt.{generator.choice(['tanh', 'sigmoid', 'sin'])}({text})",
            f"{text}.{generator.choice(['sum', 'max', 'mean', 'var'])}({axis}, keepdims={kept})",
            f"(lambda t: t - t.{generator.choice(['min', 'mean'])}({axis}, keepdims=True))({text})",
            f"{text}.transpose({order})",
            f"{text}[{':, ' * (axis or 0)}{cut}]",
            f"{text}.reshape({generator.choice(['-1', '-1, 1', f'{value.shape[-1:]} + (-1,)'])})",
            f"mt.concatenate([{text}, {other}], axis={axis or 0})",
            f"mt.pad({text}, 1)",
        ]
    )


def random_array(generator, shape, dtype):
    order = generator.sample(range(len(shape)), len(shape)) if generator.random() < 0.4 else None
    order = order or list(range(len(shape)))
    steps = [generator.choice([1, 1, 1, 2, -1]) for _ in shape]
    numbers = np.random.default_rng(generator.getrandbits(32))
    whole = numbers.normal(size=[shape[axis] * abs(steps[axis]) for axis in order]).astype(dtype)
    return whole.transpose(np.argsort(order))[tuple(slice(None, None, step) for step in steps)]


def check_random_graph(seed, target="cpu"):
    generator = random.Random(seed)
    shape = [generator.choice([1, 2, 3, 7, 16, 33, 70]) for _ in range(generator.randint(1, 3))]
    other = [extent if generator.random() < 0.7 else 1 for extent in shape]
    dtypes = generator.choices([np.float32, np.float32, np.float64, np.float16], k=2)
    arrays = {
        "x": random_array(generator, shape, dtypes[0]),
        "y": random_array(generator, other[generator.randrange(len(other)) :], dtypes[1]),
    }
    texts = [f"({name} + mt.zeros((), mt.f32))" for name in arrays]
    while len(texts) < 7:
        text = generator.choice(texts[-2:])
        text = random_operation(generator, text, reference(text, **arrays), generator.choice(texts))
        try:
            if 0 < reference(text, **arrays).size < 400_000:
                texts.append(text)
        except (ValueError, IndexError, TypeError):
            continue  # NumPy refuses these shapes
    expression = ", ".join(texts[-generator.randint(1, 2) :])
    function = fused(expression, "x, y").compile(*arrays.values(), target=target)
    expected = reference(expression, **arrays)
    assert_agrees(function(*arrays.values()), expected, 3e-4, f"seed {seed}: {expression}")


@pytest.mark.parametrize("first", range(0, 120, 30))
def test_random_graphs(first):
    for seed in range(first, first + 30):
        check_random_graph(seed)
