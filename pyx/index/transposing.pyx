"""Regroups a compressed matrix's entries by their other axis, with a parallel counting sort.

Entries go straight to their places: sorting positions and gathering afterwards would pass over
several times as many bytes.
"""

from libc.stdint cimport int32_t, uint64_t
from libc.string cimport memcpy, memset

from ..core.call cimport new_table
from ..core.dtypes cimport INT32, itemsize
from ..cpu.threads cimport run_chunks, team_size
from ..cpu.vectors cimport prefetch
from .tables cimport check_indices, copy_table

cdef enum:
    ENTRY_COST = 64
    ENTRIES_AHEAD = 16

ctypedef fused index_t:
    int32_t
    int64_t

cdef struct Job:
    Table indptr
    const char* indices
    const char* values
    char* new_indices
    char* new_values
    int64_t count, bound, value_size
    bint reads_int32, writes_int32
    int parts
    # For each part, its count for each index, and then where its next entry with that index goes.
    # A last column takes the indices that are out of range.
    int64_t* cursors


cdef inline int64_t clamped(index_t index, int64_t bound) noexcept nogil:
    return min(<uint64_t>index, <uint64_t>bound)


cdef void count_part(const index_t* indices, const Job* job, int64_t part) noexcept nogil:
    cdef int64_t bound = job.bound, at
    cdef int64_t* counts = job.cursors + part * (bound + 1)
    memset(counts, 0, (bound + 1) * sizeof(int64_t))
    for at in range(job.count * part // job.parts, job.count * (part + 1) // job.parts):
        counts[clamped(indices[at], bound)] += 1


cdef inline void place_part(
    const index_t* indices, const Job* shared, int64_t part, int64_t value_size
) noexcept nogil:
    cdef Job job = shared[0]
    cdef int64_t* cursors = job.cursors + part * (job.bound + 1)
    cdef int64_t start = job.count * part // job.parts, stop = job.count * (part + 1) // job.parts
    cdef int64_t line = 0, slot, index, at
    for at in range(start, stop):
        while job.indptr.items[line + 1] <= at:
            line += 1
        slot = cursors[clamped(indices[min(at + ENTRIES_AHEAD, stop - 1)], job.bound)]
        prefetch(job.new_indices + (slot << (2 if job.writes_int32 else 3)))
        prefetch(job.new_values + slot * value_size)
        index = clamped(indices[at], job.bound)
        # The indices are the caller's, and another thread may have changed them since the count.
        slot = min(cursors[index], job.count - 1)
        cursors[index] = slot + 1
        if job.writes_int32:
            (<int32_t*>job.new_indices)[slot] = <int32_t>line
        else:
            (<int64_t*>job.new_indices)[slot] = line
        memcpy(job.new_values + slot * value_size, job.values + at * value_size, value_size)


cdef void place_sized(const index_t* indices, const Job* job, int64_t part) noexcept nogil:
    if job.value_size == 0:
        place_part(indices, job, part, 0)
    elif job.value_size == 2:
        place_part(indices, job, part, 2)
    elif job.value_size == 4:
        place_part(indices, job, part, 4)
    elif job.value_size == 8:
        place_part(indices, job, part, 8)
    else:
        place_part(indices, job, part, job.value_size)


cdef void count_task(void* address, int64_t part, int _thread) noexcept nogil:
    cdef const Job* job = <const Job*>address
    if job.reads_int32:
        count_part(<const int32_t*>job.indices, job, part)
    else:
        count_part(<const int64_t*>job.indices, job, part)


cdef void place_task(void* address, int64_t part, int _thread) noexcept nogil:
    cdef const Job* job = <const Job*>address
    if job.reads_int32:
        place_sized(<const int32_t*>job.indices, job, part)
    else:
        place_sized(<const int64_t*>job.indices, job, part)


cdef int transpose_entries(
    Call call, Table indptr, const View* indices, const View* values, Table new_indptr,
    const View* new_indices, const View* new_values,
) except -1:
    """`indptr` is checked, and the views are contiguous and aligned. Values may be NULL."""
    cdef Job job
    cdef Table copied
    cdef int64_t total = 0, index, part, found
    job.indptr, job.count, job.bound = indptr, indices.size, new_indptr.count - 1
    job.indices, job.new_indices = indices.data, new_indices.data
    job.reads_int32, job.writes_int32 = indices.dtype == INT32, new_indices.dtype == INT32
    job.values, job.new_values, job.value_size = job.indices, job.new_indices, 0
    if values != NULL:
        job.values, job.new_values = values.data, new_values.data
        job.value_size = itemsize(values.dtype)
    job.parts = team_size(job.count * ENTRY_COST) if job.count >= job.bound else 1
    job.cursors = new_table(call, job.parts * (job.bound + 1))
    with nogil:
        run_chunks(count_task, &job, job.parts, job.parts)
        for index in range(job.bound + 1):
            new_indptr.items[index] = total
            for part in range(job.parts):
                found = job.cursors[part * (job.bound + 1) + index]
                job.cursors[part * (job.bound + 1) + index] = total
                total += found
    if new_indptr.items[job.bound] != job.count:
        copy_table(call, indices, &copied)
        check_indices(call, copied, job.bound)
        raise call.error(ValueError, "its indices changed during the call")
    with nogil:
        run_chunks(place_task, &job, job.parts, job.parts)
    return 0
