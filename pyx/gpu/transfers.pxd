from libc.stdint cimport int64_t

from ..core.call cimport Call
from ..core.moves cimport Move

cdef int run_anywhere(Call call, Move* moves, int64_t count, bint rehearses) except -1
