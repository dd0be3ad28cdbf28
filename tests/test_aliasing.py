"""Results are as if every source were read first."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.lib.stride_tricks import as_strided

import tensormove as tm


@st.composite
def windows(draw, shape):
    """A function that takes a strided view of a given shape from a 12 x 12 x 4 array."""
    swaps = draw(st.booleans())
    slices = []
    for extent in shape[::-1] if swaps else shape:
        step = draw(st.sampled_from([1, 1, 2, 3]))
        start = draw(st.integers(0, 11 - (extent - 1) * step))
        slices.append(slice(start, start + (extent - 1) * step + 1, step))
    plane, direction = draw(st.integers(0, 1)), draw(st.sampled_from([1, -1]))
    return lambda x: (x[(*slices, plane)].T if swaps else x[(*slices, plane)])[::direction]


@settings(max_examples=settings().max_examples * 10)
@given(st.data(), st.integers(1, 4), st.booleans())
def test_views_of_one_array(device, data, count, adds):
    operator = tm.add_to if adds else tm.copy_to
    shapes = [data.draw(st.tuples(st.integers(1, 4), st.integers(1, 4))) for _ in range(count)]
    pairs = [(data.draw(windows(shape)), data.draw(windows(shape))) for shape in shapes]
    original = np.arange(576.0).reshape(12, 12, 4)
    places = [(dst(original).tolist(), src(original).tolist()) for dst, src in pairs]
    expected, writers, collides = original.copy(), {}, False
    for (dst, src), place in zip(pairs, places, strict=True):
        dst(expected)[...] = src(original) + (dst(original) if adds else 0)
        for element in dst(original).flat:
            other = writers.setdefault(element, place)
            collides |= other[0] != place[0] or (adds and other != place)

    array = original.copy()
    arguments = [dst(array) for dst, _ in pairs], [src(array) for _, src in pairs]
    if collides:
        with pytest.raises(ValueError, match=r"shares elements|another source"):
            operator(*arguments)
    else:
        operator(*arguments)
    np.testing.assert_array_equal(array, original if collides else expected)


@given(st.lists(st.tuples(st.integers(1, 4), st.integers(0, 9)), min_size=1, max_size=3))
def test_a_destination_is_refused_exactly_if_it_overlaps_itself(device, axes):
    shape, steps = zip(*axes, strict=True)
    view = as_strided(np.arange(100), shape, [8 * step for step in steps])
    if len(np.unique(view)) == view.size:
        assert (tm.copy_to(view, -1) == -1).all()
    else:
        with pytest.raises(ValueError, match="overlaps itself"):
            tm.copy_to(view, -1)


def test_a_shifted_copy(engine):
    x = np.arange(100_000)
    tm.copy_to(x[1:], x[:-1])
    assert x.tolist() == [0, *range(99_999)]


def test_a_transpose_in_place_and_a_swap(engine):
    x, y = np.arange(9e4).reshape(300, 300), np.zeros((300, 300))
    expected = x.T.copy()
    tm.copy_to(x, x.T)
    tm.copy_to([x, y], [y, x])
    assert (y == expected).all()
    assert not x.any()


def test_the_same_memory_under_another_dtype(device):
    x = np.arange(1000, dtype="i4")
    tm.copy_to(x.view("f4"), x)
    assert x.view("f4").tolist() == list(range(1000))


def test_scale_and_shift_are_read_first(device):
    x = np.full((1000, 2), 3.0)
    tm.copy_to(x, x, scale=x[0], shift=x[1, 0, ...])
    assert (x == 12).all()


def test_tied_weights_are_updated_once(device):
    average, weight = np.zeros(3), np.ones(3)
    tm.lerp_to({"a": average, "b": average[:]}, {"a": weight, "b": weight[:]}, 0.1)
    assert average.tolist() == [0.1] * 3
    assert tm.add_to([average] * 500, 1)[0].tolist() == [1.1] * 3


def test_the_last_source_wins_in_a_copy(device):
    dst = np.zeros(3)
    tm.copy_to([dst] * 100, [np.full(3, float(n)) for n in range(100)])
    assert dst.tolist() == [99] * 3


def test_interleaved_views_need_no_temporary():
    matrix = np.zeros((2000, 1000), "f4")
    matrix[:, 1::2] = 1
    tm.empty_cache()
    tm.copy_to(list(matrix.T[::2]), list(matrix.T[1::2]))
    assert matrix.all()
    assert tm.memory_stats()["cached"] < matrix.nbytes // 3


def test_empty_leaves_neither_tie_nor_stop_the_others():
    a, empty = np.zeros(2), np.zeros((0, 2))
    tm.add_to([empty, a, empty], [empty.copy(), np.ones(2), empty.copy()])
    assert a.tolist() == [1, 1]
    first, second = tm.assign([empty, empty], keep_ties=True)
    assert first is not second
