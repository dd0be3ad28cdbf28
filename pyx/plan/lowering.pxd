from libc.stdint cimport int64_t

from ..core.call cimport Call
from ..core.moves cimport Move, Transform
from ..core.views cimport View

# What a move does besides converting. `scale` and `shift` are NULL where there is none.
cdef struct Effect:
    int action
    const View* scale
    const View* shift

cdef int describe_move(
    Call call, Move* move, const View* dst, const View* src, const Effect* effect
) except -1
cdef Move* add_move(Call call, const View* dst, const View* src, const Effect* effect) except NULL
cdef int lay_out(Call call, View* view) except -1
cdef int lay_out_scratch(Call call, View* view, int dtype, int device) except -1
cdef int make_contiguous(Call call, View* view, int dtype, int device) except -1
cdef int stage(Call call, View* view, int dtype, int device) except -1
cdef const View* beside(Call call, const View* operand, const View* dst) except? NULL
