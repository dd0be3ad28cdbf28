"""Reads an operator's `index`, and finds the rows that it selects."""

from cpython.object cimport PyObject
from libc.stdint cimport int32_t, uint64_t

import numpy as np

from ..core.call cimport locate, new_table, scratch
from ..core.dtypes cimport INT32, INT64
from ..core.views cimport ENCODING, MAX_RANK, as_tuple, same_shape
from ..plan.segments cimport broadcast
from ..read.leaves cimport read_leaf
from ..read.numbers cimport as_value
from ..read.roles cimport DENSE, FOREIGN, RAGGED, type_info
from .tables cimport check_indices, copy_table, publish, read_integers, read_vector

# A value's own offsets. Only the ones that are needed are read, each once, and then checked.
cdef struct Offsets:
    const char* data
    int64_t byte_stride, count
    bint is_int32


cdef int64_t smallest_bound(Table table) noexcept:
    """One more than the largest index; negative if any is."""
    cdef uint64_t[4] largest = [0, 0, 0, 0]
    cdef int64_t at
    cdef int lane
    # Four running maxima, so that each step need not wait for the one before.
    for at in range(table.count // 4):
        for lane in range(4):
            largest[lane] = max(largest[lane], <uint64_t>table.items[4 * at + lane])
    for at in range(table.count & -4, table.count):
        largest[0] = max(largest[0], <uint64_t>table.items[at])
    largest[0] = max(largest[0], largest[1], largest[2], largest[3])
    return -1 if largest[0] >> 62 else largest[0] + (table.count > 0)


cdef int broadcast_together(Call call, View* views, int count) except -1:
    cdef View common = views[0]
    cdef int at
    try:
        shape = np.broadcast_shapes(
            *[as_tuple(views[at].shape, views[at].ndim) for at in range(count)]
        )
    except ValueError as error:
        raise call.relocated(error) from None
    common.ndim, common.size = len(shape), np.prod(shape, dtype=int)
    common.shape = new_table(call, common.ndim)
    for at in range(common.ndim):
        common.shape[at] = shape[at]
    for at in range(count):
        broadcast(call, &views[at], &common, &views[at])
    return 0


cdef int read_index(Call call, object value, Index* index) except -1:
    cdef View views[MAX_RANK]
    cdef int role = type_info(value).role, axis
    cdef bint is_even = True
    locate(call, "index")
    index.leaf.value, index.leaf.place = <PyObject*>value, NULL
    index.leaf.role, index.leaf.lod_level = DENSE, 0
    index.axes = len(value) if type(value) is tuple else 1
    if not 1 <= index.axes <= MAX_RANK:
        raise call.error(ValueError, f"expected 1 to {MAX_RANK} arrays, got {index.axes}")
    if type(value) is list and value and type(value[0]) is list:
        value = as_value(call, value)
        role = type_info(value).role
    if role == RAGGED or role == FOREIGN:
        read_leaf(call, value, &index.leaf)
        if index.leaf.role != RAGGED:
            raise call.error(TypeError, "expected dense or ragged integers, got a sparse value")
        read_integers(call, <object>index.leaf.elements, views)
    elif type(value) is tuple:
        for axis in range(index.axes):
            locate(call, "index", NULL, axis)
            read_integers(call, value[axis], &views[axis])
            is_even &= same_shape(&views[axis], views)
        if not is_even:
            locate(call, "index")
            broadcast_together(call, views, index.axes)
    else:
        read_integers(call, value, views)
    index.leaf.view = views[0]
    index.leaf.view.dtype = INT64
    index.leaf.shape, index.leaf.ndim = views[0].shape, views[0].ndim
    index.tables = <Table*>scratch(call, index.axes * sizeof(Table))
    index.bounds = new_table(call, index.axes)
    for axis in range(index.axes):
        copy_table(call, &views[axis], &index.tables[axis])
        index.bounds[axis] = smallest_bound(index.tables[axis])
    return 0


cdef int check_bounds(Call call, const Index* index, const int64_t* extents) except -1:
    cdef int axis
    for axis in range(index.axes):
        if not 0 <= index.bounds[axis] <= extents[axis]:
            check_indices(call, index.tables[axis], extents[axis])
    return 0


cdef int indexed_side(Call call, Side* side, const Index* index, const View* view) except -1:
    """Checks an index against a view, and says where the rows that it picks lie."""
    cdef int64_t count = index.tables[0].count, at
    cdef int axis
    check_bounds(call, index, view.shape)
    if index.axes == 1:
        side[0] = Side(index.tables[0].items, view.byte_strides[0], 0)
        return 0
    cdef int64_t* offsets = new_table(call, count)
    for at in range(count):
        offsets[at] = 0
        for axis in range(index.axes):
            offsets[at] += index.tables[axis].items[at] * view.byte_strides[axis]
    side[0] = Side(offsets, 1, 0)
    return 0


cdef int open_offsets(Call call, object array, Offsets* offsets) except -1:
    cdef View view
    cdef Table table
    read_vector(call, array, &view)
    offsets[0] = Offsets(view.data, view.byte_strides[0], view.size, view.dtype == INT32)
    if view.dtype not in (INT32, INT64) or view.flags & ENCODING or (
        (<size_t>view.data | view.byte_strides[0]) % (4 if offsets.is_int32 else 8)
    ):
        copy_table(call, &view, &table)
        offsets[0] = Offsets(<char*>table.items, sizeof(int64_t), table.count, False)
    return 0


cdef inline int64_t offset_at(const Offsets* offsets, int64_t at) noexcept:
    cdef const char* address = offsets.data + at * offsets.byte_stride
    return (<const int32_t*>address)[0] if offsets.is_int32 else (<const int64_t*>address)[0]


cdef int select_level(
    Call call, Selection* selection, Table* level, const Offsets* source, int64_t count,
    int64_t below,
) except -1:
    """Copies the offsets in each selected range, and moves the ranges down to the next level."""
    cdef int64_t* starts = selection.starts
    cdef int64_t* ranges = selection.offsets
    cdef int64_t total = 0, written = 0, length, previous, current, at, item
    level[0] = Table(new_table(call, ranges[count] + 1), ranges[count] + 1)
    level.items[0] = 0
    for item in range(count):
        length = ranges[item + 1] - written
        at = starts[item]
        if at + length >= source.count:
            raise call.error(ValueError, "its offsets have been changed since it was made")
        previous = starts[item] = offset_at(source, at)
        for at in range(at + 1, at + length + 1):
            current = offset_at(source, at)
            if not 0 <= previous <= current <= below:
                raise call.error(
                    ValueError,
                    f"offsets {previous} and {current} at position {at - 1} are no range "
                    f"within {below}",
                )
            total += current - previous
            if total >> 62:
                raise call.error(MemoryError, "no memory could hold the result")
            written += 1
            level.items[written] = total
            previous = current
        if length == 0:
            starts[item] = 0
        ranges[item + 1] = total
    return 0


cdef int select(
    Call call, Selection* selection, tuple levels, int64_t rows, Table chosen
) except -1:
    """Selects the sequences at checked positions. The time follows what is selected."""
    cdef Offsets source, following
    cdef int64_t at
    cdef int depth
    selection.depth = len(levels)
    selection.levels = <Table*>scratch(call, selection.depth * sizeof(Table))
    selection.starts = new_table(call, chosen.count)
    selection.offsets = new_table(call, chosen.count + 1)
    for at in range(chosen.count):
        selection.starts[at], selection.offsets[at] = chosen.items[at], at
    selection.offsets[chosen.count] = chosen.count
    open_offsets(call, levels[0], &following)
    for depth in range(selection.depth):
        source = following
        following.count = rows + 1
        if depth + 1 < selection.depth:
            open_offsets(call, levels[depth + 1], &following)
        select_level(
            call, selection, &selection.levels[depth], &source, chosen.count, following.count - 1
        )
    return 0


cdef tuple publish_levels(Call call, const Table* levels, int depth, int framework):
    return tuple([publish(call, levels[at], INT64, framework) for at in range(depth)])
