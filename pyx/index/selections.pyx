"""Reads an operator's `index`, and finds the rows that it selects."""

from cpython.object cimport PyObject
from libc.stdint cimport int32_t, uint64_t
from libc.string cimport memcpy

import numpy as np

from ..core.call cimport locate, new_table, scratch
from ..core.dtypes cimport INT32, INT64
from ..core.moves cimport DST, SRC, Move, Segments
from ..core.views cimport (
    ENCODING,
    HOST,
    MAX_RANK,
    as_tuple,
    device_of,
    is_plain,
    same_shape,
    trailing,
)
from ..cpu.threads cimport run_chunks, team_size
from ..plan.lowering cimport add_move
from ..plan.running cimport run_moves_since
from ..plan.segments cimport broadcast, new_segments
from ..read.leaves cimport read_leaf
from ..read.numbers cimport as_value
from ..read.roles cimport DENSE, FOREIGN, RAGGED, type_info
from .tables cimport check_indices, checked_side, copy_table, publish, read_integers, read_vector

cdef enum:
    # Items are copied so many at a time, and at this cost in bytes moved.
    CACHED_ITEMS = 1024
    ITEM_COST = 24

# A value's own offsets. Only the ones that are needed are read, each once, and then checked.
cdef struct Offsets:
    const char* data
    int64_t byte_stride, count
    bint is_int32
    # Its view, if it is on the GPU; else NULL.
    View* on_gpu

cdef struct Copying:
    const int64_t* source
    Table table
    int64_t parts
    # For each part.
    uint64_t* largest


cdef void copy_part(void* address, int64_t part, int _thread) noexcept nogil:
    cdef Copying job = (<Copying*>address)[0]
    cdef int64_t at = job.table.count * part // job.parts
    cdef int64_t stop = job.table.count * (part + 1) // job.parts, end
    cdef uint64_t[4] largest = [0, 0, 0, 0]
    cdef int lane
    while at < stop:
        end = min(at + CACHED_ITEMS, stop)
        if job.source != job.table.items:
            memcpy(job.table.items + at, job.source + at, (end - at) * sizeof(int64_t))
        # Four running maxima, so that each step need not wait for the one before.
        while at + 4 <= end:
            for lane in range(4):
                largest[lane] = max(largest[lane], <uint64_t>job.table.items[at + lane])
            at += 4
        while at < end:
            largest[0] = max(largest[0], <uint64_t>job.table.items[at])
            at += 1
    job.largest[part] = max(largest[0], largest[1], largest[2], largest[3])


cdef int64_t copy_and_bound(Call call, const View* view, Table* table) except? -2:
    """Copies an index, and returns one more than its largest entry; negative if any is."""
    cdef int64_t parts = team_size(view.size * ITEM_COST), part
    cdef Copying job = Copying(<int64_t*>view.data, Table(NULL, 0), parts, NULL)
    job.largest = <uint64_t*>new_table(call, parts)
    if view.dtype == INT64 and is_plain(view) and not device_of(view):
        table[0] = Table(new_table(call, view.size), view.size)
    else:
        copy_table(call, view, table)
        job.source = table.items
    job.table = table[0]
    run_chunks(copy_part, &job, parts, parts)
    cdef uint64_t largest = 0
    for part in range(parts):
        largest = max(largest, job.largest[part])
    return -1 if largest >> 62 else largest + (table.count > 0)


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
    index.gpu_view = NULL
    if index.axes == 1 and device_of(views):
        index.gpu_view = <View*>scratch(call, sizeof(View))
        index.gpu_side = <Side*>scratch(call, sizeof(Side))
        index.gpu_view[0], index.gpu_side[0] = views[0], Side(NULL, 0, 0, 0)
        index.tables[0] = Table(NULL, views[0].size)
        return 0
    return copy_tables(call, index, views)


cdef int copy_tables(Call call, const Index* index, const View* views) except -1:
    cdef int axis
    for axis in range(index.axes):
        index.bounds[axis] = copy_and_bound(call, &views[axis], &index.tables[axis])
    return 0


cdef int check_bounds(Call call, const Index* index, const int64_t* extents) except -1:
    """Leaves the tables on the host."""
    cdef int axis
    if index.tables[0].items == NULL:
        copy_tables(call, index, index.gpu_view)
    for axis in range(index.axes):
        if not 0 <= index.bounds[axis] <= extents[axis]:
            check_indices(call, index.tables[axis], extents[axis])
    return 0


cdef int indexed_side(Call call, Side* side, const Index* index, const View* view) except -1:
    """Checks an index against a view, and says where the rows that it picks lie."""
    cdef int64_t count = index.tables[0].count, at
    cdef int axis
    if index.gpu_view != NULL and device_of(view):
        # The leaves of a tree mostly have one height, and each check is a wait.
        if index.gpu_side.gpu_bound != view.shape[0] or index.gpu_side.index == NULL:
            index.gpu_side[0] = checked_side(
                call, index.gpu_view, view.shape[0], device_of(view), call.writes_in_place
            )
        side[0] = index.gpu_side[0]
        side.byte_stride = view.byte_strides[0]
        return 0
    check_bounds(call, index, view.shape)
    if index.axes == 1:
        side[0] = Side(index.tables[0].items, view.byte_strides[0], 0, 0)
        return 0
    cdef int64_t* offsets = new_table(call, count)
    for at in range(count):
        offsets[at] = 0
        for axis in range(index.axes):
            offsets[at] += index.tables[axis].items[at] * view.byte_strides[axis]
    side[0] = Side(offsets, 1, 0, 0)
    return 0


cdef int open_offsets(Call call, object array, Offsets* offsets) except -1:
    cdef View view
    cdef Table table
    read_vector(call, array, &view)
    offsets[0] = Offsets(view.data, view.byte_strides[0], view.size, view.dtype == INT32, NULL)
    if device_of(&view):
        offsets.on_gpu = <View*>scratch(call, sizeof(View))
        offsets.on_gpu[0] = view
    elif view.dtype not in (INT32, INT64) or view.flags & ENCODING or (
        (<size_t>view.data | view.byte_strides[0]) % (4 if offsets.is_int32 else 8)
    ):
        copy_table(call, &view, &table)
        offsets[0] = Offsets(<char*>table.items, sizeof(int64_t), table.count, False, NULL)
    return 0


cdef inline int64_t offset_at(const Offsets* offsets, int64_t at) noexcept:
    cdef const char* address = offsets.data + at * offsets.byte_stride
    return (<const int32_t*>address)[0] if offsets.is_int32 else (<const int64_t*>address)[0]


cdef const int64_t* download_ranges(
    Call call, const Selection* selection, Offsets* source, int64_t count
) except NULL:
    """Points offsets at a copy of the selected ranges, and returns where in it each one starts."""
    cdef int64_t* places = new_table(call, count + 1)
    cdef int64_t first = call.move_count, at
    for at in range(count + 1):
        places[at] = selection.offsets[at] + at
    cdef View offset = trailing(source.on_gpu, 1)
    cdef View copy = View(<char*>new_table(call, places[count]), NULL, NULL, 1, 0, INT64, 0, HOST)
    cdef Segments* ranges = new_segments(call, count, places)
    ranges.sides[DST] = Side(places, sizeof(int64_t), sizeof(int64_t), 0)
    ranges.sides[SRC] = Side(selection.starts, source.byte_stride, source.byte_stride, 0)
    cdef Move* move = add_move(call, &copy, &offset, NULL)
    move.segments, move.transform.checks_range = ranges, False
    run_moves_since(call, first)
    source.data, source.byte_stride, source.is_int32 = copy.data, sizeof(int64_t), False
    return places


cdef int select_level(
    Call call, Selection* selection, Table* level, Offsets* source, int64_t count, int64_t below
) except -1:
    """Copies the offsets in each selected range, and moves the ranges down to the next level."""
    cdef int64_t* starts = selection.starts
    cdef int64_t* ranges = selection.offsets
    cdef int64_t total = 0, written = 0, length, previous, current, moved, at, item
    level[0] = Table(new_table(call, ranges[count] + 1), ranges[count] + 1)
    level.items[0] = 0
    for item in range(count):
        if starts[item] + ranges[item + 1] - ranges[item] >= source.count:
            raise call.error(ValueError, "its offsets have been changed since it was made")
    cdef const int64_t* places = starts
    if source.on_gpu != NULL:
        places = download_ranges(call, selection, source, count)
    for item in range(count):
        length = ranges[item + 1] - written
        at, moved = starts[item], places[item] - starts[item]
        previous = starts[item] = offset_at(source, at + moved)
        for at in range(at + 1, at + length + 1):
            current = offset_at(source, at + moved)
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


cdef tuple publish_levels(Call call, const Table* levels, int depth, int home):
    return tuple([publish(call, levels[at], INT64, home) for at in range(depth)])
