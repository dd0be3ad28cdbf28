from libc.stdint cimport int64_t

from ..core.call cimport Call
from ..core.moves cimport Move


cdef class Cutter:
    cdef Call call
    cdef bint uploads
    # The pieces of the block being filled. Their staged operands are offsets into it.
    cdef Move* gathers
    cdef Move* finishes
    cdef Move** origins
    cdef int64_t count, capacity, nbytes
    # The move being cut.
    cdef Move* origin

    cdef int flush(self) except -1
    cdef int cut(self, const Move* move) except -1
    cdef int cut_single_rows(self, const Move* move, int64_t row_nbytes) except -1
    cdef int cut_segments(self, const Move* move, int64_t row_nbytes) except -1
    cdef int64_t room_for(self, int64_t row_nbytes) except -1
    cdef int add_piece(self, const Move* piece, int64_t nbytes) except -1
