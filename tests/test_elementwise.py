"""`copy_to`, `add_to` and `lerp_to` on dense values, against the reference."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tensormove as tm

from . import reference
from .support import (
    any_bits,
    arrays,
    assert_same,
    assert_writes,
    dtypes,
    laid_out,
    shapes,
    sized_dtypes,
    values,
)

pytestmark = pytest.mark.usefixtures("engine")

UNSAFE = {"casting": "unsafe"}
extents = st.sampled_from(
    [1, 2, 3, 4, 5, 8, 15, 16, 17, 33, 64, 70, 129, 256, 300, 700, 1100, 2500]
)
larger_shapes = (
    st.lists(extents, min_size=1, max_size=5).map(tuple).filter(lambda s: np.prod(s) < 400_000)
)
fast_dtypes = st.sampled_from(["uint8", "int16", "float32", "float64", "complex64"]).map(np.dtype)


def broadcastable(draw, shape):
    kept = shape[draw(st.integers(0, len(shape))) :]
    return tuple(draw(st.sampled_from([extent, 1])) for extent in kept)


def operand(draw, shape):
    number = st.sampled_from([None, 2, -3, 0.37])
    return draw(number | arrays(broadcastable(draw, shape), st.sampled_from(["f4", "f8", "i2"])))


@settings(max_examples=settings().max_examples * 4)
@given(st.data(), larger_shapes, sized_dtypes)
def test_any_layout_copies_bit_for_bit(data, shape, dtype):
    src, dst = data.draw(arrays(shape, dtype, any_bits)), data.draw(arrays(shape, dtype))
    assert_writes(dst, lambda: tm.copy_to(dst, src), src)


@settings(max_examples=settings().max_examples * 4)
@given(st.data(), larger_shapes, sized_dtypes | fast_dtypes, st.booleans())
def test_permutations(data, shape, dtype, converts):
    src = values(shape, dtype).transpose(data.draw(st.permutations(range(len(shape)))))
    target = np.result_type(dtype, np.float32) if converts else dtype
    memory = np.zeros(src.size * target.itemsize + 128, np.uint8)
    offset = -memory.ctypes.data % 64 + data.draw(st.sampled_from([0, 16, 48, 3]))
    dst = np.ndarray(src.shape, target, memory, offset)
    assert_writes(dst, lambda: tm.copy_to(dst, src), src.astype(target))


@given(st.data(), shapes, dtypes, dtypes)
def test_copy_to(data, shape, target, source):
    dst = data.draw(arrays(shape, target))
    src = data.draw(arrays(broadcastable(data.draw, shape), source))
    options = {"scale": operand(data.draw, shape), "shift": operand(data.draw, shape)}
    expected = reference.copy_to(dst, src, **options)
    assert_writes(dst, lambda: tm.copy_to(dst, src, **options, **UNSAFE), expected)


@given(st.data(), shapes, dtypes, dtypes)
def test_add_to(data, shape, target, source):
    dst, src = data.draw(arrays(shape, target)), data.draw(arrays(shape, source))
    scale = operand(data.draw, shape)
    expected = reference.add_to(dst, src, scale)
    assert_writes(dst, lambda: tm.add_to(dst, src, scale=scale, **UNSAFE), expected)


@given(st.data(), shapes, dtypes, dtypes, st.sampled_from([0, 1, 0.001, 0.75, -2.5]))
def test_lerp_to(data, shape, target, source, weight):
    dst, src = data.draw(arrays(shape, target)), data.draw(arrays(shape, source))
    expected = reference.lerp_to(dst, src, weight)
    assert_writes(dst, lambda: tm.lerp_to(dst, src, weight, **UNSAFE), expected)


@given(st.data(), larger_shapes, st.sampled_from(["f4", "f8", "c8"]), fast_dtypes, st.booleans())
def test_arithmetic_on_larger_layouts(data, shape, target, source, adds):
    dst, src = data.draw(arrays(shape, target)), data.draw(arrays(shape, source))
    options = {"scale": operand(data.draw, shape)}
    if not adds:
        options["shift"] = operand(data.draw, shape)
    name = "add_to" if adds else "copy_to"
    expected = getattr(reference, name)(dst, src, **options)
    assert_writes(dst, lambda: getattr(tm, name)(dst, src, **options, **UNSAFE), expected)


@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32", "float64"])
@pytest.mark.parametrize("channels", [2, 3, 4, 5])
def test_images_change_layout_and_are_normalised(dtype, channels):
    images = values((3, 37, 41, channels), dtype)
    planar = tm.assign(images.transpose(0, 3, 1, 2))
    assert_same(planar, images.transpose(0, 3, 1, 2))
    assert_same(tm.assign(planar.transpose(0, 2, 3, 1)), images)
    scale = values(channels, "float32")
    for view, factor in [(images, scale), (images.transpose(0, 3, 1, 2), scale[:, None, None])]:
        options = {"dtype": "float32", "scale": factor, "shift": -factor}
        assert_same(tm.assign(view, **options), reference.assign(view, **options))


def test_channels_of_rows_that_start_at_odd_addresses():
    records = np.zeros(3, [("image", "i2", (64, 3)), ("label", "u1")])
    records["image"] = values((3, 64, 3), "i2")
    planar = records["image"].transpose(0, 2, 1)
    assert_same(tm.take(planar, [1, 2, 0]), planar[[1, 2, 0]])
    assert_same(tm.stack(list(planar)), planar)


@given(st.data(), larger_shapes | shapes, st.sampled_from(["i2", "u4", "f2", "f8", "c8"]))
def test_either_byte_order(data, shape, dtype):
    native = values(shape, dtype)
    swapped = data.draw(laid_out(native.astype(native.dtype.newbyteorder())))
    assert_same(tm.assign(swapped), native)
    assert_same(tm.assign(swapped, dtype="complex128"), native.astype("complex128"))
    assert_same(tm.add_to(swapped, native), native + native)


@given(st.data(), larger_shapes | shapes, dtypes)
def test_a_number_fills(data, shape, dtype):
    dst = data.draw(arrays(shape, dtype))
    assert_writes(dst, lambda: tm.copy_to(dst, 1), np.ones(shape, dtype))


def test_complex_scale_and_shift():
    src = np.array([1 + 2j, -3j] * 400, "complex64")
    assert_same(tm.assign(src, scale=2j, shift=1 - 1j), src * 2j + (1 - 1j))
    assert_same(tm.add_to(src.copy(), src, scale=1 + 1j), src * (2 + 1j) + 0)


def test_lerp_is_exact_at_its_ends():
    dst, src = np.array([np.inf, 1e30, 1], "f4"), np.array([1, 1e-30, np.nan], "f4")
    assert_same(tm.lerp_to(dst.copy(), src, 0), dst)
    assert_same(tm.lerp_to(dst.copy(), src, 1), src)


def test_a_float32_average_follows_a_bfloat16_weight():
    average = tm.lerp_to(np.ones(1, "f4"), np.full(1, 2, "bfloat16"), 0.001)
    assert average[0] == np.float32(1.001)


def test_integer_sums_wrap():
    assert tm.add_to(np.array([250], "u1"), np.array([10], "u1")).tolist() == [4]
    assert tm.add_to(np.array([2**63 - 1]), 1).tolist() == [-(2**63)]
    assert tm.add_to(np.array([5]), np.array([2**53 + 1]), scale=-1).tolist() == [4 - 2**53]


def test_lists_are_sources():
    assert tm.copy_to(np.zeros((2, 2)), [[1, 2], [3, 4]], scale=[1, 10]).tolist() == [
        [1, 20],
        [3, 40],
    ]
