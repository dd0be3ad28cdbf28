"""A stable radix sort of entries with non-negative keys."""

from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy, memset

from ..core.call cimport scratch

cdef extern from * nogil:
    int trailing_zeros "__builtin_ctzll"(unsigned long long)

cdef enum:
    SHORTEST_RADIX_SORT = 48
    DIGIT_BITS = 8


cdef void insertion_sort(Entry* entries, int64_t count) noexcept nogil:
    cdef int64_t index, at
    cdef Entry entry
    for index in range(1, count):
        entry = entries[index]
        at = index
        while at and entries[at - 1].key > entry.key:
            entries[at] = entries[at - 1]
            at -= 1
        entries[at] = entry


cdef void sort_by_digit(Entry* to, const Entry* entries, int64_t count, int shift) noexcept nogil:
    cdef int64_t starts[1 << DIGIT_BITS]
    cdef int64_t index, total = 0, digit
    memset(starts, 0, sizeof(starts))
    for index in range(count):
        starts[entries[index].key >> shift & ((1 << DIGIT_BITS) - 1)] += 1
    for digit in range(1 << DIGIT_BITS):
        starts[digit], total = total, total + starts[digit]
    for index in range(count):
        digit = entries[index].key >> shift & ((1 << DIGIT_BITS) - 1)
        to[starts[digit]] = entries[index]
        starts[digit] += 1


cdef int sort_entries(Call call, Entry* entries, int64_t count) except -1:
    if count < SHORTEST_RADIX_SORT:
        insertion_sort(entries, count)
        return 0
    cdef Entry* current = entries
    cdef Entry* spare = <Entry*>scratch(call, count * sizeof(Entry))
    cdef uint64_t varying = 0
    cdef int64_t index
    cdef int shift
    for index in range(count):
        varying |= entries[index].key ^ entries[0].key
    while varying:
        shift = trailing_zeros(varying)
        sort_by_digit(spare, current, count, shift)
        current, spare = spare, current
        varying &= ~(((<uint64_t>1 << DIGIT_BITS) - 1) << shift)
    if current != entries:
        memcpy(entries, current, count * sizeof(Entry))
    return 0
