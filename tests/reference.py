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


def take(src, index):
    if isinstance(src, list):
        return [src[position] for position in index]
    return src[tuple(map(np.asarray, index)) if isinstance(index, tuple) else np.asarray(index)]


def scatter_to(dst, index, src, mode="assign"):
    result = dst.copy()
    if mode == "add":
        for row in np.unique(index):
            total = sum_in_blocks(src[index == row], dst.dtype)
            result[row] = add_to(dst[row, ...], np.asarray(total))
        return result
    for position, row in zip(index, src, strict=True):
        result[position] = row
    return result


def pack(sequences):
    return np.concatenate(sequences), [len(sequence) for sequence in sequences]


def pad(
    sequences, value=0, length=None, max_length=None, multiple_of=1, side="right", time_major=False
):
    sequences = [sequence[:max_length] for sequence in sequences]
    lengths = [len(sequence) for sequence in sequences]
    width = math.ceil((max(lengths) if length is None else length) / multiple_of) * multiple_of
    data = np.full((len(sequences), width, *sequences[0].shape[1:]), value, sequences[0].dtype)
    mask = np.zeros(data.shape[:2], bool)
    for row, sequence in enumerate(sequences):
        steps = slice(len(sequence)) if side == "right" else slice(width - len(sequence), width)
        data[row, steps], mask[row, steps] = sequence, True
    return (data.swapaxes(0, 1), lengths, mask.T) if time_major else (data, lengths, mask)


def unpad(data, lengths, side="right", time_major=False):
    rows = data.swapaxes(0, 1) if time_major else data
    return [
        row[:length] if side == "right" else row[len(row) - length :]
        for row, length in zip(rows, lengths, strict=True)
    ]


def to_steps(sequences):
    ordered = sorted(sequences, key=len, reverse=True)
    longest = max(map(len, sequences), default=0)
    return [[sequence[t] for sequence in ordered if len(sequence) > t] for t in range(longest)]


def from_steps(steps, lengths):
    order = sorted(range(len(lengths)), key=lambda at: -lengths[at])
    return [[steps[t][order.index(at)] for t in range(n)] for at, n in enumerate(lengths)]


def stack(values, axis=0):
    return np.stack(values, axis)


def concat(values, axis=0):
    return np.concatenate(values, axis)


def split(value, sizes, axis=0):
    return np.split(value, np.cumsum(sizes)[:-1], axis)


def collate(samples):
    return {key: np.array([sample[key] for sample in samples]) for key in samples[0]}


def sum_in_blocks(rows, dtype):
    """Rows added in order in blocks of 1,024, and then the blocks, at the width of arithmetic."""
    work = work_dtype(dtype, rows.dtype)
    rows = convert(rows, np.result_type(work, np.complex64) if rows.dtype.kind == "c" else work)
    if len(rows) == 0:
        return np.zeros(rows.shape[1:], rows.dtype)
    blocks = [functools.reduce(np.add, rows[at : at + 1024]) for at in range(0, len(rows), 1024)]
    return functools.reduce(np.add, blocks)


def _stacked(sums, like):
    return np.array([convert(each, like.dtype) for each in sums], like.dtype).reshape(
        len(sums), *like.shape[1:]
    )


def merge_rows(rows, value):
    unique = np.unique(rows)
    return unique, _stacked(
        [sum_in_blocks(value[rows == row], value.dtype) for row in unique], value
    )


def lookup(table, bags, reduce="sum"):
    sums = [sum_in_blocks(table[bag], table.dtype) for bag in bags]
    if reduce == "mean":
        sums = [total / max(len(bag), 1) for total, bag in zip(sums, bags, strict=True)]
    return _stacked(sums, table)


def lookup_grad(grad, bags, reduce="sum"):
    wide = convert(grad, work_dtype(grad.dtype, grad.dtype))
    if reduce == "mean":
        wide = np.array([row / max(len(bag), 1) for row, bag in zip(wide, bags, strict=True)])
    rows, value = merge_rows(np.concatenate(bags), np.repeat(wide, list(map(len, bags)), axis=0))
    return rows, convert(value, grad.dtype)


def to_dense(shape, places, values):
    """`places` holds one index, or tuple of indices, for each value."""
    dense = np.zeros(shape, values.dtype)
    for place in set(places):
        mine = values[[each == place for each in places]]
        dense[place] = convert(sum_in_blocks(mine, values.dtype), values.dtype)
    return dense


def to_sparse(dense):
    """The CSR `indptr`, `indices` and `values`."""
    rows, columns = np.nonzero(convert(dense, bool))
    return np.searchsorted(rows, range(len(dense) + 1)), columns, dense[rows, columns]
