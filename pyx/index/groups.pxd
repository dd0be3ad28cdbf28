from libc.stdint cimport int64_t

from ..core.call cimport Call

# Entries grouped by key: group i has `keys[i]`, and `members[offsets[i]:offsets[i + 1]]`.
cdef struct Groups:
    int64_t count
    int64_t* keys
    int64_t* offsets
    int64_t* members

cdef int group_by_key(
    Call call, Groups* groups, int64_t* keys, int64_t* members, int64_t count
) except -1
cdef int64_t* owners_of(Call call, const int64_t* offsets, int64_t count) except NULL
