"""The GPU that tests run on, reached through PyCUDA alone so that our faults cannot cancel out.

It is the stand-in driver of tests/standin, unless TENSORMOVE_TEST_GPU is "real".
"""

import contextlib
import ctypes
import functools
import os
from pathlib import Path

import numpy as np
import pytest
from numpy.lib.array_utils import byte_bounds

import tensormove as tm

STANDIN = Path(__file__).parents[1] / "build/standin"
# "standin" or "real" make a missing GPU a failure, where otherwise its tests are skipped.
REQUESTED = os.environ.get("TENSORMOVE_TEST_GPU")
IS_REAL = REQUESTED == "real"
only_on_standin = pytest.mark.skipif(IS_REAL, reason="it looks inside the stand-in driver")
only_on_real = pytest.mark.skipif(not IS_REAL, reason="PyTorch and CuPy need a real GPU")


@functools.cache
def standin():
    library = ctypes.CDLL(str(STANDIN / "libcuda.so.1"), ctypes.RTLD_GLOBAL)
    for name in ("launches", "gpu_nbytes", "pinned_nbytes", "pending"):
        getattr(library, f"standin_{name}").restype = ctypes.c_size_t
    return library


@functools.cache
def driver():
    """PyCUDA's driver module, with the first GPU's primary context current for good."""
    if not IS_REAL:
        if not REQUESTED and not (STANDIN / "kernels.so").exists():
            pytest.skip("the stand-in CUDA driver is not built; `make test` builds it")
        standin()
    import pycuda.autoprimaryctx
    import pycuda.driver

    return pycuda.driver


def environment(**variables):
    """For a process that is to find the same GPU."""
    return os.environ | ({} if IS_REAL else {"LD_LIBRARY_PATH": str(STANDIN)}) | variables


class Region:
    """A copy on the GPU of some of the host's bytes, at the same alignment."""

    def __init__(self, start, stop):
        self.start, self.nbytes = start, stop - start
        self.allocation = driver().mem_alloc(max(start % 256 + self.nbytes, 1))
        self.address = int(self.allocation) + start % 256
        if self.nbytes:
            driver().memcpy_htod(self.address, self.original())

    def original(self):
        return (ctypes.c_char * self.nbytes).from_address(self.start)

    def copy_back(self):
        if self.nbytes:
            driver().memcpy_dtoh(self.original(), self.address)


class Mirror:
    """A NumPy array's twin on the GPU, as an unknown library would show it."""

    def __init__(self, array, region=None, stream=None):
        self.original, self.dtype, self.shape = array, array.dtype, array.shape
        self.region = region or Region(*(byte_bounds(array) if array.size else (0, 0)))
        address = self.region.address + array.ctypes.data - self.region.start
        self.__cuda_array_interface__ = {
            "shape": array.shape,
            "strides": array.strides,
            "typestr": array.dtype.str,
            "data": (address if array.size else 0, not array.flags.writeable),
            "stream": stream,
            "version": 3,
        }

    def __len__(self):
        return len(self.original)


def download(array):
    """What the default stream sees of any array, without tensormove's help."""
    if isinstance(array, np.ndarray):
        return array
    tensor = tm.Tensor(array)
    if tensor.device == "cpu":
        return tensor.numpy()
    if 0 in tensor.shape:
        return np.empty(tensor.shape, tensor.dtype)
    reaches = (np.array(tensor.shape, int) - 1) * np.array(tensor.strides, int)
    before, after = -int(reaches[reaches < 0].sum()), int(reaches[reaches > 0].sum())
    memory = np.empty(before + after + tensor.dtype.itemsize, np.uint8)
    driver().memcpy_dtoh(memory, tensor.data_ptr - before)
    return np.ndarray(tensor.shape, tensor.dtype, memory, before, tensor.strides)


@contextlib.contextmanager
def counting_launches():
    """Gives a list that ends up with the count."""
    before, count = standin().standin_launches(), []
    yield count
    count.append(standin().standin_launches() - before)


def upload(array):
    return Mirror(np.array(array))


def stall(stream):
    """Keeps a PyCUDA stream busy for some tens of milliseconds. The stand-in's wait for good."""
    if IS_REAL:
        for _ in range(100):
            driver().memset_d8_async(_ballast(), 0, 1 << 30, stream)


@functools.cache
def _ballast():
    return driver().mem_alloc(1 << 30)


def fill_late(array, byte, stream):
    """Sets each byte of a contiguous array, on a stream that is slow to get to it."""
    stall(stream)
    tensor = tm.Tensor(array)
    nbytes = int(np.prod(tensor.shape)) * tensor.dtype.itemsize
    driver().memset_d8_async(tensor.data_ptr, byte, nbytes, stream)


def download_on(stream, array):
    """What a stream sees of a contiguous array, with no wait for any other."""
    tensor = tm.Tensor(array)
    pinned = driver().pagelocked_empty(tensor.shape, tensor.dtype)
    driver().memcpy_dtoh_async(pinned, tensor.data_ptr, stream)
    stream.synchronize()
    return pinned.copy()


def side_stream():
    """A stream that is not ordered with the default one."""
    return driver().Stream(1)
