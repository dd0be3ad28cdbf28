"""Values on a GPU, and the ways that they come from and go to other libraries."""

import copy
import ctypes
import pickle

import numpy as np
import pytest

import tensormove as tm

from . import gpu
from .dlpack import Producer
from .gpu import download, upload
from .support import assert_same, values

pytestmark = [pytest.mark.gpu, pytest.mark.usefixtures("cuda")]


def test_empty():
    x = tm.empty((3, 5), "bfloat16", device="cuda:0")
    assert (x.device, x.shape, x.strides, x.data_ptr % 256) == ("cuda:0", (3, 5), (10, 2), 0)
    assert download(tm.copy_to(x, 1.5)).tolist() == [[1.5] * 5] * 3
    assert tm.empty(0, "f4", device="cuda").device == "cuda:0"
    with pytest.raises(ValueError, match="it is on cuda:0"):
        x.numpy()


def test_pinned_memory_serves_an_asynchronous_copy(cuda):
    pinned, x, stream = (
        tm.empty((2, 3), "i4", pinned=True),
        upload(np.zeros(6, "i4")),
        gpu.side_stream(),
    )
    assert pinned.device == "cpu"
    cuda.memcpy_htod_async(x.region.address, tm.copy_to(pinned, 5).numpy(), stream)
    del pinned
    assert gpu.download_on(stream, x).tolist() == [5] * 6
    with pytest.raises(ValueError, match="only the host's memory"):
        tm.empty(1, "f4", device="cuda:0", pinned=True)


def test_slices_are_views():
    host = values((4, 6), "f4")
    x = tm.assign(host, device="cuda:0")
    for index in (1, np.s_[::-1, 1::2], np.s_[..., None, 2], np.s_[3, 5], np.s_[4:]):
        assert_same(download(x[index]), host[index])
    tm.copy_to(x[1:, 0], 0)
    assert download(x)[:, 0].tolist() == [host[0, 0], 0, 0, 0]


def test_flatten_gives_views_and_split_can_cross_devices():
    flat = tm.flatten({"a": np.ones((2, 2), "f4"), "b": upload(np.ones(3, "f4"))}, device="cuda:0")
    tm.copy_to(flat.tree["b"], 5)
    parts = tm.split(flat.buffer, sizes=[4, 3], framework="numpy")
    assert [part.tolist() for part in parts] == [[1] * 4, [5] * 3]


@pytest.mark.parametrize("versioned", [False, True])
def test_dlpack_in(versioned):
    memory = upload(np.arange(7, dtype="f4"))
    fields = {"data": memory.region.address, "device_type": 2, "byte_offset": 4}
    producer = Producer(memory.original, (2, 3), versioned, **fields)
    assert download(tm.assign(producer)).tolist() == [[1, 2, 3], [4, 5, 6]]
    assert producer.deletions == 1


def test_dlpack_out():
    x = tm.assign(values((4, 6), "bfloat16"), device="cuda:0")[::2, 1:]
    assert x.__dlpack_device__() == (2, 0)
    again = tm.Tensor(x.__dlpack__(max_version=(1, 0)))
    assert (again.data_ptr, again.strides, again.dtype) == (x.data_ptr, x.strides, x.dtype)
    expected = download(x)
    assert tm.Tensor(x.__dlpack__(copy=True)).data_ptr != x.data_ptr
    assert_same(tm.Tensor(x.__dlpack__(dl_device=(1, 0))), expected)
    with pytest.raises(BufferError):
        x.__dlpack__(dl_device=(1, 0), copy=False)
    del x
    assert_same(download(tm.assign(again)), expected)


def test_the_cuda_array_interface_out():
    x = tm.assign(values((4, 6), "i2"), device="cuda:0")
    assert x.__cuda_array_interface__ == {
        "shape": (4, 6),
        "typestr": "<i2",
        "data": (x.data_ptr, False),
        "strides": None,
        "stream": 1,
        "version": 3,
    }
    assert x[:, ::2].__cuda_array_interface__["strides"] == (12, 4)
    assert not hasattr(tm.empty(1, "f4"), "__cuda_array_interface__")


@pytest.mark.parametrize(
    ("fields", "error", "message"),
    [
        (
            {
                "data": (
                    ctypes.addressof(ctypes.c_int.in_dll(ctypes.pythonapi, "Py_Version")),
                    False,
                )
            },
            ValueError,
            "no CUDA memory",
        ),
        ({"mask": object()}, TypeError, "mask"),
        ({"typestr": "<U3"}, TypeError, "U3"),
        ({"strides": (8, 8)}, ValueError, "strides"),
        ({"shape": (-1,)}, ValueError, "no possible array"),
        ({"data": None}, TypeError, "cannot read"),
    ],
)
def test_a_bad_interface_is_refused(fields, error, message):
    x = upload(np.ones(2))
    x.__cuda_array_interface__ |= fields
    with pytest.raises(error, match=message):
        tm.assign(x)


def test_pycuda_arrays_stay_pycudas():
    from pycuda import gpuarray

    host = values((5, 3), "f4")
    x = gpuarray.to_gpu(host)
    turned, rows = tm.assign(x.T), tm.merge_rows(tm.SelectedRows([1, 1, 0, 0, 0], x, 2))
    assert {type(turned), type(rows.rows), type(rows.value)} == {gpuarray.GPUArray}
    assert_same(turned.get(), host.T)
    assert rows.rows.get().tolist() == [0, 1]
    assert_same(tm.assign(host, framework="pycuda").get(), host)
    assert_same(tm.split(x, sizes=[2, 3])[1].get(), host[2:])


@pytest.mark.parametrize(
    "wrap", [upload, lambda array: tm.assign(np.array(array), device="cuda:0")]
)
def test_ragged_and_sparse_values_keep_their_indices_beside_their_elements(wrap):
    x = tm.LoDTensor(wrap(np.arange(6)), [[2, 1], [1, 2, 3]])
    assert (x.device, tm.Tensor(x.offsets).device, len(x)) == ("cuda:0", "cuda:0", 2)
    assert x.tolist() == [[[0], [1, 2]], [[3, 4, 5]]]
    assert x[0][1:].tolist() == [[1, 2]]
    assert download(x.lengths).tolist() == [1, 2, 3]
    assert download(x.positions()).tolist() == [0, 0, 1, 0, 1, 2]
    padded = tm.pad(x[0], side="left")
    assert download(padded.mask()).tolist() == [[False, True], [True, True]]
    assert padded.unpad().tolist() == [[0], [1, 2]]
    matrix = tm.SparseMatrix(wrap([0, 2, 3]), wrap([2, 0, 1]), wrap([1.0, 2, 3]), (2, 3))
    assert download(tm.to_dense(matrix.to_format("csc").T)).tolist() == [[2, 0], [0, 3], [1, 0]]
    assert matrix.to_scipy().toarray().tolist() == [[2, 0, 1], [0, 3, 0]]


@pytest.mark.parametrize("protocol", [4, 5])
def test_pickles_and_copies_come_back_on_the_gpu(protocol):
    x = tm.assign(tm.pack([[1.0], [2.0, 3.0]]), device="cuda:0")
    for again in (pickle.loads(pickle.dumps(x, protocol)), copy.deepcopy(x)):
        assert (again.device, again.tolist()) == ("cuda:0", [[1], [2, 3]])
        assert again.data.data_ptr != x.data.data_ptr


def test_prefetch_uploads():
    batches = ({"x": np.full(3, n), "name": str(n)} for n in range(5))
    for n, batch in enumerate(tm.prefetch(batches, device="cuda:0")):
        assert (batch["x"].device, download(batch["x"]).tolist()) == ("cuda:0", [n] * 3)
    assert n == 4
