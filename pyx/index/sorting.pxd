from libc.stdint cimport int64_t

from ..core.call cimport Call

cdef struct Entry:
    int64_t key
    int64_t value

cdef int sort_entries(Call call, Entry* entries, int64_t count) except -1
