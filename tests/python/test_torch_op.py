"""mt.torch_op."""

import copy
import os
import pickle
import subprocess
import sys
from pathlib import Path

import muntin as mt
import operator_kernels as kernels
import pytest

torch = pytest.importorskip("torch")


@pytest.fixture(scope="module")
def rms_norm():
    return mt.torch_op(kernels.rms_norm, backward=kernels.rms_norm_backward)


def random(*shape, **options):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape)), **options)


def compiled(function, **options):
    """The function under torch.compile, and the graphs that have been made for it."""
    from torch._dynamo.testing import CompileCounterWithBackend

    torch.compiler.reset()
    counter = CompileCounterWithBackend("aot_eager")
    return torch.compile(function, backend=counter, fullgraph=True, **options), counter.graphs


def stretched(x, length):
    return x[torch.arange(length) % len(x)]


def test_opcheck_and_gradcheck(rms_norm):
    x, weight = (random(*shape, dtype=torch.float64).requires_grad_() for shape in ((5, 19), (19,)))
    torch.testing.assert_close(rms_norm(x, weight, eps=0.1), torch.rms_norm(x, (19,), weight, 0.1))
    assert torch.autograd.gradcheck(rms_norm, (x, weight, 0.1))
    torch.library.opcheck(rms_norm, (x, weight))


def test_an_operator_is_pickled_as_how_it_was_made(load):
    module = torch.nn.Module()
    module.op = mt.torch_op(kernels.exponential, kernels.exponential_backward)
    saved = pickle.dumps(module)
    assert copy.deepcopy(module).op is pickle.loads(saved).op is module.op
    named = load(
        "import muntin as mt\n@mt.torch_op\n@mt.fuse\ndef twice(x):\n    return 2 * x"
    ).twice
    assert pickle.loads(pickle.dumps(named)) is named
    sys.modules["muntin._torch_op"]._made.clear()  # as in another process
    x = torch.zeros(1, requires_grad=True)
    pickle.loads(saved).op(x).backward()
    assert x.grad == 1


def test_one_graph_trains_on_every_batch_size(rms_norm):
    def loss(norm, x, weight):
        return norm(x.sin(), weight).square().sum()

    ours, graphs = compiled(lambda x, weight: loss(rms_norm, x, weight), dynamic=True)
    for rows in (3, 70, 5000):
        inputs = random(rows, 24).requires_grad_(), random(24).requires_grad_()
        reference = loss(lambda x, weight: torch.rms_norm(x, (24,), weight, 1e-6), *inputs)
        found, expected = (torch.autograd.grad(y, inputs) for y in (ours(*inputs), reference))
        torch.testing.assert_close(found, expected, rtol=1e-3, atol=1e-3)
    assert len(graphs) == 1


def test_symbolic_shapes_follow_the_host_function():
    stretch = mt.torch_op(kernels.stretch)
    ours, graphs = compiled(lambda x, y: stretch(x, y.shape[0]) + 1, dynamic=True)
    for length, extra in ((5, 2), (8, 3), (101, 7)):
        x = random(length)
        assert ours(x, random(extra)).equal(stretched(x, -(-3 * length // 2) + extra) + 1)
    assert len(graphs) == 1


@pytest.mark.parametrize(
    ("function", "arguments", "ratio"),
    [(kernels.doubled_length, (), 2), (kernels.stretch_by, (1.3,), 1.3)],
)
def test_a_size_with_no_formula_is_fixed_in_the_graph(function, arguments, ratio):
    op = mt.torch_op(function)
    ours, _ = compiled(lambda x: (y := op(x, *arguments), y.shape[0]), dynamic=True)
    for length in (10, 17):
        y, size = ours(x := random(length))
        assert size == int(length * ratio) and y.equal(stretched(x, size))


def test_a_broadcast_is_guarded():
    plus = mt.torch_op(kernels.plus)
    ours, _ = compiled(lambda a, b: (c := plus(a, b), c.shape), dynamic=True)
    for left, right in (((4, 6), (6,)), ((3, 1), (5,))):
        a, b = random(*left), random(*right)
        c, shape = ours(a, b)
        assert c.equal(a + b) and shape == c.shape


def test_meta_tensors_give_shapes_and_errors(rms_norm):
    x = torch.empty(1 << 33, 7, device="meta", dtype=torch.bfloat16)
    y = rms_norm(x, x[0])
    assert (y.shape, y.dtype, y.device) == (x.shape, x.dtype, x.device)
    with pytest.raises(mt.LaunchError, match=r"'weight'.*6.*WIDTH"):
        rms_norm(x, x[0, 1:])


def test_mutated_arguments():
    scale_into, count = (
        mt.torch_op(kernels.scale_into),
        mt.torch_op(kernels.count, mutates=["counts"]),
    )
    torch.library.opcheck(scale_into, (random(9), torch.zeros(9)))

    def step(ids, counts):
        count(ids, counts[1:])
        return counts * 2

    ids, counts = torch.tensor([0, 2, 2]), torch.zeros(4, dtype=torch.int32)
    assert compiled(step)[0](ids, counts).tolist() == [0, 2, 0, 4]
    assert counts.tolist() == [0, 1, 0, 2]
    with pytest.raises(mt.KernelFault, match="2"):
        count(ids, counts[:2])


@pytest.mark.parametrize("device", ["cpu", "meta"])
def test_an_undeclared_write_is_refused_before_it_happens(device):
    counts = torch.zeros(4, dtype=torch.int32, device=device)
    with pytest.raises(mt.Error, match=r"(?s)'counts' is written.*mutates=\['counts'\]"):
        mt.torch_op(kernels.count)(torch.tensor([1], device=device), counts)
    assert device == "meta" or not counts.any()


def test_results_share_no_memory():
    x = random(3, 4)
    results = mt.torch_op(kernels.views)(x)
    torch.testing.assert_close(results, (x, x[1], 2 * x, 2 * x.T, 2 * x[1:].flip(1)))
    assert len({each.untyped_storage().data_ptr() for each in (x, *results)}) == 6
    assert all(each.is_contiguous() for each in results)


def test_the_library_needs_no_wrappers():
    x = random(1, 2, 5, 16)
    values, indices = mt.torch_op(mt.ops.top_k)(x, 3)
    assert values.equal(x.topk(3).values) and indices.equal(x.topk(3).indices)
    permute, gelu = mt.torch_op(mt.ops.permute), mt.torch_op(mt.ops.gelu)
    ours, _ = compiled(lambda x: gelu(permute(x, (3, 1, 2, 0)), approximate="tanh"))
    expected = torch.nn.functional.gelu(x.permute(3, 1, 2, 0), approximate="tanh")
    torch.testing.assert_close(ours(x), expected)


def test_a_number_may_be_a_tensors_default():
    op, x, scales = mt.torch_op(mt.ops.quantized_matmul), torch.ones(1, 64), torch.ones(2)
    weights = torch.full((2, 64), 3, dtype=torch.int8)
    assert op(x, weights, scales, bias=scales).tolist() == [[193, 193]]
    assert op(x, weights, scales, scales).tolist() == [[128, 128]]


def test_every_kind_of_parameter(load):
    module = load("""
        from __future__ import annotations
        import muntin as mt

        @mt.fuse
        def mix(xs: list[mt.Tensor], weights: tuple[float, ...], bias=None, *,
                mode: str = 'a "b"', dtype: mt.Constexpr = mt.f16, negate: bool = False):
            total = sum(x * weight for x, weight in zip(xs, weights))
            total = total if bias is None else total + bias
            return (mt.where(negate, -total, total) * len(mode)).to(dtype)
    """)

    def backward(gradient, weights, mode):
        return ([gradient.float() * weight * len(mode) for weight in weights],)

    mix = mt.torch_op(module.mix, backward, name="muntin_tests::mix")
    a, b = torch.ones(3, requires_grad=True), torch.ones(3)
    y = torch.ops.muntin_tests.mix([a, b], [2.0, 3.0])
    assert (y.dtype, y.tolist()) == (torch.float16, [25] * 3)
    assert torch.autograd.grad(y.sum(), a)[0].tolist() == [10] * 3
    y = mix([b], (2.0,), bias=b, mode="ab", dtype=torch.float64, negate=True)
    assert (y.dtype, y.tolist()) == (torch.float64, [-6] * 3)


def test_a_backward_that_is_an_operator_gives_second_derivatives():
    first = mt.torch_op(
        kernels.exponential_backward, lambda d, gradient, result: (d * result, d * gradient)
    )
    exponential = mt.torch_op(kernels.exponential, first)
    assert torch.autograd.gradgradcheck(
        exponential, random(5, dtype=torch.float64).requires_grad_()
    )


def test_a_missing_gradient_is_an_error_only_if_it_is_needed():
    plus = mt.torch_op(kernels.plus, lambda gradient: gradient)
    a, b = torch.ones(2, requires_grad=True), torch.ones(2)
    plus(a, b).sum().backward()
    assert a.grad.tolist() == [1, 1]
    with pytest.raises(mt.Error, match="'b' needs a gradient"):
        plus(b, a).sum().backward()
    with pytest.raises(RuntimeError, match="no autograd formula"):
        mt.torch_op(kernels.plus)(a, b).sum().backward()


def test_an_operator_that_mutates_refuses_to_lose_a_gradient():
    scale_into = mt.torch_op(kernels.scale_into)
    plain, tracked = torch.zeros(3), torch.ones(3, requires_grad=True) * 3
    for arguments in ((plain, tracked), (tracked, plain)):
        with pytest.raises(mt.Error, match="needs a gradient, but the operator mutates"):
            scale_into(*arguments)
    assert (plain.tolist(), tracked.tolist()) == ([0] * 3, [3] * 3)
    with torch.no_grad():
        scale_into(plain, tracked)
    assert not tracked.any()


def test_a_tangent_is_refused_and_not_dropped():
    plus, x = mt.torch_op(kernels.plus), torch.ones(3)
    with torch.autograd.forward_ad.dual_level():
        dual = torch.autograd.forward_ad.make_dual(x, x)
        with pytest.raises(mt.Error, match="'b' has a tangent"):
            plus(x, dual)
        assert plus(x, dual.detach()).tolist() == [2] * 3
    with pytest.raises(mt.Error, match="'a' has a tangent"):
        torch.func.jvp(lambda a: plus(a, x), (x,), (x,))


MISUSES = """
    import muntin as mt

    @mt.struct
    class Pair:
        left: int

    def both(x): return x, x

    @mt.jit
    def hidden_pair(x): return both(x)

    @mt.jit
    def record(x, pair: Pair): return x

    @mt.jit
    def no_tensor(n: int): pass
"""


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda m: mt.torch_op(m.both), "takes an @mt.jit or @mt.fuse function"),
        (lambda m: mt.torch_op(m.record), "cannot have the parameter 'pair'"),
        (lambda m: mt.torch_op(m.no_tensor), "no tensor parameter"),
        (lambda m: mt.torch_op(m.hidden_pair)(torch.ones(1)), r"\(Tensor, Tensor\).*-> tuple"),
        (lambda m: mt.torch_op(kernels.plus, mutates="c"), "names 'c'.*a, b"),
        (lambda m: mt.torch_op(kernels.plus, name="plus"), "'plus'.*library::operator"),
        (lambda m: mt.torch_op(kernels.plus, 3), "backward is 3"),
        (lambda m: mt.torch_op(kernels.plus, lambda: 0), "too few parameters"),
        (lambda m: mt.torch_op(kernels.plus, lambda d, x: d), "takes 'x'.*a, b, result"),
        (lambda m: mt.torch_op(kernels.scale_into, lambda d: d), "mutate none"),
    ],
)
def test_misuse_says_what_to_do(load, action, message):
    with pytest.raises(mt.Error, match=f"(?s){message}"):
        action(load(MISUSES))


def test_two_ranks_on_one_cache_reach_the_loss_of_one_process(tmp_path):
    import train_with_ddp

    cache, script = tmp_path / "cache", Path(train_with_ddp.__file__)
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    command += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    settings = {
        "MUNTIN_CACHE_DIR": str(cache),
        "MUNTIN_CACHE_MB": "64",
        "GLOO_SOCKET_IFNAME": "lo",
        "OMP_NUM_THREADS": "1",
    }
    subprocess.run([*command, script, tmp_path], env=os.environ | settings, check=True, timeout=600)
    losses = train_with_ddp.train(lambda x, weight: torch.rms_norm(x, weight.shape, weight, 1e-6))
    assert losses[-1] < losses[0] / 2
    for rank in range(2):
        torch.testing.assert_close(torch.load(tmp_path / f"{rank}.pt"), losses, rtol=1e-4, atol=0)
    assert any(path.is_file() for path in cache.rglob("*"))
