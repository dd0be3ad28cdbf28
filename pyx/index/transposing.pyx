"""Regroups a compressed matrix's entries by their other axis, with a parallel counting sort.

Entries carry their values along: sorting positions and gathering afterwards would pass over several
times as many bytes. With more lines than the cache can write to at once, entries first go to bands
of neighbouring lines, and each band is then sorted by itself.
"""

from libc.stdint cimport int32_t, uint16_t, uint64_t
from libc.string cimport memcpy, memset

from ..core.call cimport new_table, scratch
from ..core.dtypes cimport INT32, itemsize
from ..cpu.threads cimport run_chunks, team_size
from .tables cimport check_indices, copy_table

cdef enum:
    ENTRY_COST = 64
    # Up to this many lines or entries, the result stays in the cache without bands.
    MOST_LINES_UNBANDED = 2048
    MOST_ENTRIES_UNBANDED = 200_000
    MOST_BANDS = 128

ctypedef fused index_t:
    int32_t
    int64_t

# Each entry's old line and its value, in two arrays.
cdef struct Entries:
    char* lines
    char* values

cdef struct Job:
    Table indptr, new_indptr
    const char* indices
    const char* values
    int64_t count, bound, line_size, value_size
    bint reads_int32
    int parts
    # A band has `1 << shift` lines. One more band takes the indices that are out of range.
    int shift
    int64_t bands
    # For each part, its count for each band, and then where its next entry in that band goes.
    int64_t* cursors
    int64_t* band_starts
    # The entries by band, each with its new line within the band; and the result.
    Entries banded, result
    uint16_t* within_band


cdef inline int64_t band_of(index_t index, const Job* job) noexcept nogil:
    return index >> job.shift if <uint64_t>index < <uint64_t>job.bound else job.bands


cdef inline void copy_item(char* dst, const char* src, int64_t size) noexcept nogil:
    if size == 4:
        memcpy(dst, src, 4)
    elif size == 8:
        memcpy(dst, src, 8)
    elif size:
        memcpy(dst, src, size)


cdef void count_part(const index_t* indices, const Job* shared, int64_t part) noexcept nogil:
    cdef Job job = shared[0]
    cdef int64_t* counts = job.cursors + part * (job.bands + 1)
    cdef int64_t at
    memset(counts, 0, (job.bands + 1) * sizeof(int64_t))
    for at in range(job.count * part // job.parts, job.count * (part + 1) // job.parts):
        counts[band_of(indices[at], &job)] += 1


cdef void place_part(const index_t* indices, const Job* shared, int64_t part) noexcept nogil:
    cdef Job job = shared[0]
    cdef int64_t* cursors = job.cursors + part * (job.bands + 1)
    cdef int64_t line = 0, size = job.value_size, slot, band, at
    cdef index_t index
    for at in range(job.count * part // job.parts, job.count * (part + 1) // job.parts):
        while job.indptr.items[line + 1] <= at:
            line += 1
        index = indices[at]
        band = band_of(index, &job)
        # The indices are the caller's, and another thread may have changed them since the count.
        slot = min(cursors[band], job.count - 1)
        cursors[band] = slot + 1
        if job.line_size == 4:
            (<int32_t*>job.banded.lines)[slot] = <int32_t>line
        else:
            (<int64_t*>job.banded.lines)[slot] = line
        copy_item(job.banded.values + slot * size, job.values + at * size, size)
        if job.shift:
            job.within_band[slot] = index & ((1 << job.shift) - 1)


cdef void count_task(void* address, int64_t part, int _thread) noexcept nogil:
    cdef const Job* job = <const Job*>address
    if job.reads_int32:
        count_part(<const int32_t*>job.indices, job, part)
    else:
        count_part(<const int64_t*>job.indices, job, part)


cdef void place_task(void* address, int64_t part, int _thread) noexcept nogil:
    cdef const Job* job = <const Job*>address
    if job.reads_int32:
        place_part(<const int32_t*>job.indices, job, part)
    else:
        place_part(<const int64_t*>job.indices, job, part)


cdef void sort_band(void* address, int64_t band, int _thread) noexcept nogil:
    cdef Job job = (<const Job*>address)[0]
    cdef int64_t start = job.band_starts[band], stop = job.band_starts[band + 1]
    cdef int64_t last = min(<int64_t>1 << job.shift, job.bound - (band << job.shift)) - 1
    # Each line's cursor starts where the line does and stops where it ends, which is its indptr.
    cdef int64_t* cursors = job.new_indptr.items + (band << job.shift) + 1
    cdef int64_t total = start, size = job.value_size, line_size = job.line_size, line, slot, at
    memset(cursors, 0, (last + 1) * sizeof(int64_t))
    for at in range(start, stop):
        cursors[min(<int64_t>job.within_band[at], last)] += 1
    for line in range(last + 1):
        cursors[line], total = total, total + cursors[line]
    for at in range(start, stop):
        line = min(<int64_t>job.within_band[at], last)
        slot = cursors[line]
        cursors[line] = slot + 1
        copy_item(job.result.lines + slot * line_size, job.banded.lines + at * line_size, line_size)
        copy_item(job.result.values + slot * size, job.banded.values + at * size, size)


cdef int choose_bands(Call call, Job* job) except -1:
    job.shift, job.banded, job.band_starts = 0, job.result, job.new_indptr.items
    if job.bound > MOST_LINES_UNBANDED and job.count > MOST_ENTRIES_UNBANDED:
        while job.bound >> job.shift > MOST_BANDS and job.shift < 16:
            job.shift += 1
    job.bands = (job.bound + (1 << job.shift) - 1) >> job.shift
    if job.shift:
        job.band_starts = new_table(call, job.bands + 1)
        job.banded.lines = <char*>scratch(call, job.count * job.line_size)
        job.banded.values = <char*>scratch(call, job.count * job.value_size)
        job.within_band = <uint16_t*>scratch(call, job.count * sizeof(uint16_t))
    job.parts = team_size(job.count * ENTRY_COST) if job.count >= job.bands else 1
    job.cursors = new_table(call, job.parts * (job.bands + 1))
    return 0


cdef int transpose_entries(
    Call call, Table indptr, const View* indices, const View* values, Table new_indptr,
    const View* new_indices, const View* new_values,
) except -1:
    """`indptr` is checked, and the views are contiguous and aligned. Values may be NULL."""
    cdef Job job
    cdef Table copied
    cdef int64_t total = 0, band, part, found
    job.indptr, job.new_indptr = indptr, new_indptr
    job.count, job.bound = indices.size, new_indptr.count - 1
    job.indices, job.reads_int32 = indices.data, indices.dtype == INT32
    job.result.lines, job.line_size = new_indices.data, itemsize(new_indices.dtype)
    job.values, job.result.values, job.value_size = indices.data, new_indices.data, 0
    if values != NULL:
        job.values, job.result.values = values.data, new_values.data
        job.value_size = itemsize(values.dtype)
    choose_bands(call, &job)
    with nogil:
        run_chunks(count_task, &job, job.parts, job.parts)
        for band in range(job.bands + 1):
            job.band_starts[band] = total
            for part in range(job.parts):
                found = job.cursors[part * (job.bands + 1) + band]
                job.cursors[part * (job.bands + 1) + band] = total
                total += found
    if job.band_starts[job.bands] != job.count:
        copy_table(call, indices, &copied)
        check_indices(call, copied, job.bound)
        raise call.error(ValueError, "its indices changed during the call")
    new_indptr.items[0] = 0
    with nogil:
        run_chunks(place_task, &job, job.parts, job.parts)
        if job.shift:
            run_chunks(sort_band, &job, job.bands, job.parts)
    return 0
