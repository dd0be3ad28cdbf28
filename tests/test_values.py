"""The value classes, and copies of them."""

import pickle
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pytest
import torch

import tensormove as tm

from .support import numpy_of


def nested():
    return tm.LoDTensor(np.arange(6.0), lengths=[[2, 0, 1], [1, 2, 3]])


def examples():
    return {
        "tensor": tm.Tensor(np.arange(6.0).reshape(2, 3).T),
        "ragged": nested(),
        "no sequences": tm.LoDTensor(np.zeros((0, 4)), lengths=[]),
        "padded": tm.Padded(np.ones((3, 2)), [1, 3], side="left", time_major=True),
        "array": tm.LoDTensorArray([np.ones(2), nested()]),
        "no items": tm.LoDTensorArray(),
        "rows": tm.SelectedRows([3, 1, 3], np.ones((3, 2)), 2**40),
        "matrix": tm.SparseMatrix(*map(np.int32, ([0, 1, 2], [2, 0])), np.ones(2), (3, 2), "csc"),
        "pattern": tm.SparseMatrix([0, 1], [1], None, (1, 2)),
        "variable": tm.Variable(nested()),
    }


def parts(value):
    """A value's arrays and settings, by way of its public constructor's arguments."""
    if isinstance(value, list | tuple):
        return [part for item in value for part in parts(item)]
    if type(value).__module__.startswith("tensormove"):
        return [type(value), *parts(value.__reduce__()[1])]
    return [value]


def assert_equal_and_apart(copied, original):
    for mine, theirs in zip(parts(copied), parts(original), strict=True):
        if isinstance(theirs, np.ndarray):
            np.testing.assert_array_equal(numpy_of(mine), theirs, strict=True)
            assert not np.shares_memory(numpy_of(mine), theirs)
        else:
            assert mine == theirs


@pytest.mark.parametrize("name", examples())
def test_every_kind_is_copied_pickled_and_printed(name):
    value = examples()[name]
    assert_equal_and_apart(tm.assign(value), value)
    assert_equal_and_apart(pickle.loads(pickle.dumps(value)), value)
    assert b"tensormove." not in pickle.dumps(value)
    assert repr(value).startswith(type(value).__name__ + "(")
    assert len(repr(value)) < 120


@pytest.mark.parametrize("name", ["ragged", "padded", "array", "rows", "matrix", "pattern"])
def test_structure_follows_the_framework_and_can_be_shared(name):
    value = examples()[name]
    converted = tm.assign(value, framework="torch")
    assert_equal_and_apart(converted, value)
    assert not any(isinstance(part, np.ndarray) for part in parts(converted))
    assert converted.share_memory() is converted
    assert all(part.is_shared() for part in parts(converted) if isinstance(part, torch.Tensor))
    assert_equal_and_apart(tm.assign(value).share_memory(), value)


def test_pickles_carry_their_data_out_of_band():
    buffers = []
    value = tm.LoDTensor(np.ones(100_000), [100_000])
    pickled = pickle.dumps(value, 5, buffer_callback=buffers.append)
    assert len(pickled) < 1000
    assert np.shares_memory(pickle.loads(pickled, buffers=buffers).data, value.data)


def test_a_ragged_batch_shows_its_levels():
    x = nested()
    assert (len(x), x.lod_level, x.lengths.tolist()) == (3, 2, [1, 2, 3])
    assert [level.tolist() for level in x.lod] == [[0, 2, 2, 3], [0, 1, 3, 6]]
    assert x.tolist() == [[[0], [1, 2]], [], [[3, 4, 5]]]
    assert [item.tolist() for item in x] == x.tolist()
    assert (x[1:].tolist(), x[2:1].tolist()) == (x.tolist()[1:], [])
    assert np.shares_memory(x[-1][0], x.data)
    with pytest.raises(IndexError):
        x[3]


def test_offsets_are_int64_in_the_datas_framework():
    data = torch.ones(3)
    x = tm.LoDTensor(data, offsets=np.array([0, 9, 1, 9, 3], "i4")[::2])
    assert x.data is data
    assert (x.offsets.dtype, x.lengths.tolist(), type(x.lengths)) == (
        torch.int64,
        [1, 2],
        type(data),
    )
    assert isinstance(tm.LoDTensor(jnp.ones(3), [3]).offsets, np.ndarray)


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: tm.LoDTensor([1, 2], offsets=[1, 2]), ValueError, "start at 0, got 1"),
        (lambda: tm.LoDTensor([1, 2], offsets=[]), ValueError, "start at 0"),
        (lambda: tm.LoDTensor([1, 2], offsets=[0, 3, 2]), ValueError, "got 2 at position 2"),
        (lambda: tm.LoDTensor([1, 2], offsets=[0, 1]), ValueError, "end at 2, got 1"),
        (lambda: tm.LoDTensor([1, 2], [[3], [1, 1]]), ValueError, r"lengths\[0\].*add up to 2"),
        (lambda: tm.LoDTensor([1, 2], [3, -1]), ValueError, "-1 at position 1"),
        (lambda: tm.LoDTensor([1, 2], [2**62] * 4 + [2]), OverflowError, "64 bits"),
        (lambda: tm.LoDTensor([1, 2], [1.0, 1.0]), TypeError, "expected integers"),
        (lambda: tm.LoDTensor([1, 2]), TypeError, "either"),
        (lambda: tm.LoDTensor(np.array(1), [1]), ValueError, "at least one axis"),
        (lambda: tm.Padded(np.ones((2, 3)), [1, 4]), ValueError, "4 at position 1"),
        (lambda: tm.Padded(np.ones((2, 3)), [1]), ValueError, "expected 2"),
        (lambda: tm.SelectedRows([0, 5], np.ones(2), 5), IndexError, "5 at position 1"),
        (lambda: tm.SelectedRows([0], np.ones(2), 5), ValueError, "expected 1 rows"),
        (lambda: tm.SparseMatrix([0, 1], [2], None, (1, 2)), IndexError, "2 at position 0"),
        (lambda: tm.SparseMatrix([0, 1], [1], None, (2, 2)), ValueError, "expected 3 offsets"),
        (lambda: tm.SparseMatrix([0, 1], [1], [1, 2], (1, 2)), ValueError, "values"),
        (lambda: tm.LoDTensorArray(["text"]), TypeError, "got str"),
        (lambda: tm.Variable().get(), ValueError, "not set"),
        (lambda: tm.assign({"v": tm.Variable()}), ValueError, r"src\['v'\]: .*not set"),
        (lambda: tm.empty((2, -1), "f4"), ValueError, "0 or more"),
        (lambda: tm.empty((2**40, 2**40), "f4"), MemoryError, "no memory"),
    ],
)
def test_broken_values_are_refused(make, error, message):
    with pytest.raises(error, match=message):
        make()


def test_lengths_add_up_in_64_bits():
    x = tm.LoDTensor(np.broadcast_to(np.uint8(0), 2**31), np.array([2**30, 2**30], "i4"))
    assert x.offsets.tolist() == [0, 2**30, 2**31]


def test_a_structured_destination_keeps_its_structure():
    dst = tm.assign(nested(), scale=0)
    assert tm.lerp_to(dst, nested(), 0.5).data.tolist() == [0, 0.5, 1, 1.5, 2, 2.5]
    with pytest.raises(ValueError, match="offsets differ"):
        tm.add_to(dst, tm.LoDTensor(np.ones(6), [[2, 0, 1], [2, 1, 3]]))
    with pytest.raises(ValueError, match="lod_level 2, got 1"):
        tm.add_to(dst, tm.LoDTensor(np.ones(6), [6]))
    with pytest.raises(ValueError, match="without values"):
        tm.copy_to(examples()["pattern"], examples()["pattern"])
    assert tm.copy_to(dst, 0).tolist() == [[[0], [0, 0]], [], [[0, 0, 0]]]


def test_a_variable_takes_its_sources_kind():
    variable, source = tm.Variable(), nested()
    assert not variable.is_set()
    variable.assign(source)
    source.data[:] = -1
    assert variable.get().tolist() == nested().tolist()
    variable.assign(tm.Variable(np.zeros((0, 3))))
    assert variable.get().shape == (0, 3)


@pytest.mark.parametrize("framework", ["numpy", "torch"])
@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float8_e5m2"])
def test_any_data_goes_out_of_band_and_a_view_takes_only_its_part(framework, dtype):
    whole = tm.assign(tm.LoDTensor(np.ones(9000), [8000, 1000]), dtype=dtype, framework=framework)
    buffers = []
    pickled = pickle.dumps(whole[1:], 5, buffer_callback=buffers.append)
    assert (len(pickled) < 1000, buffers[0].raw().nbytes) == (True, 1000 * whole.dtype.itemsize)
    restored = pickle.loads(pickled, buffers=buffers)
    assert (type(restored.data), restored.dtype) == (type(whole.data), whole.dtype)
    assert restored.tolist() == [[1] * 1000]


def test_a_numpy_view_keeps_a_torch_storage_in_place():
    tensor = torch.ones(4, dtype=torch.bfloat16)
    array = tm.Tensor(tensor).numpy()
    with pytest.raises(RuntimeError, match="not resizable"):
        tensor.resize_(1 << 20)
    assert array.tolist() == [1] * 4


def stored_examples():
    """What `fixtures/` holds. A release adds files there, and never changes one."""
    stored = {**examples(), "tuple": tm.make_tuple(np.int32(1), 2.5, "é", nested())}
    stored["torch bfloat16"] = tm.assign(nested(), dtype="bfloat16", framework="torch")
    return stored


@pytest.mark.parametrize(
    "path", sorted(Path(__file__).parent.glob("fixtures/*.pickle")), ids=lambda p: p.name
)
def test_earlier_releases_pickles_open_whole(path):
    opened, expected = pickle.loads(path.read_bytes()), stored_examples()
    assert opened.pop("torch bfloat16").tolist() == expected.pop("torch bfloat16").tolist()
    for name, value in expected.items():
        assert_equal_and_apart(opened[name], value)


@pytest.mark.parametrize("name", ["tensor", "ragged", "padded", "array", "rows", "pattern"])
def test_pinning_passes_every_array_to_torch(name, monkeypatch):
    addresses = set()

    def pin(tensor):
        pinned = tensor.clone()
        addresses.add(pinned.data_ptr())
        return pinned

    monkeypatch.setattr(torch.Tensor, "pin_memory", pin)
    value = examples()[name]
    pinned = value.pin_memory()
    assert_equal_and_apart(pinned, value)
    assert {x.ctypes.data for x in parts(pinned) if isinstance(x, np.ndarray)} == addresses
