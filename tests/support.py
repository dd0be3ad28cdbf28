"""Strategies and assertions that the tests share."""

import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
from hypothesis import strategies as st

import tensormove as tm
from tensormove.dtypes import DTYPES

from .reference import is_inexact

dtypes = st.sampled_from(DTYPES)
# One dtype of each size.
sized_dtypes = st.sampled_from(["uint8", "int16", "float32", "int64", "complex128"]).map(np.dtype)
shapes = st.lists(st.integers(0, 7), max_size=4).map(tuple)
seeds = st.integers(0, 2**32 - 1)


def numpy_of(value):
    return value if isinstance(value, np.ndarray) else tm.Tensor(value).numpy()


def assert_same(actual, expected):
    """The same shape, dtype and bits, but that any NaN stands for any other."""
    actual, expected = numpy_of(actual), np.asarray(expected)
    assert actual.shape == expected.shape
    assert actual.dtype.name == expected.dtype.name
    actual, expected = (np.array(each, expected.dtype, order="C") for each in (actual, expected))
    if actual.tobytes() == expected.tobytes():
        return
    if is_inexact(expected.dtype):
        wide = np.complex128 if expected.dtype.kind == "c" else np.float64
        with np.errstate(invalid="ignore"):
            actual, expected = (x.astype(wide).reshape(-1).view("f8") for x in (actual, expected))
        signs = [np.signbit(each) & ~np.isnan(each) for each in (actual, expected)]
        np.testing.assert_array_equal(*signs)
    np.testing.assert_array_equal(actual, expected)


def values(shape, dtype, seed=0):
    """Moderate random values, which most dtypes can hold."""
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < 0.5)
    if dtype.kind in "iu":
        return np.asarray(rng.integers(0, 100, shape)).astype(dtype)
    parts = rng.normal(0, 20, (2, *np.empty(shape, bool).shape))
    return np.asarray(parts[0] + 1j * parts[1] if dtype.kind == "c" else parts[0]).astype(dtype)


def any_bits(shape, dtype, seed=0):
    """Random bits: huge and tiny values, infinities and NaNs."""
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return values(shape, dtype, seed)
    raw = np.random.default_rng(seed).bytes(int(np.prod(shape)) * dtype.itemsize)
    return np.frombuffer(raw, dtype).reshape(shape).copy()


@st.composite
def laid_out(draw, array):
    """The same values in any order of axes, with gaps and reversals, at any alignment.

    The view's `base` is its whole buffer.
    """
    order = draw(st.permutations(range(array.ndim)))
    stride, strides, start = array.itemsize, [0] * array.ndim, 0
    for axis in order:
        step = draw(st.sampled_from([1, 1, 1, 1, -1, 2, -3]))
        strides[axis] = stride * step
        start -= min(strides[axis], 0) * max(array.shape[axis] - 1, 0)
        stride *= abs(step) * max(array.shape[axis], 1) + draw(st.sampled_from([0, 0, 0, 1]))
    memory = np.full(stride + 192, 0xA5, np.uint8)
    start += -memory.ctypes.data % 64 + draw(st.sampled_from([0, 0, 16, array.itemsize, 1, 35]))
    view = np.ndarray(array.shape, array.dtype, memory, start, strides)
    view[...] = array
    return view


@st.composite
def arrays(draw, shape=shapes, dtype=dtypes, fill=values):
    shape = draw(shape) if isinstance(shape, st.SearchStrategy) else shape
    dtype = draw(dtype) if isinstance(dtype, st.SearchStrategy) else dtype
    return draw(laid_out(fill(shape, dtype, draw(seeds))))


def assert_writes(dst, write, expected):
    """`write()` leaves `expected` in a `laid_out` view, and the bytes around it as they were."""
    memory, before = dst.base, dst.copy()
    snapshot = memory.copy()
    write()
    assert_same(dst, expected)
    dst[...] = before
    np.testing.assert_array_equal(memory, snapshot)


def run_python(source, **options):
    """Runs a script in a fresh interpreter, which must succeed, and returns what it prints."""
    command = [sys.executable, "-c", textwrap.dedent(source)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=180, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def run_ranks(count, *arguments):
    """Runs a script or module under `torchrun` on loopback, and returns what the ranks print."""
    launch = [sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={count}"]
    loopback = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    done = subprocess.run(
        [*launch, *loopback, *arguments],
        capture_output=True,
        text=True,
        timeout=300,
        cwd=Path(__file__).parent.parent,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


# The shapes of one row or step: none, short, odd, empty and long.
row_shapes = st.sampled_from([(), (), (1,), (2,), (5,), (64,), (3, 2), (0,), (17, 20), (1100,)])


@st.composite
def nested_batches(draw):
    """A `LoDTensor` of depth 1 to 3, with empty sequences at every level."""
    count, levels = draw(st.integers(0, 5)), []
    for _ in range(draw(st.integers(1, 3))):
        levels.append(draw(st.lists(st.integers(0, 3), min_size=count, max_size=count)))
        count = sum(levels[-1])
    shape = (count, *draw(st.sampled_from([(), (3,), (2, 40)])))
    return tm.LoDTensor(draw(arrays(shape, np.dtype("int16"))), levels)
