from libc.stdint cimport int64_t

from ..core.call cimport Call
from ..core.moves cimport Move

cdef int run_now(Call call, Move* moves, int64_t count, bint rehearses=*) except -1
cdef int run_moves_since(Call call, int64_t first) except -1
cdef int run_moves(Call call) except -1
cdef int raise_overflow(Call call, const Move* moves, int64_t count) except -1
