"""For tests of @mt.fuse. The reference is NumPy in float64, evaluating the very same expression."""

import re
import types

import muntin as mt
import numpy as np

NUMPY = types.SimpleNamespace(
    **{name: getattr(np, name) for name in dir(np) if not name.startswith("_")},
    f32=np.float32,
    sigmoid=lambda x: 1 / (1 + np.exp(-x)),
    rsqrt=lambda x: x**-0.5,
)


def fused(expression, names="x, y, i"):
    return mt.module(f"@mt.fuse\ndef f({names}):\n    return {expression}\n").f


def reference(expression, **arrays):
    wide = {k: v if v.dtype.kind in "iub" else v.astype(np.float64) for k, v in arrays.items()}
    with np.errstate(all="ignore"):
        return eval(expression, {"mt": NUMPY, **wide})


def launches(function, *arguments):
    text = function.compile(*arguments).emit("ir")
    variants = len(re.findall(r"^ *if.*\n *launch\b", text, re.MULTILINE))
    return len(re.findall(r"^ *launch\b", text, re.MULTILINE)) - variants


def assert_agrees(found, expected, tolerance=2e-5, context=""):
    pairs = zip(found, expected, strict=True) if isinstance(found, tuple) else [(found, expected)]
    for one, other in pairs:
        assert one.shape == np.shape(other), context
        scale = np.abs(np.nan_to_num(other.astype(float), posinf=0, neginf=0)).max(initial=1)
        np.testing.assert_allclose(
            one.astype(float), other, rtol=0, atol=tolerance * scale, err_msg=context
        )


def inputs(rows, columns, seed=0):
    generator = np.random.default_rng(seed)
    x, y = generator.normal(size=(2, rows, columns)).astype(np.float32)
    return {"x": x, "y": y, "i": generator.integers(0, columns, rows).astype(np.int32)}


def assert_agrees_at(shapes, expression):
    """One function takes them all, in turn."""
    function = fused(expression)
    for shape in shapes:
        arrays = inputs(*shape)
        assert_agrees(function(**arrays), reference(expression, **arrays), context=str(shape))


def assert_agrees_simulated(shape, expression):
    arrays = inputs(*shape)
    function = fused(expression).compile(*arrays.values(), target="sim:cpu")
    assert_agrees(function(*arrays.values()), reference(expression, **arrays))


# Each with the kernels that it needs, at a moderate size.
EXPRESSIONS = {
    "x.max(axis=1, initial=2.0) + x[:, :0].min(axis=1, initial=0.5)": 1,
    "x * y + 2": 1,
    "mt.where(x > y, mt.exp(x), -y) - abs(x)": 1,
    "x + y[0] + y[:, :1]": 1,
    "x.T": 1,
    "x.T * 2 + y.T[::-1]": 1,
    "x[1:, 2::3] - y[:-1, :1]": 1,
    "x.reshape(-1).sum()": 1,
    "(x + y).reshape(-1)": 1,
    "(x + y).reshape(-1) * mt.arange(x.size)": 1,
    "x[:, :4].reshape(-1, 2, 2).transpose(2, 0, 1)": 1,
    "mt.concatenate([x, -y, x[:, :1]], axis=1)": 1,
    "mt.concatenate([x, y]).max(axis=0)": 1,
    "mt.stack([x, y], axis=1)": 1,
    "mt.stack([x, y, -x], axis=2)": 1,
    "mt.concatenate([x, y], axis=1).T, mt.concatenate([y.T, x.T * 2]) + 1": 1,
    "x[:, :4] * y[:, -4:] + mt.concatenate([-x[:, 2:4], x[:, :2]], axis=1)": 1,
    "mt.concatenate([x, y], axis=1) + mt.concatenate([y[:, :1], x, y[:, 1:]], axis=1)": 1,
    "mt.concatenate([x, y], axis=1) * mt.pad(x, ((0, 0), (1, x.shape[1] - 1)))": 1,
    "mt.concatenate([x, y], axis=1) + mt.arange(2 * x.shape[1])": 1,
    "mt.concatenate([x, y], axis=1)[:, :-1]": 1,
    "mt.concatenate([mt.concatenate([x, y]), mt.concatenate([y, -x])], axis=1)": 1,
    "mt.pad(x, ((1, 2), (3, 0))) + 1": 1,
    "mt.broadcast_to(x[:, None], (x.shape[0], 3, x.shape[1]))": 1,
    "x[mt.arange(x.shape[0]), i]": 1,
    "x.T[i]": 1,
    "x[:, i]": 1,
    "mt.take_along_axis(x, i[:, None], axis=1) - x.max(axis=1, keepdims=True)": 1,
    "x.sum(axis=1)": 1,
    "x.sum(axis=0)": 1,
    "x.mean()": 1,
    "(1 + x / 100).prod(axis=-1)": 1,
    "(x + 1000).var(axis=1) > 0.01": 1,
    "(x - x.mean(axis=1, keepdims=True)) / x.std(axis=1, keepdims=True)": 1,
    "x / mt.exp(x).sum(axis=0)": 1,
    "x.argmax(axis=1), x.argmin(axis=1)": 1,
    "x.argmax()": 1,
    "(x > 1).any(axis=0), (x > -3).all(axis=0)": 1,
    "(x > y).sum(axis=1) + i.max()": 2,
    "x + y, (x + y).min(axis=1)": 1,
    "(lambda h: (h / (h * h).sum(axis=1, keepdims=True), h))(x + y)": 1,
    "x - x.mean(axis=0) - x.mean(axis=1, keepdims=True)": 2,
    "x.sum(axis=1).max()": 2,
    "(x[:, :, None] * y.T[None]).sum(axis=1)": 1,
    "i * 3 // 2, mt.zeros_like(i) + mt.full(i.shape, 2.5)": 1,
}


ROW_WISE = (
    "mt.exp(x) / mt.exp(x).sum(axis=1, keepdims=True)",
    "(x + y) * mt.rsqrt(((x + y) * (x + y)).mean(axis=1, keepdims=True)) * y[0], x + y",
    "mt.log(mt.exp(x - x.max(axis=1)[:, None]).sum(axis=1)) - x[mt.arange(x.shape[0]), i]",
)
