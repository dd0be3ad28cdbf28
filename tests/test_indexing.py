"""`take` and `scatter_to`."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view

import tensormove as tm

from . import reference
from .support import (
    arrays,
    assert_same,
    assert_writes,
    laid_out,
    nested_batches,
    row_shapes,
    seeds,
    sized_dtypes,
    values,
)

index_shapes = st.sampled_from([(), (0,), (1,), (9,), (700,), (3, 4), (2, 0)])
index_dtypes = st.sampled_from(["i8", "i4", "u1", "u8", ">i2"])


@st.composite
def indices(draw, shape, bound):
    picked = np.random.default_rng(draw(seeds)).integers(0, bound, shape)
    return draw(laid_out(np.asarray(picked).astype(draw(index_dtypes))))


@settings(max_examples=settings().max_examples * 2)
@given(st.data(), row_shapes, index_shapes, st.integers(1, 2), sized_dtypes, st.booleans())
def test_take(engine, data, row, index_shape, axes, dtype, is_strided):
    src = values((5, 6)[:axes] + row, dtype)
    src = data.draw(laid_out(src)) if is_strided else src
    index = tuple(data.draw(indices(index_shape, extent)) for extent in src.shape[:axes])
    picked = np.asarray(reference.take(src, index))
    index = index[0] if axes == 1 else index
    assert_same(tm.take(src, index), picked)
    out = data.draw(arrays(picked.shape, dtype))
    assert_writes(out, lambda: tm.take(src, index, out=out), picked)

    scale = values(picked.shape[data.draw(st.integers(0, picked.ndim)) :], "f4")
    options = {"dtype": "complex64", "scale": scale, "shift": 0.5}
    assert_same(tm.take(src, index, **options), reference.assign(picked, **options))


@given(st.data(), nested_batches())
def test_take_sequences(engine, data, x):
    index = data.draw(st.lists(st.integers(0, len(x) - 1), max_size=8)) if len(x) else []
    taken = tm.take(x, index)
    assert taken.lod_level == x.lod_level
    assert taken.tolist() == reference.take(x.tolist(), index)
    assert_same(tm.take(x, index, dtype="f4", scale=0.5).data, taken.data.astype("f4") / 2)


def test_take_agrees_with_index_select_on_a_tree():
    store = {"obs": torch.randn(50, 3), "done": torch.rand(50) < 0.5, "text": tm.pack([[1]] * 50)}
    index = torch.randint(50, (20,), dtype=torch.int32)
    batch = tm.take(store, index, dtype="float64", scale=2)
    assert torch.equal(batch["obs"], store["obs"].index_select(0, index).double() * 2)
    assert torch.equal(batch["done"], store["done"].index_select(0, index))
    assert len(batch["text"]) == 20
    del store["text"], batch["text"]
    assert tm.take(store, index, out=batch) is batch


def test_a_ragged_index_gives_a_ragged_result(device):
    table = np.arange(8).reshape(4, 2)
    for index in ([[3], [], [0, 0]], tm.pack([[3], [], [0, 0]])):
        assert tm.take(table, index).tolist() == [[[6, 7]], [], [[0, 1]] * 2]


@pytest.mark.parametrize("size", [5, 150])
def test_crops_from_a_window_view(engine, size):
    images = values((4, 160, 170, 3), "uint8")
    windows = sliding_window_view(images, (size, size), axis=(1, 2))
    corners = (np.array([3, 0, 3]), np.array([0, 5, 9]), 7)
    options = {"dtype": "float32", "scale": values((3, 1, 1), "f4"), "shift": -1}
    assert_same(tm.take(windows, corners), windows[corners])
    assert_same(tm.take(windows, corners, **options), reference.assign(windows[corners], **options))


@settings(max_examples=settings().max_examples * 2)
@given(st.data(), row_shapes, st.sampled_from([0, 1, 9, 1500]), sized_dtypes, st.booleans())
def test_scatter_to(engine, data, row, count, dtype, adds):
    dst, src = data.draw(arrays((6, *row), dtype)), values((count, *row), dtype)
    src, index = data.draw(st.just(src) | laid_out(src)), data.draw(indices((count,), 6))
    mode = "add" if adds else "assign"
    with np.errstate(over="ignore"):
        expected = reference.scatter_to(dst, index, src, mode)
    assert_writes(dst, lambda: tm.scatter_to(dst, index, src, mode=mode), expected)


def test_a_replay_buffer_takes_python_numbers():
    buffer = {"obs": torch.zeros(3, 2), "reward": np.zeros(3, "f2"), "done": np.zeros(3, bool)}
    add = tm.bind(tm.scatter_to, buffer)
    add(1, {"obs": np.array([1.0, 2.0]), "reward": 3, "done": True})
    add(np.int64(2), {"obs": [4, 5], "reward": np.float32(0.5), "done": False})
    assert [leaf.tolist() for leaf in buffer.values()] == [
        [[0, 0], [1, 2], [4, 5]],
        [0, 3, 0.5],
        [False, True, False],
    ]
    assert tm.scatter_to(np.zeros(3), [0, 0], 1, mode="add").tolist() == [2, 0, 0]
    assert tm.scatter_to(np.zeros((2, 2)), ([0, 1], [1, 0]), [5, 6]).tolist() == [[0, 5], [6, 0]]


def test_sources_and_indices_are_read_first(engine):
    x = np.array([2, 0, 1])
    assert tm.scatter_to(x, x, x).tolist() == [0, 1, 2]
    assert tm.take(x, x[::-1], out=x).tolist() == [2, 1, 0]
    a, b = np.zeros(2), np.ones(2)
    tm.take([a, b], [0, 1], out=[b, a])
    assert (a.tolist(), b.tolist()) == ([1, 1], [0, 0])
    with pytest.raises(ValueError, match=r"out\[1\]: it is the same array as out\[0\]"):
        tm.take([a, b], [0, 1], out=[a, a])


@pytest.mark.parametrize(
    ("index", "error", "message"),
    [
        ([0, 3], IndexError, r"\['b'\]: index 3 at position 1 is outside \[0, 3\)"),
        ([0, -1], IndexError, r"\['a'\]: index -1 at position 1"),
        (np.array([0, 2**63], "u8"), IndexError, "at position 1"),
        ([0.0, 1.0], TypeError, "index: expected integers"),
        (np.array([True, False]), TypeError, "index: expected integers"),
        (([0, 0], [0, 0]), ValueError, "rank of at least 2"),
    ],
)
def test_a_bad_index_writes_nothing(device, index, error, message):
    store, batch = {"a": np.ones(5), "b": np.ones(3)}, {"a": np.zeros(2), "b": np.zeros(2)}
    with pytest.raises(error, match=f"take: .*{message}"):
        tm.take(store, index, out=batch)
    with pytest.raises(error, match=f"scatter_to: .*{message}"):
        tm.scatter_to(store, index, batch)
    assert all(leaf.all() for leaf in store.values())
    assert not any(leaf.any() for leaf in batch.values())


def test_only_the_rows_that_are_taken_must_fit(device):
    wide = np.array([1, 1000])
    assert tm.take(wide, [0], dtype="int8").tolist() == [1]
    out = np.zeros(2, "int8")
    with pytest.raises(OverflowError, match="1000"):
        tm.take(wide, [0, 1], out=out)
    assert not out.any()


def test_python_lists_are_columns():
    batch = tm.take({"label": [5, 6, 7], "ids": [[1], [], [2, 3]]}, [2, 0])
    assert (batch["label"].tolist(), batch["ids"].tolist()) == ([7, 5], [[2, 3], [1]])
    assert [part.tolist() for part in tm.split([1, 2, 3], sizes=[1, 2])] == [[1], [2, 3]]
