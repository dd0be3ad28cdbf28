"""The array behind a `Tensor` on a GPU, where the host has NumPy's."""

from libc.stdint cimport int64_t
from libc.string cimport memcpy

import numpy as np

from ..core.views cimport as_tuple, product


cdef class GpuArray:
    def __len__(self):
        if self.view.ndim == 0:
            raise TypeError("a Tensor of shape () has no length")
        return self.view.shape[0]

    def __getitem__(self, index):
        """NumPy does the arithmetic, on a stand-in whose elements are never read."""
        index = index if isinstance(index, tuple) else (index,)
        for item in index:
            if isinstance(item, bool) or not (
                item is None or item is ... or isinstance(item, (int, np.integer, slice))
            ):
                raise TypeError("a Tensor on a GPU takes integers and slices; use take")
        whole = np.lib.stride_tricks.as_strided(
            np.empty(1, np.uint8),
            as_tuple(self.view.shape, self.view.ndim),
            as_tuple(self.view.byte_strides, self.view.ndim),
        )
        part = whole[index if ... in index else (*index, ...)]
        cdef int64_t[::1] axes = np.array([*part.shape, *part.strides, 0], np.int64)
        cdef View view = self.view
        view.ndim = part.ndim
        view.shape, view.byte_strides = &axes[0], &axes[view.ndim]
        view.size = product(view.shape, view.ndim)
        view.data += <int64_t>(part.ctypes.data - whole.ctypes.data) if view.size else 0
        return new_gpu_array(&view, self.ordinal, self.parent, self.owner)


cdef GpuArray new_gpu_array(const View* view, int ordinal, object parent, object owner):
    cdef GpuArray array = GpuArray.__new__(GpuArray)
    cdef size_t nbytes = view.ndim * sizeof(int64_t)
    array.view, array.ordinal, array.parent, array.owner = view[0], ordinal, parent, owner
    array.axes = bytearray(2 * nbytes + 1)
    array.view.shape = <int64_t*><char*>array.axes
    array.view.byte_strides = array.view.shape + view.ndim
    if nbytes:
        memcpy(array.view.shape, view.shape, nbytes)
        memcpy(array.view.byte_strides, view.byte_strides, nbytes)
    return array
