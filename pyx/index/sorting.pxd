from libc.stdint cimport int64_t

from ..core.call cimport Call

cdef int sort_by_key(Call call, int64_t* keys, int64_t* payloads, int64_t count) except -1
