from libc.stdint cimport int64_t

from .driver cimport Context, Event, Pool, Stream
from .staging cimport Shelf


cdef class Gpu:
    cdef int ordinal
    cdef object pycuda
    cdef Context context
    cdef Pool pool
    cdef int64_t nbytes_in_use
    cdef Event fence
    cdef Shelf small_blocks, large_blocks
    cdef dict kernels, proxies
    # Events, each with the arrays that must outlive it, oldest first; and events to reuse.
    cdef object held
    cdef list spare_events
    cdef bint has_reaper

    cdef int push(self) except -1
    cdef void pop(self) noexcept
    cdef object kernel(self, tuple name)
    cdef object proxy_for(self, Stream stream, bint is_capturing)
    cdef int order(self, Stream earlier, Stream later) except -1
    cdef int hold(self, list arrays, Stream stream) except -1
    cdef int release_finished(self) except -1
    cdef void count_in_use(self, int64_t change) noexcept
    cdef int give_back_memory(self) except -1


cdef Gpu gpu_at(int ordinal)
