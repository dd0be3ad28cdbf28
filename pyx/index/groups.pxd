from libc.stdint cimport int64_t

from ..core.call cimport Call
from ..core.moves cimport Side
from .tables cimport Table

# Entries grouped by key: group i has `keys[i]`, and `members[offsets[i]:offsets[i + 1]]`.
cdef struct Groups:
    int64_t count
    int64_t* keys
    int64_t* offsets
    int64_t* members
    # 0 if the tables are on the host. Else how many members there are.
    int64_t gpu_member_count

cdef int group_by_key(
    Call call, Groups* groups, int64_t* keys, int64_t* members, int64_t count
) except -1
cdef int group_side(
    Call call, Groups* groups, Side keys, const Table* sequences, int64_t count, bint waits
) except -1
cdef int64_t* owners_of(Call call, const int64_t* offsets, int64_t count) except NULL
