"""Groups equal indices."""

from ..core.call cimport new_table
from ..gpu.indices cimport group_on_gpu, owners_on_gpu
from .sorting cimport sort_by_key


cdef int group_by_key(
    Call call, Groups* groups, int64_t* keys, int64_t* members, int64_t count
) except -1:
    """Groups by ascending key, keeping the order within each. It takes over both arrays.

    `members` defaults to the positions.
    """
    cdef int64_t* offsets = new_table(call, count + 1)
    cdef int64_t* unique = new_table(call, count + 1)
    cdef int64_t found = 0, previous = -1, key, at
    if members == NULL:
        members = new_table(call, count)
        for at in range(count):
            members[at] = at
    sort_by_key(call, keys, members, count)
    # Without a branch: every entry writes the next group's slot, and a new key keeps it.
    for at in range(count):
        key = keys[at]
        unique[found], offsets[found] = key, at
        found += key != previous
        previous = key
    offsets[found] = count
    groups[0] = Groups(found, unique, offsets, members, 0)
    return 0


cdef int group_side(
    Call call, Groups* groups, Side keys, const Table* sequences, int64_t count, bint waits
) except -1:
    """Groups a private index on its own device; see `group_on_gpu` for `waits`.

    The members are the entries' positions, or given the offsets of sequences, their sequences.
    """
    cdef int64_t* members = NULL
    if keys.gpu_bound:
        if sequences != NULL:
            members = owners_on_gpu(call, sequences.items, sequences.count - 1)
        group_on_gpu(call, groups, keys.index, members, count, keys.gpu_bound, waits)
        return 0
    if sequences != NULL:
        members = owners_of(call, sequences.items, sequences.count - 1)
    return group_by_key(call, groups, <int64_t*>keys.index, members, count)


cdef int64_t* owners_of(Call call, const int64_t* offsets, int64_t count) except NULL:
    """For each item, the index of the sequence that it is in."""
    cdef int64_t* owners = new_table(call, offsets[count])
    cdef int64_t sequence, at
    for sequence in range(count):
        for at in range(offsets[sequence], offsets[sequence + 1]):
            owners[at] = sequence
    return owners
