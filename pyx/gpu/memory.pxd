from libc.stdint cimport int64_t

from .devices cimport Gpu
from .driver cimport Stream


cdef class GpuMemory:
    cdef Gpu gpu
    cdef char* data
    cdef int64_t nbytes
    # One of our own streams, on which every use so far is ordered.
    cdef Stream stream
    # Another library has seen it, and may be using it on any stream.
    cdef bint is_exported


cdef GpuMemory allocate_on(Gpu gpu, int64_t nbytes, Stream stream)
