"""Feeds seeded, mostly broken descriptions to the code that reads them.

Each must be refused with one of our errors, or give what NumPy gives. `python -m tests.fuzz 1 SEED`
repeats one input.
"""

import contextlib
import copy
import ctypes
import pickle
import random
import sys
import types
import warnings
from collections import Counter

import numpy as np

import tensormove as tm

from .dlpack import Producer

REFUSALS = (TypeError, ValueError, IndexError, OverflowError, MemoryError, BufferError)
EDGES = [-(2**63), -(2**62), -(2**31), -100, -1, 2**31 - 1, 2**31, 2**32, 2**61, 2**62, 2**63 - 1]
# Without those that would be a fair request for gigabytes.
EXTENTS = [edge for edge in EDGES if not 0 < edge < 2**61]
JUNK = [None, "x", b"", 1.5, 2**70, -1, (), [], [[]], [None], {}, True, np.ones((2, 2)), np.int8(3)]
INDEX_DTYPES = ["i8", "i8", "i8", "i4", "i4", ">i8", "u8", "u4", "i2", "u1", "f8", "?"]
MEMORY = np.arange(4096, dtype="f4")


def mostly(rng, usual, others=EDGES):
    return usual if rng.random() < 0.9 else rng.choice(others)


def draw_axes(rng):
    shape = [mostly(rng, rng.randrange(5)) for _ in range(mostly(rng, rng.randrange(4), [32, 33]))]
    return shape, rng.choice([None, [mostly(rng, rng.randrange(-9, 30)) for _ in shape]])


def check_view(rng, value, offset):
    """A producer can lie about how much memory it has, so only views within MEMORY are touched."""
    tensor = tm.Tensor(value)
    shape, strides = tensor.shape, tensor.strides
    assert all(extent >= 0 for extent in shape)
    if offset < 0:
        return
    try:
        expected = np.ndarray(shape, tensor.numpy().dtype, MEMORY, offset, strides)
    except (TypeError, ValueError, OverflowError):
        return
    reaches = [(extent - 1) * stride for extent, stride in zip(shape, strides, strict=True)]
    if expected.size < 10_000 and sum(map(abs, reaches)) < 2**20:
        framework = rng.choice(["numpy", "tensormove"])
        result = tm.Tensor(tm.assign(value, framework=framework)).numpy()
        assert result.tobytes() == expected.astype(tensor.dtype).tobytes()


def capsules(rng):
    shape, strides = draw_axes(rng)
    offset = mostly(rng, 8192, [8193, 0, 2**63, 2**64 - 1])
    code, bits = mostly(rng, rng.choice([(2, 32), (0, 8), (4, 16), (5, 128), (10, 8)]), [(3, 64)])
    fields = {
        "code": mostly(rng, code, range(256)),
        "bits": mostly(rng, bits, range(256)),
        "lanes": mostly(rng, 1, [0, 2, 65535]),
        "device_type": mostly(rng, 1, [-1, 0, 3, 4, 10, 99]),
        "ndim": mostly(rng, len(shape), [-1, -(2**31), 0, 34, 2**31 - 1]),
        "byte_offset": offset,
        "strides": (strides and (ctypes.c_int64 * len(strides))(*strides)) or None,
    }
    fields |= mostly(rng, {}, [{"data": None}, {"shape": None}])
    producer = Producer(MEMORY, shape, rng.random() < 0.5, **fields)
    check_view(rng, producer, offset if "data" not in fields else -1)


def interfaces(rng):
    shape, strides = draw_axes(rng)
    offset = mostly(rng, 8192, [8191])
    interface = {
        "shape": tuple(shape),
        "strides": strides and tuple(strides),
        "typestr": mostly(
            rng, rng.choice(["<f4", ">i2", "|u1", "<c16"]), ["<U2", "|V3", "", "<f3"]
        ),
        "data": (MEMORY.ctypes.data + offset, rng.random() < 0.5),
        "version": 3,
    }
    if rng.random() < 0.3:
        interface[rng.choice([*interface, "mask", "stream"])] = rng.choice(JUNK)
        offset = -1
    if rng.random() < 0.5:
        return check_view(rng, types.SimpleNamespace(__array_interface__=interface), offset)
    # There may be no driver, which is then the error. If there is, this is not its memory.
    with contextlib.suppress(RuntimeError):
        assert 0 in tm.Tensor(types.SimpleNamespace(__cuda_array_interface__=interface)).shape


def index_array(rng, numbers):
    numbers = [mostly(rng, number) if rng.random() < 0.3 else number for number in numbers]
    if rng.random() < 0.2:
        return mostly(rng, numbers, JUNK)
    array = np.array(numbers, "i8").astype(rng.choice(INDEX_DTYPES))
    return np.repeat(array, 2)[::2] if rng.random() < 0.2 else array


def draw_offsets(rng, total):
    return [0, *sorted(rng.randint(0, total) for _ in range(rng.randrange(4))), total]


def draw_value(rng, spoil=index_array):
    count, kind = rng.randrange(7), rng.randrange(4)
    data = MEMORY[: 2 * count].reshape(count, 2).copy()
    if kind == 0:
        levels = [draw_offsets(rng, count)]
        levels[:0] = [draw_offsets(rng, len(levels[0]) - 1)] * rng.randrange(2)
        return tm.LoDTensor(data, offsets=[spoil(rng, level) for level in levels])
    if kind == 1:
        lengths = spoil(rng, [rng.randrange(3) for _ in range(count)])
        return tm.Padded(data, lengths, rng.choice(["left", "right"]))
    indices = spoil(rng, [rng.randrange(5) for _ in range(count)])
    if kind == 2:
        return tm.SelectedRows(indices, data, mostly(rng, 5, EXTENTS))
    indptr = draw_offsets(rng, count)
    shape, is_csr = (len(indptr) - 1, mostly(rng, 5, EXTENTS)), rng.random() < 0.5
    values, form = rng.choice([None, data[:, 0]]), "csr" if is_csr else "csc"
    return tm.SparseMatrix(spoil(rng, indptr), indices, values, shape[:: is_csr or -1], form)


USES = [
    repr,
    tm.assign,
    tm.flatten,
    tm.describe,
    tm.pad,
    tm.to_steps,
    tm.to_dense,
    tm.merge_rows,
    lambda x: tm.take(x, [0, 0]),
    lambda x: tm.concat([x, x]),
    lambda x: tm.split(x, sizes=[1, (len(x) if hasattr(x, "lod") else x.shape[0]) - 1]),
    lambda x: tm.add_to(np.zeros(x.shape if max(x.shape) < 99 else ()), x),
    lambda x: tm.copy_to(x, tm.assign(x)),
    lambda x: tm.from_steps(tm.to_steps(x), x.lod[0][1:] - x.lod[0][:-1]),
    lambda x: tm.lookup(
        MEMORY[:16].reshape(8, 2), tm.LoDTensor(x.data[:, 0].astype(int), offsets=x.lod)
    ),
    lambda x: x.to_format("csc").to_format("csr"),
    lambda x: (x.tolist(), x.positions(), x[0], x[1:]),
    lambda x: (x.mask(), x.unpad()),
]


def use(rng, value):
    for function in rng.sample(USES, 5):
        # Not every kind has every attribute.
        with contextlib.suppress(AttributeError, *REFUSALS):
            function(value)


def structures(rng):
    use(rng, draw_value(rng))


def changed_structures(rng):
    """A value shares its index arrays with its maker, who may change them."""
    value = draw_value(rng, lambda _, numbers: np.array(numbers, rng.choice(["i8", "i4"])))
    array = rng.choice(value._structure)
    array[rng.randrange(len(array) or 1)] = mostly(rng, rng.choice(EDGES), range(9))
    use(rng, value)


def indices(rng):
    table = MEMORY[:10].reshape(5, 2).copy()
    index = index_array(rng, [rng.randrange(5) for _ in range(rng.choice([0, 1, 3, 50]))])
    original, choice = table.copy(), rng.randrange(4)
    try:
        if choice == 0:
            result = tm.take(table, index)
        elif choice == 1:
            result = tm.lookup(table, tm.LoDTensor(index, [len(index)]))
        elif choice == 2:
            result = tm.to_dense(tm.lookup_grad(table[:1], tm.LoDTensor(index, [len(index)]), 5))
        else:
            result = tm.scatter_to(table, index, 1, mode="add")
    except REFUSALS:
        assert (table == original).all()
        raise
    index = np.asarray(index, "i8")
    counts = np.bincount(index.ravel(), minlength=5)[:, None]
    expected = [original[index], original[index].sum(0)[None] if index.ndim else None]
    expected += [counts * original[:1], original + counts]
    assert np.array_equal(result, expected[choice])


class Reduced:
    def __init__(self, *reduced):
        self.reduced = reduced

    def __reduce__(self):
        return self.reduced


def pickles(rng):
    """Changes what a pickle passes to our constructors. Its opcodes are Python's to check."""
    value = draw_value(rng, lambda _, numbers: numbers)
    others = [
        tm.Tensor(MEMORY[:3]),
        tm.make_tuple(1, "a", MEMORY[:2]),
        tm.LoDTensorArray([MEMORY[:1]]),
    ]
    value = rng.choice([value, value, value, tm.describe(value), *others])
    constructor, arguments, *state = value.__reduce_ex__(4)
    arguments = list(copy.deepcopy(arguments))
    at = rng.randrange(len(arguments))
    if isinstance(arguments[at], np.ndarray) and arguments[at].dtype.kind == "i":
        arguments[at] = index_array(rng, arguments[at].tolist())
    else:
        arguments[at] = rng.choice([*JUNK, *EXTENTS, rng.choice(arguments)])
    try:
        stored = pickle.dumps(Reduced(constructor, tuple(arguments), *state))
    except pickle.PicklingError:
        return
    use(rng, pickle.loads(stored))


TARGETS = [capsules, interfaces, structures, changed_structures, indices, pickles]


def fuzz(count, first_seed=0):
    """Returns how many inputs each target took, and how many it refused."""
    tally = Counter()
    with warnings.catch_warnings(action="ignore"):
        for seed in range(first_seed, first_seed + count):
            target = TARGETS[seed % len(TARGETS)]
            try:
                target(random.Random(seed))
                tally[target.__name__, "took"] += 1
            except REFUSALS:
                tally[target.__name__, "refused"] += 1
            except Exception as error:
                error.add_note(f"at seed {seed}")
                raise
    return tally


if __name__ == "__main__":
    for (name, outcome), count in sorted(fuzz(*map(int, sys.argv[1:])).items()):
        print(name, outcome, count)
