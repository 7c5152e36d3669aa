"""PyTorch, JAX and other DLPack tensors."""

import ctypes
import importlib.util
import subprocess
import sys
import sysconfig
from functools import partial
from pathlib import Path

import binding_kernels as kernels
import muntin as mt
import numpy as np
import pytest
from binding_kernels import add, copy, same

TORCH_DTYPES = ["bool", "int8", "int64", "uint8", "uint16", "float16", "bfloat16", "float64"]


@pytest.mark.parametrize("name", TORCH_DTYPES)
def test_torch_tensors_give_torch_tensors(torch, name):
    x = torch.arange(35).reshape(5, 7).to(getattr(torch, name))
    for view in (x, x[1:, ::2].T, x[0].expand(3, 7), x[:0]):
        y = copy(view)
        assert (type(y), y.dtype, y.shape) == (torch.Tensor, x.dtype, view.shape)
        assert y.tolist() == view.tolist()
        assert same(view) is view


def test_torch_dtypes_are_dtypes(torch):
    assert same((torch.bfloat16, torch.bool)) == (mt.bf16, mt.bool_)


def test_torch_views_share_memory_unless_they_run_backwards(torch):
    x = torch.arange(40.0)[5:].reshape(5, 7)
    row = kernels.row(x, 2)
    row[3] = -1
    assert x[2, 3] == kernels.transposed(x)[3, 2] == -1
    assert kernels.backwards(row).tolist() == x[2].tolist()[::-1]


def test_results_take_the_kind_of_the_first_tensor(torch):
    table, ids = np.float32([5, 6, 7]), np.int32([2, 0])
    assert type(kernels.pick(table, torch.from_numpy(ids))) is np.ndarray
    assert type(kernels.pick(torch.from_numpy(table), ids)) is torch.Tensor


def test_a_gradient_is_refused_only_while_gradients_are_on(torch):
    weight = torch.nn.Parameter(torch.ones(2, 3))
    with pytest.raises(mt.LaunchError, match=r"(?s)argument 'x'.*gradient.*detach"):
        copy(weight)
    for mode in (torch.no_grad, torch.inference_mode):
        with mode():
            assert copy(weight).tolist() == weight.tolist()
            assert same(weight) is weight


def test_autograd_learns_of_a_write_and_not_of_a_read(torch):
    weight, factor, other = torch.ones(3, requires_grad=True), torch.ones(3), torch.ones(3)
    loss = (weight * factor).sum()
    add(factor, factor, other)
    loss.backward(retain_graph=True)
    add(other, other, factor)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_an_inference_tensor_can_be_written(torch):
    with torch.inference_mode():
        ones, out = torch.ones(3), torch.zeros(3)
        add(ones, ones, out)
    assert out.tolist() == [2, 2, 2]
    out.data = torch.zeros(3)  # no longer an inference tensor, but still with no version counter
    add(ones, ones, out)
    assert out.tolist() == [2, 2, 2]


def test_a_subclass_is_read_as_a_tensor(torch):
    class Tagged(torch.Tensor):
        pass

    out = torch.zeros(3).as_subclass(Tagged)
    add(torch.ones(3), torch.ones(3), out)
    assert (out.tolist(), out._version) == ([2, 2, 2], 1)
    assert same(out) is out


def hollow(torch):
    """A wrapper subclass, as fake and distributed tensors are."""

    class Hollow(torch.Tensor):
        __torch_dispatch__ = classmethod(lambda *_arguments, **_keywords: NotImplemented)

    return torch.Tensor._make_wrapper_subclass(Hollow, (2, 2))


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda torch: torch.ones(2, 2, dtype=torch.cfloat).conj().imag, "negation bit"),
        (lambda torch: torch.ones(2, 2, dtype=torch.cfloat).conj(), "no dtype torch.complex64"),
        (lambda torch: torch.ones(2, 2).to(torch.float8_e5m2fnuz), "no dtype torch.float8"),
        (lambda torch: torch.ones(2, 2).to_sparse(), "sparse"),
        (lambda torch: torch.nested.nested_tensor([torch.ones(2), torch.ones(3)]), "nested"),
        (lambda torch: torch.ones(2, 2, device="meta"), "meta"),
        (hollow, "Hollow has no memory"),
    ],
)
def test_a_torch_tensor_whose_memory_is_not_its_values_is_refused(torch, make, message):
    copy(torch.ones(2, 2))
    with pytest.raises(mt.LaunchError, match=f"argument 'x'.*{message}"):
        copy(make(torch))


def test_a_torch_tensor_whose_storage_was_freed_is_refused(torch):
    x = torch.ones(4, 2)
    views = x, x[1:]
    x.untyped_storage().resize_(0)
    functional = torch.func.functionalize(lambda whole: copy(whole[1:]))
    for call in (*(partial(copy, each) for each in views), partial(functional, torch.ones(4, 2))):
        with pytest.raises(mt.LaunchError, match="'x': the tensor's storage has been freed"):
            call()


@pytest.mark.usefixtures("torch")
def test_a_torch_that_lacks_the_exchange_api():
    script = """if True:
        import torch
        from binding_kernels import add, copy
        torch.Tensor.__dlpack_c_exchange_api__ = None
        x, out = torch.ones(2, 3, dtype=torch.bfloat16), torch.zeros(3, dtype=torch.bfloat16)
        add(x[0], x[1], out)
        assert torch.equal(copy(x), x) and out.tolist() == [2, 2, 2]
    """
    here = str(Path(__file__).parent)
    subprocess.run(
        [sys.executable, "-c", f"import sys; sys.path += [{here!r}]\n{script}"], check=True
    )


def test_jax_arrays_give_jax_arrays_and_are_read_only():
    # In a process of its own, because JAX's threads make every later fork warn.
    pytest.importorskip("jaxlib")
    script = """if True:
        import jax, jax.numpy as jnp, muntin as mt, pytest
        from binding_kernels import add, copy, same, transposed
        for dtype in (jnp.float32, jnp.bfloat16, jnp.int32):
            x = jnp.arange(600).reshape(20, 30).astype(dtype)
            for y in (copy(x), transposed(x).T):
                assert isinstance(y, jax.Array) and y.dtype == dtype and (y == x).all()
            assert same(x) is x
        assert same(jnp.bfloat16) is mt.bf16
        with pytest.raises(mt.LaunchError, match="'out'.*read-only"):
            add(x[0], x[1], x[2])
        with pytest.raises(mt.LaunchError, match="argument 'x'"):
            jax.jit(lambda x: copy(x))(x)
    """
    here = str(Path(__file__).parent)
    subprocess.run(
        [sys.executable, "-c", f"import sys; sys.path += [{here!r}]\n{script}"], check=True
    )


@pytest.mark.parametrize(("package", "options"), [("jaxlib", ["-DXLA"]), ("torch", [])])
def test_the_extension_declares_each_abi_as_its_owner_does(package, options):
    """Among them are the streams and devices, which only a GPU would use."""
    if not (found := importlib.util.find_spec(package)):
        pytest.skip(f"{package} is not installed")
    here = Path(__file__).resolve().parent
    ours = here.parents[1] / "python/native", here.parents[1] / "include"
    folders = *ours, Path(found.origin).parent / "include", sysconfig.get_path("include")
    options = [*options, *(f"-I{folder}" for folder in folders)]
    subprocess.run(["cc", "-fsyntax-only", *options, "-xc", here / "abi_agreement.h"], check=True)


def test_jax_operators():
    pytest.importorskip("jaxlib")
    cases = Path(__file__).with_name("jax_op_cases.py")
    subprocess.run([sys.executable, "-m", "pytest", "-q", "--tb=short", cases], check=True)


class Producer:
    """Speaks DLPack and nothing else."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)


class OldProducer(Producer):
    def __dlpack__(self, stream=None):
        return self.array.__dlpack__()


class BrokenProducer:
    def __dlpack__(self, **options):
        return 42


def test_any_dlpack_producer():
    ones, out = np.ones(3, np.float32), np.zeros(3, np.float32)
    before = sys.getrefcount(out)
    add(OldProducer(ones), Producer(ones), Producer(out))
    assert out.tolist() == [2, 2, 2]
    assert sys.getrefcount(out) == before
    assert np.shares_memory(kernels.backwards(Producer(out)), out)
    with pytest.raises(mt.LaunchError, match=r"'out'.*read-only"):
        add(ones, ones, OldProducer(out))
    with pytest.raises(mt.LaunchError, match="argument 'b': its __dlpack__ gave 42"):
        add(ones, BrokenProducer(), out)


def test_a_producers_copy_is_never_written():
    class Copying(Producer):
        def __dlpack__(self, **options):
            return self.array.__dlpack__(**options, copy=True)

    ones = np.ones(3, np.float32)
    with pytest.raises(mt.LaunchError, match=r"'out'.*read-only"):
        add(Copying(ones), ones, Copying(np.zeros(3, np.float32)))


def test_buffers_keep_their_strides_formats_and_locks():
    memory = bytearray(np.float32([1, 2, 3, 4, 5, 6]).tobytes())
    floats, out = memoryview(memory).cast("f"), (ctypes.c_float * 3)()
    add(floats[::2], floats[::-2], out)
    assert list(out) == [7, 7, 7]
    with pytest.raises(mt.LaunchError, match=r"'out'.*read-only"):
        add(out, out, floats[:3].toreadonly())
    floats.release()
    view = kernels.backwards(memory)
    with pytest.raises(BufferError):
        memory.clear()
    del view
    memory.clear()


def released():
    with memoryview(b"ab") as view:
        return view


@pytest.mark.parametrize(
    ("buffer", "message"),
    [
        (released(), "cannot be read.*released"),
        (memoryview(bytes(8)).cast("P"), "cannot be read.*'P'"),
        (memoryview(b"ab").cast("c"), "no dtype"),
        ((ctypes.c_int32.__ctype_be__ * 2)(), "byte order"),
    ],
    ids=["released", "pointers", "characters", "big-endian"],
)
def test_a_buffer_that_is_no_tensor_is_refused_by_name(buffer, message):
    with pytest.raises(mt.LaunchError, match=rf"argument '\w+\[1\]': .*{message}"):
        same([0, buffer])
