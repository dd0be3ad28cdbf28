"""Reading other libraries' arrays in place, and returning results in them."""

import array
import ctypes
import gc
import io

import jax
import jax.numpy as jnp
import numpy as np
import paddle
import pytest
import torch

import tensormove as tm
from tensormove.dtypes import DTYPES
from tensormove.frameworks import libtorch

from .dlpack import Producer
from .support import assert_same, run_python, values

TYPES = {
    "numpy": np.ndarray,
    "torch": torch.Tensor,
    "jax": jax.Array,
    "paddle": paddle.Tensor,
    "tensormove": tm.Tensor,
}


@pytest.mark.parametrize("framework", TYPES)
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("shape", [(), (0, 2), (2, 3)], ids=str)
def test_results_are_in_the_sources_framework(framework, dtype, shape):
    if framework == "paddle" and dtype.name in ("uint16", "uint32", "uint64"):
        return  # Paddle has no such tensors.
    data = values(shape, dtype)
    made = tm.assign(data, framework=framework)
    copied = tm.assign(made)
    assert isinstance(made, TYPES[framework])
    assert isinstance(copied, TYPES[framework])
    assert tuple(copied.shape) == shape
    assert_same(copied, data)


def test_each_leaf_keeps_its_framework():
    tree = [np.ones(2), torch.ones(2), jnp.ones(2), paddle.ones([2]), array.array("f", [1, 1])]
    copied = tm.assign(tree)
    assert [type(leaf) for leaf in copied] == [*map(type, tree[:4]), np.ndarray]
    assert [float(leaf.sum()) for leaf in copied] == [2] * 5


def test_views_share_memory():
    for value in (np.ones(3), torch.ones(3, dtype=torch.bfloat16), jnp.ones(3), paddle.ones([3])):
        tensor = tm.Tensor(value)
        address = tensor.data_ptr
        assert tensor.numpy().ctypes.data == tensor.torch().data_ptr() == address
    assert tm.Tensor(torch.ones(3, 4).T).strides == (4, 16)
    ours = tm.empty((2, 3), "float32")
    assert np.from_dlpack(ours).ctypes.data == torch.from_dlpack(ours).data_ptr() == ours.data_ptr
    assert (ours.shape, ours.dtype, ours.device) == ((2, 3), np.float32, "cpu")


def test_buffers_and_paddle_tensors_are_destinations():
    raw, tensor = bytearray(3), paddle.zeros([2, 3])
    assert tm.copy_to(raw, b"abc") == b"abc"
    tm.copy_to(tensor.T, np.arange(6, dtype="f4").reshape(3, 2))
    assert tensor.tolist() == [[0, 2, 4], [1, 3, 5]]
    assert tm.assign((ctypes.c_int32 * 2)(5, 6)).tolist() == [5, 6]


@pytest.mark.parametrize(
    "make", [lambda: jnp.ones(2), lambda: np.broadcast_to(1.0, 2), lambda: b"\1\1"]
)
def test_immutable_arrays_are_only_sources(make):
    assert tm.copy_to(np.zeros(2), make()).tolist() == [1, 1]
    for dst in (make(), tm.Tensor(make())):
        with pytest.raises(ValueError, match=r"immutable|read-only"):
            tm.copy_to(dst, 0)


def test_a_jax_tracer_is_refused():
    with pytest.raises(TypeError, match="tracer"):
        jax.jit(tm.assign)(jnp.ones(2))


def test_a_negative_stride_is_copied_to_torch_but_never_exported():
    flipped = np.arange(12).reshape(3, 4)[:, ::-1]
    assert tm.assign(flipped, framework="torch")[0].tolist() == [3, 2, 1, 0]
    with pytest.raises(ValueError, match="stride of -8"):
        tm.Tensor(flipped).torch()
    with pytest.raises(BufferError):
        torch.from_dlpack(tm.Tensor(flipped))


def test_lazy_conjugates_and_negations():
    z = torch.tensor([1 + 2j])
    assert tm.assign(z.conj()).tolist() == [1 - 2j]
    assert tm.assign(z.conj().imag).tolist() == [-2]
    assert tm.assign(torch._neg_view(torch.tensor([3], dtype=torch.int8))).tolist() == [-3]
    tm.add_to(z.conj(), torch.tensor([1j]))
    assert z.tolist() == [1 + 1j]
    tm.copy_to(z.conj().imag, 5)
    assert z.tolist() == [1 - 5j]
    with pytest.raises(ValueError, match="conjugate"):
        tm.Tensor(z.conj()).numpy()


def freed_view():
    whole = torch.ones(10_000)
    view = whole[5000:]
    whole.untyped_storage().resize_(0)
    return view


class Wrapper(torch.Tensor):
    @staticmethod
    def __new__(cls):
        return torch.Tensor._make_wrapper_subclass(cls, (2,))

    @classmethod
    def __torch_dispatch__(cls, *args, **kwargs):
        raise NotImplementedError


def shrunk(tensor, nbytes):
    tensor.untyped_storage().resize_(nbytes)
    return tensor


@pytest.mark.parametrize(
    "make",
    [
        lambda: torch.ones(2, device="meta"),
        lambda: torch.ones(2).to_mkldnn(),
        lambda: torch._efficientzerotensor(2),
        lambda: torch._efficientzerotensor(2)[1:],
        lambda: shrunk(torch.ones(9, 9).T[1:], 320),
        lambda: shrunk(torch.ones(2, dtype=torch.cfloat), 8),
        lambda: torch._to_functional_tensor(torch.ones(2)[1:]),
        lambda: torch.nested.nested_tensor([torch.ones(2), torch.ones(3)]),
        lambda: torch.ones(2, dtype=torch.complex32),
        freed_view,
        Wrapper,
    ],
)
def test_tensors_without_storage_are_refused(make):
    tm.assign(torch.ones(2))  # From now on, float32 tensors try the quick reader first.
    with pytest.raises((TypeError, ValueError), match=r"assign: src\[0\]"):
        tm.assign([make()])


def test_libtorchs_answers_are_used_and_python_can_stand_in():
    assert libtorch.native_probes() is not None
    script = """
        import torch, tensormove as tm
        from tensormove.frameworks import libtorch
        libtorch.native_probes = lambda: None
        torch.Tensor.__dlpack_c_exchange_api__ = None
        z = torch.tensor([1 + 2j])
        print(tm.assign([z.conj(), z.conj().imag, torch.ones(1).bfloat16()]))
        try:
            tm.copy_to(torch.ones(1, requires_grad=True), 0)
        except ValueError:
            print("refused")
        z.untyped_storage().resize_(4)
        try:
            tm.assign(z)
        except ValueError:
            print("refused")
    """
    assert run_python(script).split("\n") == [
        "[tensor([1.-2.j]), tensor([-2.]), tensor([1.], dtype=torch.bfloat16)]",
        "refused",
        "refused",
    ]


def test_gradients_are_never_dropped_silently():
    weight, plain = torch.nn.Parameter(torch.ones(2)), torch.zeros(2)
    step = tm.bind(tm.copy_to, plain, weight)
    for call in (
        step,
        lambda: tm.copy_to(weight, plain),
        lambda: tm.add_to(plain, plain, scale=weight),
        lambda: tm.lerp_to(plain, plain, weight[0]),
        lambda: tm.flatten([weight]),
    ):
        with pytest.raises(ValueError, match=r"torch\.no_grad\(\)"):
            call()
    assert not plain.any()
    with torch.no_grad():
        assert step().tolist() == [1, 1]


@pytest.mark.parametrize("view", [lambda x: x, tm.Tensor, lambda x: tm.LoDTensor(x, [2])])
def test_a_write_invalidates_what_autograd_saved(view):
    saved = torch.ones(2)
    loss = (torch.ones(2, requires_grad=True) * saved).sum()
    tm.copy_to([view(saved)], 5)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_tensors_without_a_version_are_written():
    with torch.inference_mode():
        plain, converted = torch.ones(2), torch.ones(2)
    converted.data = converted.double()  # As `module.double()` does.
    assert [each.tolist() for each in tm.copy_to([plain, converted], 5)] == [[5, 5]] * 2


def test_torch_results_are_separate_storages_that_save_and_load():
    copied = tm.assign([torch.ones(2), torch.ones(1000)])
    assert copied[0].untyped_storage().nbytes() == 8
    file = io.BytesIO()
    torch.save(copied, file)
    file.seek(0)
    assert torch.load(file)[0].tolist() == [1, 1]


@pytest.mark.parametrize("versioned", [False, True])
def test_a_capsule_with_no_strides_and_an_offset_is_freed_once(versioned):
    producer = Producer(np.arange(8, dtype="f4"), (2, 3), byte_offset=8, versioned=versioned)
    assert tm.assign(producer).tolist() == [[2, 3, 4], [5, 6, 7]]
    assert producer.deletions == 1
    capsule = producer.__dlpack__()
    tensor = tm.Tensor(capsule)
    with pytest.raises(ValueError, match="unused DLPack capsule"):
        tm.assign(capsule)
    assert (tensor.numpy()[1, 2], producer.deletions) == (7, 1)
    del tensor, capsule
    gc.collect()
    assert producer.deletions == 2


@pytest.mark.parametrize(
    "fault",
    [{"device_type": 8}, {"lanes": 4}, {"ndim": -1}, {"ndim": 33}, {"data": None}, {"bits": 7}],
    ids=str,
)
def test_a_broken_capsule_is_refused_and_freed(fault):
    producer = Producer(np.ones(2, "f4"), (2,), **fault)
    with pytest.raises((TypeError, ValueError), match="assign: src"):
        tm.assign(producer)
    assert producer.deletions == 1


def test_importing_brings_in_no_framework_and_exits_are_clean():
    script = """
        import sys, numpy as np, tensormove as tm
        print(list({"torch", "jax", "paddle", "scipy", "pyarrow"} & set(sys.modules)))
        import torch
        kept = [tm.assign(torch.ones(10**6)), tm.Tensor(np.ones(2)).torch()]
        kept += [tm.empty(2, "f4").__dlpack__(), tm.Tensor(torch.ones(2).__dlpack__())]
        print(int((kept[0] + 1).sum()))
    """
    assert run_python(script).split() == ["[]", "2000000"]


def test_devices_and_frameworks_are_checked():
    with pytest.raises(RuntimeError, match="cuda:99"):
        tm.assign(np.ones(1), device="cuda:99")
    with pytest.raises(ValueError, match="expected device"):
        tm.empty(1, "f4", device="gpu")
    with pytest.raises(ValueError, match="expected a framework"):
        tm.assign(np.ones(1), framework="tensorflow")


def collate_in_worker(samples):
    batch = tm.collate(samples, pad={"ids": 0}, ragged=["tags"], framework="torch")
    return batch, batch["ids"].data.is_shared() and batch["tags"].offsets.is_shared()


def test_a_loaders_worker_builds_batches_in_shared_memory():
    samples = [{"ids": [n] * n, "tags": []} for n in range(4)]
    loader = torch.utils.data.DataLoader(samples, 2, num_workers=1, collate_fn=collate_in_worker)
    (first, was_shared), (second, _) = loader
    assert was_shared
    assert (first["ids"].data.tolist(), first["tags"].tolist()) == ([[0], [1]], [[], []])
    assert second["ids"].unpad().tolist() == [[2, 2], [3, 3, 3]]
