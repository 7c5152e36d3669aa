"""mt.jax_op. test_frameworks.py runs these in a process of their own."""

import ctypes
import functools
import sys

import jax
import jax.numpy as jnp
import muntin as mt
import numpy as np
import operator_kernels as kernels
import pytest
from binding_kernels import pick

rms_norm = mt.jax_op(kernels.rms_norm, backward=kernels.rms_norm_backward)


def random(*shape):
    return np.random.default_rng(sum(shape)).standard_normal(shape, np.float32)


def reference(x, weight, eps=1e-6):
    return x * ((x * x).mean(axis=-1, keepdims=True) + eps) ** -0.5 * weight


close = functools.partial(np.testing.assert_allclose, rtol=1e-4, atol=1e-5)


def test_eager_jit_and_vmap():
    x, weight = random(3, 5, 19), random(19)
    close(rms_norm(x[0], weight, eps=0.5), reference(x[0], weight, 0.5))
    close(jax.jit(jax.vmap(rms_norm, (0, None)))(x, weight), reference(x, weight))
    half = rms_norm(x[0].astype(jnp.bfloat16), weight.astype(jnp.bfloat16))
    assert half.dtype == jnp.bfloat16
    close(half.astype(float), reference(x[0], weight), rtol=0.03)


def test_gradients():
    def gradients(norm):
        loss = jax.grad(lambda x, weight: jnp.sin(norm(x, weight)).sum(), (0, 1))
        return jax.jit(loss)(random(5, 19), random(19))

    jax.tree.map(close, gradients(rms_norm), gradients(reference))
    exponential = mt.jax_op(kernels.exponential, lambda gradient, result: gradient * result)
    close(jax.grad(jax.grad(exponential))(jnp.float32(1)), np.e)
    with pytest.raises(mt.Error, match="'eps' needs a gradient"):
        jax.grad(lambda eps: rms_norm(random(5, 19), random(19), eps).sum())(0.1)
    with pytest.raises(mt.Error, match=r"(?s)'plus' has no gradient.*backward"):
        jax.grad(mt.jax_op(kernels.plus))(jnp.float32(1), jnp.float32(2))


def test_a_call_needs_no_python():
    """The main thread holds the interpreter's lock all the while that XLA's thread runs."""
    x, weight = jnp.asarray(random(300, 300)), jnp.ones(300)
    program = jax.jit(lambda x: rms_norm(x @ x @ x @ x, weight)).lower(x).compile()
    sleep_with_lock, interval = ctypes.PyDLL(None).usleep, sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        result = program(x)
        assert any(sleep_with_lock(10_000) or result.is_ready() for _ in range(3000))
    finally:
        sys.setswitchinterval(interval)
    close(result, reference(np.asarray(x @ x @ x @ x), 1), atol=1e-3)


def test_traced_numbers():
    x, stretch = random(4), mt.jax_op(kernels.stretch)
    traced = jax.jit(lambda x, factor: stretch(x, factor=factor))
    for factor in (0.5, -3.0, 2, jnp.bfloat16(4)):
        close(traced(x, factor), np.resize(x, 6) * float(factor))
    close(jax.jit(stretch, static_argnames="extra")(x, 3), np.resize(x, 9))
    with pytest.raises(mt.Error, match=r"(?s)'extra' is traced.*static"):
        jax.jit(stretch)(x, 3)
    with pytest.raises(mt.Error, match=r"(?s)'bins' is traced.*compile time.*static"):
        jax.jit(mt.jax_op(kernels.histogram))(np.int32([1]), 3)
    with pytest.raises(jax.errors.JaxRuntimeError, match="allocates depends on a traced number"):
        jax.jit(mt.jax_op(kernels.through_a_temporary))(x, 3).block_until_ready()
    with pytest.raises(mt.Error, match="'times' is traced"):
        jax.jit(mt.jax_op(kernels.repeated_doubling))(x, 3)


def test_a_new_python_float_is_exact_and_compiles_nothing():
    module = mt.module("""
        @mt.fuse
        def rest(x, high: float, low=0.0):
            return x + mt.f32(high - low)

        @mt.jit
        def sized(x, size: float):
            return mt.zeros((mt.i64(size),), x.dtype), size
    """)
    op = mt.jax_op(module.rest, lambda gradient, high, low: gradient * (high - low))
    x, compilations = jnp.zeros(()), []
    jax.monitoring.register_event_duration_secs_listener(
        lambda event, *_, **__: compilations.extend([event] * ("backend_compile" in event))
    )
    for step in range(4):
        before, high = len(compilations), 2.0**40 + step
        assert op(x, high, low=2.0**40) == jax.grad(op)(x, high, low=2.0**40) == step
        assert (len(compilations) > before) == (step == 0)
    sized = mt.jax_op(module.sized)
    for size in (2.0, 2.5, 3.0):
        zeros, same = sized(x, size)
        assert (zeros.shape, same) == ((int(size),), size)


def test_written_arguments_are_returned_and_the_originals_stay():
    x, out, counts = jnp.arange(4.0), jnp.zeros(4), jnp.ones(3, int)
    assert mt.jax_op(kernels.scale_into)(x, out).tolist() == [0, 2, 4, 6]
    assert jax.jit(mt.jax_op(kernels.count))(jnp.array([2, 2]), counts).tolist() == [1, 1, 3]
    assert (out.tolist(), counts.tolist()) == ([0] * 4, [1] * 3)


def test_views():
    x = random(3, 4)
    found = jax.jit(mt.jax_op(kernels.views))(x)
    jax.tree.map(np.testing.assert_array_equal, found, (x, x[1], 2 * x, 2 * x.T, 2 * x[1:, ::-1]))


def test_temporaries_share_buffers_only_once_they_are_dead():
    assert mt.jax_op(kernels.two_temporaries)(jnp.ones(2)).tolist() == [5, 5]
    op = jax.jit(mt.jax_op(kernels.repeated_doubling), static_argnums=1)
    x = random(1000)
    assert (op(x, 20) == x * 2**20).all()
    assert op.lower(x, 20).compile().memory_analysis().temp_size_in_bytes < 3 * x.nbytes


@pytest.mark.parametrize("is_wide", [False, True])
def test_results_of_64_bits_follow_jax(is_wide):
    with jax.enable_x64(is_wide):
        counts = jax.jit(lambda ids: mt.jax_op(kernels.histogram)(ids, 5) + 1)(np.int32([4, 4, 1]))
        assert (counts.dtype.itemsize, counts.tolist()) == (8 if is_wide else 4, [1, 2, 1, 1, 3])


def test_nested_values_and_changing_captures():
    module = mt.module("""
        SHIFT = 1

        @mt.struct
        class Pair:
            left: mt.Tensor
            right: mt.Tensor

        @mt.fuse
        def f(pair, more, function):
            total = function(pair.left) - more["z"] * more["a"][0] + SHIFT
            return {"pair": Pair(total, pair.right + 0), "count": total.shape[0]}
    """)
    op, (a, b, c, d) = mt.jax_op(module.f), random(4, 5)
    for shift in (1, 5):
        module.SHIFT = shift
        found = op(module.Pair(a, b), {"z": c, "a": [d]}, lambda x: x * 3)
        close([found["pair"].left, found["pair"].right], [a * 3 - c * d + shift, b])
        assert found["count"] == 5


def test_errors_reach_the_user():
    with pytest.raises(mt.LaunchError, match=r"'weight'.*18.*WIDTH"):
        jax.jit(rms_norm)(random(5, 19), random(18))
    with pytest.raises(mt.Error, match=r"'x' has the type complex64\[2\]"):
        rms_norm(jnp.ones(2, complex), random(2))
    op = jax.jit(mt.jax_op(pick))
    with pytest.raises(jax.errors.JaxRuntimeError, match=r"(?s)index 70 is outside.*table\[ids"):
        op(random(4), np.int32([1, 70])).block_until_ready()
    assert op(random(4), np.int32([1, 3])).tolist() == random(4)[[1, 3]].tolist()


def test_a_program_of_another_process_is_refused():
    call = jax.ffi.ffi_call("muntin", jax.ShapeDtypeStruct((2,), jnp.float32))
    rms_norm(random(1, 2), random(2))
    for index in (0, 1 << 31):
        with pytest.raises(jax.errors.JaxRuntimeError, match="another process"):
            call(jnp.ones(2), index=np.uint32(index), signature="f: f32[2]").block_until_ready()
