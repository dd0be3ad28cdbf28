from libc.stdint cimport int64_t

from .driver cimport Event, Stream

cdef enum:
    SMALL_BLOCK = 64 << 10
    # Short enough that filling one overlaps with sending the last, for most of a transfer.
    LARGE_BLOCK = 4 << 20


cdef class Block:
    cdef char* data
    cdef Event event
    cdef Shelf shelf

    cdef int release(self, Stream stream) except -1


cdef class Shelf:
    cdef int64_t block_nbytes
    cdef int count, limit
    # In the order of their release.
    cdef object released

    cdef Block take(self)
