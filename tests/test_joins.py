"""`stack`, `concat`, `split` and `collate`."""

import collections

import jax
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.utils.data import default_collate

import tensormove as tm

from . import reference
from .support import (
    arrays,
    assert_same,
    assert_writes,
    laid_out,
    nested_batches,
    row_shapes,
    sized_dtypes,
    values,
)


def items(data, shapes, dtype):
    made = [values(shape, dtype, seed) for seed, shape in enumerate(shapes)]
    return [data.draw(st.just(each) | laid_out(each)) for each in made]


@given(st.data(), row_shapes, st.integers(1, 5), sized_dtypes)
def test_stack(engine, data, shape, count, dtype):
    axis = data.draw(st.integers(-len(shape) - 1, len(shape)))
    parts = items(data, [shape] * count, dtype)
    expected = reference.stack(parts, axis)
    assert_same(tm.stack(parts, axis), expected)
    out = data.draw(arrays(expected.shape, "complex64"))
    options = {"scale": values(expected.shape[data.draw(st.integers(0, len(shape))) :], "f4")}
    scaled = reference.assign(expected, "complex64", **options)
    assert_writes(out, lambda: tm.stack(parts, axis, out=out, **options), scaled)


@given(st.data(), row_shapes, st.lists(st.integers(0, 9), min_size=1, max_size=5), sized_dtypes)
def test_concat_and_split(engine, data, shape, sizes, dtype):
    axis = data.draw(st.integers(0, len(shape)))
    parts = items(data, [(*shape[:axis], size, *shape[axis:]) for size in sizes], dtype)
    axis -= data.draw(st.sampled_from([0, len(shape) + 1]))
    expected = reference.concat(parts, axis)
    assert_same(tm.concat(parts, axis), expected)
    out = data.draw(arrays(expected.shape, dtype))
    assert_writes(out, lambda: tm.concat(parts, axis, out=out), expected)
    views = tm.split(expected, sizes=sizes, axis=axis)
    for view, part in zip(views, reference.split(expected, sizes, axis), strict=True):
        assert_same(view, part)
        assert np.shares_memory(view, expected) == bool(view.size)


@given(st.data(), nested_batches())
def test_ragged_split_and_concat(device, data, x):
    cut = data.draw(st.integers(0, len(x)))
    parts = tm.split(x, sizes=[cut, 0, len(x) - cut])
    assert [part.tolist() for part in parts] == [x.tolist()[:cut], [], x.tolist()[cut:]]
    assert tm.concat([*parts, x]).tolist() == x.tolist() * 2


@pytest.mark.parametrize("framework", ["numpy", "torch", "jax", "paddle", "tensormove"])
def test_trees_split_and_join_in_any_framework(framework):
    tree = tm.assign({"x": np.arange(3.0), "ids": tm.pack([[1], [], [2, 3]])}, framework=framework)
    joined = tm.concat(tm.split(tree, sizes=[2, 1])[::-1])
    assert type(joined["x"]) is type(joined["ids"].data) is type(tree["x"])
    assert_same(joined["x"], [2.0, 0, 1])
    assert joined["ids"].tolist() == [[2, 3], [1], []]
    for made in (tm.take(tree["ids"], [0]), tm.pad(tree["ids"]), tm.pack([tree["x"]])):
        assert type(made.data) is type(tree["x"])


def test_the_first_array_sets_the_framework_and_dtypes_must_be_chosen():
    mixed = [[], torch.ones(1), np.ones(2)]
    with pytest.raises(TypeError, match=r"concat: values\[2\]: expected float32 .* dtype="):
        tm.concat(mixed)
    assert torch.equal(tm.concat(mixed, dtype="float16"), torch.ones(3, dtype=torch.float16))
    assert tm.concat(mixed, out=np.zeros(3)).tolist() == [1, 1, 1]
    assert isinstance(tm.stack([1, 2], framework="jax"), jax.Array)


def test_joining_in_place(device):
    x = np.arange(4)
    assert tm.concat([x[2:], x[:2]], out=x).tolist() == [2, 3, 0, 1]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: tm.stack([]), ValueError, "at least one"),
        (lambda: tm.stack(np.ones((2, 2))), TypeError, "expected a list"),
        (lambda: tm.stack([np.ones(2)], 2), ValueError, "axis 2"),
        (
            lambda: tm.stack([np.ones(2)] * 3, out=np.ones((2, 2))),
            ValueError,
            "out: expected shape",
        ),
        (lambda: tm.stack([np.ones(2)] * 3, scale=np.ones((2, 1))), ValueError, "broadcast"),
        (lambda: tm.concat([np.ones((1, 2)), np.ones((1, 3))]), ValueError, r"values\[1\]: exp"),
        (lambda: tm.concat([np.ones(1), tm.pack([[1.0]])]), TypeError, r"values\[1\]: exp"),
        (lambda: tm.concat([tm.pack([[1]]), tm.pack([[[1]]])]), ValueError, "lod_level"),
        (lambda: tm.concat([tm.pad([[1]])]), TypeError, "Padded"),
        (lambda: tm.split(np.ones(3), sizes=[1, 1]), ValueError, "add up to 2"),
        (lambda: tm.split(np.ones(3), sizes=[4, -1]), ValueError, "negative"),
        (lambda: tm.split(tm.pack([[1, 2]]), sizes=[2]), ValueError, "add up to 2"),
    ],
)
def test_bad_joins_are_refused(call, error, message):
    for _ in range(2):
        with pytest.raises(error, match=message):
            call()


Step = collections.namedtuple("Step", "obs reward")


def test_collate_agrees_with_torch(engine):
    samples = [
        {
            "image": values((2, 3), "f4", n),
            "step": Step(torch.full((2,), n), n / 2),
            "label": n,
            "done": n > 1,
            "weight": np.float32(n),
            "name": f"sample {n}",
        }
        for n in range(4)
    ]
    batch, expected = tm.collate(samples, framework="torch"), default_collate(samples)
    assert batch.pop("name") == expected.pop("name")
    assert isinstance(batch["step"], Step)
    torch.testing.assert_close(batch, expected, rtol=0, atol=0)
    flat = [{"box": [n, n + 0.5], "label": n} for n in range(3)]
    for key, column in reference.collate(flat).items():
        assert_same(tm.collate(flat)[key], column)


def test_collate_pads_and_packs_the_keys_that_it_is_given(device):
    samples = [
        {"ids": [1, 2, 3], "meta": {"tags": [], "words": [[1], [2, 3]]}, "y": (5,)},
        {"ids": [4], "meta": {"tags": [7, 8], "words": []}, "y": (6, 7)},
    ]
    batch = tm.collate(
        samples,
        pad={"ids": {"max_length": 2, "side": "left"}, "y": -100},
        ragged=[("meta", "tags"), ("meta", "words")],
    )
    assert batch["ids"].data.tolist() == [[1, 2], [0, 4]]
    assert batch["y"].data.tolist() == [[5, -100], [6, 7]]
    assert batch["meta"]["tags"].tolist() == [[], [7, 8]]
    assert batch["meta"]["words"].tolist() == [[[1], [2, 3]], []]
    assert tm.collate([([1], 0), ([], 1)], pad={0: 9})[0].data.tolist() == [[1], [9]]


@pytest.mark.parametrize(
    ("second", "options", "error", "message"),
    [
        ({"x": [1]}, {}, ValueError, r"samples\[1\]: missing key 'name'"),
        ({"x": [1, 2], "name": ""}, {}, ValueError, r"samples\[1\]\['x'\]: .*pad= or ragged="),
        ({"x": [1], "name": 3}, {}, TypeError, r"samples\[1\]\['name'\]: expected a string"),
        ({"x": "a", "name": ""}, {}, TypeError, r"samples\[1\]\['x'\]: expected an array"),
        ({"x": [1, 2], "name": ""}, {"pad": {"x": {"length": 1}}}, ValueError, r"\[1\]\['x'\]"),
        ({"x": [1], "name": ""}, {"ragged": ["y"]}, ValueError, "no leaf at 'y'"),
        ({"x": [1, 2], "name": ""}, {"pad": {"y": 0}}, ValueError, "no leaf at 'y'"),
        ({"x": [1], "name": ""}, {"pad": {"x": {"width": 1}}}, TypeError, "width"),
        ({"x": [1], "name": ""}, {"pad": {"x": 0}, "ragged": "x"}, ValueError, "both"),
    ],
)
def test_collate_names_the_sample_and_the_key(second, options, error, message):
    with pytest.raises(error, match=f"collate: .*{message}"):
        tm.collate([{"x": [1], "name": "first"}, second], **options)


def test_collate_takes_lists_and_named_tuples_as_samples():
    assert tm.collate([[[1, 2], 0], [[1], 1]], ragged=0)[0].tolist() == [[1, 2], [1]]
    assert tm.collate([[[1], [2]], [[], [3]]], pad={0: 9})[0].data.tolist() == [[1], [9]]
    assert tm.collate([Step([1], 0), Step([], 1)], pad={"obs": 9}).obs.data.tolist() == [[1], [9]]
    with pytest.raises(TypeError, match=r"samples\[1\]\['a'\]"):
        tm.collate([{"a": [np.ones(1)] * 3}, {"a": [np.ones(1, "f4")]}], ragged=["a"])
