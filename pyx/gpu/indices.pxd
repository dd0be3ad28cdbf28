from libc.stdint cimport int64_t

from ..core.call cimport Call
from ..index.groups cimport Groups

cdef bint are_within(Call call, const int64_t* keys, int64_t count, int64_t bound) except -1
cdef int64_t* keep_last(Call call, const int64_t* keys, int64_t count, int64_t marker) except NULL
cdef int64_t* owners_on_gpu(Call call, const int64_t* offsets, int64_t count) except NULL
cdef int group_on_gpu(
    Call call, Groups* groups, const int64_t* keys, const int64_t* members, int64_t count,
    int64_t bound, bint waits,
) except -1
