"""Every operator, written slowly and obviously in NumPy. Nothing here calls the engine."""

import bisect
import functools
import math
from fractions import Fraction

import ml_dtypes
import numpy as np

E4M3 = np.dtype(ml_dtypes.float8_e4m3fn)


def is_float(dtype):
    return np.dtype(dtype).kind not in "biuc"


def is_inexact(dtype):
    return np.dtype(dtype).kind not in "biu"


@functools.cache
def finite_values(dtype):
    """The non-negative finite values of an 8- or 16-bit float, ascending, as their bits are."""
    bits = np.arange(2 ** (8 * dtype.itemsize - 1), dtype=f"u{dtype.itemsize}")
    with np.errstate(invalid="ignore"):
        values = bits.view(dtype).astype(np.float64)
    return values[np.isfinite(values)].tolist()


def round_once(number, dtype):
    """A Python int or float rounded to a narrow float, ties to even, in exact arithmetic."""
    values = finite_values(dtype)
    size = abs(number)
    if number != number:
        return math.nan
    overflow = values[-1] if dtype == E4M3 else math.inf
    above = bisect.bisect_left(values, size)
    if size == math.inf:
        nearest = overflow
    elif above < len(values) and values[above] == size:
        nearest = values[above]
    else:
        low = values[above - 1]
        high = values[above] if above < len(values) else 2 * values[-1] - values[-2]
        excess = 2 * Fraction(size) - Fraction(low) - Fraction(high)
        rounds_up = excess > 0 or (excess == 0 and above % 2 == 0)
        nearest = (high if above < len(values) else overflow) if rounds_up else low
    return math.copysign(nearest, number)


def _saturate(number, dtype):
    limits = np.iinfo(dtype)
    return 0 if number != number else int(max(limits.min, min(limits.max, number)))


def convert(array, dtype):
    """`array` as `dtype`, by the rules of `casting="unsafe"`."""
    array, dtype = np.asarray(array), np.dtype(dtype)
    array = array.astype(array.dtype.newbyteorder("=")) if array.dtype.byteorder == ">" else array
    with np.errstate(all="ignore"):
        if array.dtype == dtype:
            return array.copy()
        if is_float(array.dtype):
            array = array.astype(np.float64)
        if dtype.kind == "b":
            return np.asarray(array != 0)
        if array.dtype.kind == "c" and dtype.kind != "c":
            array = array.real
        numbers = array.reshape(-1).tolist()
        if dtype.kind in "iu" and is_float(array.dtype):
            return np.array([_saturate(x, dtype) for x in numbers], dtype).reshape(array.shape)
        if is_float(dtype) and dtype.itemsize < 4:
            rounded = np.array([round_once(x, dtype) for x in numbers], np.float64)
            return rounded.astype(dtype).reshape(array.shape)
        return array.astype(dtype)


def work_dtype(target, source, *operands):
    """The dtype that arithmetic is done in."""
    sides = [np.dtype(target), np.dtype(source)]
    given = [np.asarray(each).dtype for each in operands if each is not None]
    if not any(map(is_inexact, sides + given)):
        return np.dtype(np.int64)
    is_wide = any(
        side.name in ("float64", "complex128") or (side.kind in "iu" and side.itemsize >= 4)
        for side in sides
    )
    return np.dtype(np.float64 if is_wide else np.float32)


def _arithmetic(function, dst, src, *operands):
    """Applies a real function, to each part if the destination is complex."""
    work = work_dtype(dst.dtype, src.dtype, *operands)
    if dst.dtype.kind == "c":
        work = np.result_type(work, np.complex64)
    values = [None if each is None else convert(each, work) for each in (dst, src, *operands)]
    with np.errstate(all="ignore"):
        if work.kind != "c":
            return convert(np.broadcast_to(function(*values), dst.shape), dst.dtype)
        result = np.empty(dst.shape, work)
        for part in ("real", "imag"):
            parts = [None if each is None else getattr(each, part) for each in values]
            parts[2] = None if values[2] is None else values[2].real
            setattr(result, part, function(*parts))
        return convert(result, dst.dtype)


def _affine(_, src, scale, shift):
    scaled = src if scale is None else src * scale
    return scaled if shift is None else scaled + shift


def copy_to(dst, src, scale=None, shift=None):
    if scale is None and shift is None:
        return np.broadcast_to(convert(src, dst.dtype.newbyteorder("=")), dst.shape)
    return _arithmetic(_affine, dst, src, scale, shift)


def add_to(dst, src, scale=None):
    return _arithmetic(lambda d, s, k: d + _affine(d, s, k, None), dst, src, scale)


def lerp_to(dst, src, weight):
    if weight == 1 or not is_inexact(dst.dtype):
        return copy_to(dst, src)
    if weight == 0:
        return dst.copy()
    return _arithmetic(lambda d, s, w: d + w * (s - d), dst, src, weight)


def assign(src, dtype=None, scale=None, shift=None):
    return copy_to(np.zeros(src.shape, dtype or src.dtype.newbyteorder("=")), src, scale, shift)


def tensor_move(x):
    return assign(x)


def flatten(leaves):
    return np.concatenate([np.array(leaf, order="C").reshape(-1) for leaf in leaves])
