"""Checked copies of ragged and sparse values' indices, and the pattern of a dense value."""

from libc.stdint cimport uint8_t, uint64_t
from libc.string cimport memcpy

from ..core.call cimport new_table
from ..core.dtypes cimport BOOL, itemsize
from ..core.integers cimport trailing_zeros
from ..core.views cimport HOST, trailing
from ..cpu.threads cimport run_chunks, team_size
from ..plan.lowering cimport make_contiguous
from .tables cimport check_indices, check_offsets, checked_side, read_table, read_vector


cdef enum:
    # What placing an entry costs, in bytes moved.
    ENTRY_COST = 32

cdef struct Placing:
    Table indptr
    int64_t* indices
    int64_t bound, pitch, step, parts
    bint has_strays, has_falls


cdef int require_count(Call call, Table table, int64_t count) except -1:
    if table.count != count:
        raise call.error(ValueError, "its arrays have been resized since it was made")
    return 0


cdef int read_offsets(Call call, const Leaf* ragged, Table* offsets) except -1:
    """A checked copy of the last level."""
    read_table(call, (<object>ragged.value)._structure[ragged.lod_level - 1], offsets)
    return check_offsets(call, offsets[0], ragged.view.shape[0])


cdef Side rows_side(Call call, const Leaf* selected_rows, int device) except *:
    """The private rows, for use on a device; see `checked_side`."""
    cdef View rows
    read_vector(call, (<object>selected_rows.value)._structure[0], &rows)
    require_count(call, Table(NULL, rows.size), selected_rows.view.shape[0])
    return checked_side(call, &rows, selected_rows.shape[0], device, True)


cdef int read_rows(Call call, const Leaf* selected_rows, Table* rows) except -1:
    rows[0] = Table(
        <int64_t*>rows_side(call, selected_rows, HOST).index, selected_rows.view.shape[0]
    )
    return 0


cdef int read_indptr(Call call, const Leaf* matrix, Table* indptr) except -1:
    value = <object>matrix.value
    read_table(call, value._structure[0], indptr)
    require_count(call, indptr[0], matrix.shape[value.format == "csc"] + 1)
    return check_offsets(call, indptr[0], matrix.view.size)


cdef void place_entries(void* address, int64_t part, int _thread) noexcept nogil:
    """Checks the indices of some lines, and replaces them with their places."""
    cdef Placing job = (<Placing*>address)[0]
    cdef int64_t lines = job.indptr.count - 1, strays = 0, falls = 0, line, previous, index, at
    for line in range(lines * part // job.parts, lines * (part + 1) // job.parts):
        previous = -1
        for at in range(job.indptr.items[line], job.indptr.items[line + 1]):
            index = job.indices[at]
            strays |= index | (job.bound - 1 - index)
            falls |= index - previous - 1
            job.indices[at], previous = line * job.pitch + index * job.step, index
    if strays < 0:
        (<Placing*>address).has_strays = True
    if falls < 0:
        (<Placing*>address).has_falls = True


cdef bint entry_places(Call call, const Leaf* matrix, const View* dense, Side* side) except -1:
    """Where each entry of a sparse matrix lies in a dense one of its shape.

    True if each line's indices ascend, so that no place repeats.
    """
    cdef int minor = (<object>matrix.value).format == "csr"
    cdef int64_t unit = itemsize(dense.dtype)
    cdef Table indptr, indices
    read_indptr(call, matrix, &indptr)
    read_table(call, (<object>matrix.value)._structure[1], &indices)
    require_count(call, indices, matrix.view.size)
    if (dense.byte_strides[0] | dense.byte_strides[1]) % unit:
        unit = 1
    cdef int64_t parts = team_size(indices.count * ENTRY_COST), bound = matrix.shape[minor]
    cdef Placing job = Placing(
        indptr, indices.items, bound, dense.byte_strides[1 - minor] // unit,
        dense.byte_strides[minor] // unit, parts, False, False,
    )
    run_chunks(place_entries, &job, parts, parts)
    if job.has_strays:
        read_table(call, (<object>matrix.value)._structure[1], &indices)
        check_indices(call, indices, bound)
        raise call.error(ValueError, "its indices changed during the call")
    side[0] = Side(indices.items, unit, 0, 0)
    return not job.has_falls


cdef int find_nonzeros(Call call, const View* dense, Table* positions) except -1:
    """The row-major positions of the elements that are not zero."""
    cdef View mask = dense[0]
    cdef int64_t count = 0, at
    cdef uint64_t word
    make_contiguous(call, &mask, BOOL, HOST)
    cdef uint8_t* flags = <uint8_t*>mask.data
    for at in range(mask.size):
        flags[at] = flags[at] != 0
        count += flags[at]
    positions[0] = Table(new_table(call, count), 0)
    for at in range((mask.size + 7) // 8):
        word = 0
        if 8 * at + 8 <= mask.size:
            memcpy(&word, flags + 8 * at, 8)
        else:
            memcpy(&word, flags + 8 * at, mask.size % 8)
        while word:
            positions.items[positions.count] = 8 * at + trailing_zeros(word) // 8
            positions.count += 1
            word &= word - 1
    return 0


cdef int find_nonzero_rows(Call call, const View* dense, Table* rows) except -1:
    cdef View mask = dense[0]
    cdef int64_t width = trailing(dense, 1).size, row, at
    cdef uint8_t seen
    make_contiguous(call, &mask, BOOL, HOST)
    rows[0] = Table(new_table(call, dense.shape[0]), 0)
    for row in range(dense.shape[0]):
        seen = 0
        for at in range(row * width, (row + 1) * width):
            seen |= mask.data[at]
        rows.items[rows.count] = row
        rows.count += seen != 0
    return 0
