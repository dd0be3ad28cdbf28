"""`to_steps` and `from_steps`: a ragged batch by time step, and back."""

from libc.stdint cimport int64_t

from tensormove.values.collections import LoDTensorArray
from tensormove.values.ragged import LoDTensor

from ..core.call cimport Call, begin_on, hold, locate, new_table
from ..core.dtypes cimport INT64
from ..core.moves cimport DST, SRC, Segments, Side
from ..core.views cimport NUMPY, View, trailing
from ..index.selections cimport Selection, publish_levels, select
from ..index.sorting cimport sort_by_key
from ..index.tables cimport Table, check_offsets, publish, read_table, scan_lengths
from ..plan.options cimport (
    Options,
    dtype_of_nothing,
    read_options,
    read_result_options,
    result_home,
)
from ..plan.outputs cimport new_structured, with_rows
from ..plan.results cimport allocate, deliver
from ..plan.running cimport run_moves
from ..plan.segments cimport add_segments, new_segments
from ..read.leaves cimport Leaf, read_argument
from .columns cimport (
    Column,
    column_over,
    items_of,
    joined_dtype,
    joined_home,
    leaf_at,
    read_column,
)
from .copies cimport copied_dtype
from .gathering cimport gather_rows, gather_segments
from .joining cimport join_levels

from .copies import assign

# The sequences of a batch, longest first.
cdef struct Schedule:
    int64_t* starts
    int64_t* lengths
    int64_t count, steps


cdef int schedule(Call call, Schedule* order, Table offsets) except -1:
    cdef int64_t count = offsets.count - 1, longest = 0, at
    cdef int64_t* shortfalls = new_table(call, count)
    cdef int64_t* starts = new_table(call, count)
    for at in range(count):
        longest = max(longest, offsets.items[at + 1] - offsets.items[at])
    for at in range(count):
        starts[at] = offsets.items[at]
        shortfalls[at] = longest - (offsets.items[at + 1] - starts[at])
    sort_by_key(call, shortfalls, starts, count)
    for at in range(count):
        shortfalls[at] = longest - shortfalls[at]
    order[0] = Schedule(starts, shortfalls, count, longest)
    return 0


cdef inline int64_t still_running(const Schedule* order, int64_t step, int64_t before) noexcept:
    """How many sequences have a step, given how many had the one before."""
    while before and order.lengths[before - 1] <= step:
        before -= 1
    return before


cdef Table items_at(Call call, const Schedule* order, int64_t step, int64_t count) except *:
    cdef Table items = Table(new_table(call, count), count)
    cdef int64_t at
    for at in range(count):
        items.items[at] = order.starts[at] + step
    return items


def to_steps(x, *, dtype=None, device=None, framework=None, casting="same_kind", stream=None):
    """A `LoDTensorArray` whose item t holds step t of each sequence that has one, longest first."""
    cdef Call call = begin_on("to_steps", stream)
    cdef Options options
    cdef Leaf leaf
    cdef Table offsets, chosen
    cdef Schedule order
    cdef Selection selection
    read_options(call, &options, casting)
    read_result_options(call, &options, dtype, device, framework)
    read_argument(call, "x", x, &leaf)
    cdef int result_dtype = copied_dtype(call, "x", &leaf, &options, False)
    cdef int target = result_home(&options, leaf.view.home)
    cdef tuple inner = (<object>leaf.value)._structure[1:]
    read_table(call, (<object>leaf.value)._structure[0], &offsets)
    check_offsets(call, offsets, len(inner[0]) - 1 if inner else leaf.shape[0])
    schedule(call, &order, offsets)

    cdef View row = trailing(&leaf.view, 1)
    cdef Side starts = Side(order.starts, leaf.view.byte_strides[0], 0, 0)
    cdef int64_t count = order.count, step
    # Sized at once, so that an absurd number of steps fails before any is made.
    cdef list steps = [None] * order.steps
    for step in range(order.steps):
        count = still_running(&order, step, count)
        if inner:
            chosen = items_at(call, &order, step, count)
            select(call, &selection, inner, leaf.shape[0], chosen)
            data = gather_segments(
                call, &leaf.view, chosen, &selection, result_dtype, target, NULL, NULL
            )
            levels = publish_levels(call, selection.levels, selection.depth, target)
            steps[step] = new_structured(LoDTensor, data, levels, ())
        else:
            row.data = leaf.view.data + step * starts.byte_stride
            steps[step] = gather_rows(call, &row, starts, count, result_dtype, target)
    run_moves(call)
    array = LoDTensorArray()._with_children([deliver(call, item) for item in steps])
    if not steps:
        array._stands_for = assign(
            <object>leaf.value, dtype=dtype, device=device, framework=framework, casting=casting
        )
    return array


cdef int check_steps(Call call, const Column* steps, const Schedule* order) except -1:
    cdef int64_t count = order.count, step, found
    if steps.count != order.steps:
        locate(call, "steps")
        raise call.error(ValueError, f"the lengths need {order.steps} steps, got {steps.count}")
    for step in range(steps.count):
        count = still_running(order, step, count)
        found = steps.views[step].shape[0]
        if steps.is_structured:
            found = len(<object>steps.values[step])
        if found != count:
            locate(call, "steps", NULL, step)
            raise call.error(ValueError, f"the lengths need {count} items here, got {found}")
    return 0


cdef tuple interleave_levels(
    Call call, const Column* steps, const Schedule* order, int depth, int64_t total, int home,
    int64_t** starts, int64_t* rows,
):
    """The inner levels of a batch of ragged steps, with where each of its items' rows start."""
    cdef Table source = Table(new_table(call, total), total)
    cdef int64_t count = order.count, done = 0, step, at
    cdef Selection selection
    rows[0] = 0
    for step in range(steps.count):
        count = still_running(order, step, count)
        for at in range(count):
            source.items[order.starts[at] + step] = done + at
        done += count
        rows[0] += steps.views[step].shape[0]
    select(
        call, &selection, <tuple>hold(call, join_levels(call, steps, depth, NUMPY)), rows[0], source
    )
    starts[0] = selection.offsets
    return publish_levels(call, selection.levels, depth, home)


cdef Segments* ragged_step(
    Call call, const Column* steps, int64_t step, Table items, const int64_t* starts
) except NULL:
    """The segments of one ragged step, with each item replaced by its first row in the batch."""
    cdef Table everything = Table(new_table(call, items.count), items.count)
    cdef Selection own
    cdef int64_t at, item
    for at in range(items.count):
        everything.items[at] = at
    select(
        call, &own, (<object>steps.values[step])._structure, steps.views[step].shape[0], everything
    )
    for at in range(items.count):
        item = items.items[at]
        if own.offsets[at + 1] - own.offsets[at] != starts[item + 1] - starts[item]:
            raise call.error(ValueError, "its offsets changed during the call")
        items.items[at] = starts[item]
    cdef Segments* segments = new_segments(call, items.count, own.offsets)
    cdef int64_t stride = steps.views[step].byte_strides[0]
    segments.sides[SRC] = Side(own.starts, stride, stride, 0)
    return segments


def from_steps(
    steps, lengths, *, dtype=None, device=None, framework=None, casting="same_kind", stream=None
):
    """The inverse of `to_steps`, given the outermost lengths in their original order."""
    cdef Call call = begin_on("from_steps", stream)
    cdef Options options
    cdef Column column
    cdef Table table, offsets, items
    cdef Schedule order
    cdef Leaf first
    read_options(call, &options, casting)
    read_result_options(call, &options, dtype, device, framework)
    column_over(call, &column, "steps", items_of(call, "steps", steps))
    read_column(call, &column, True)
    locate(call, "lengths")
    read_table(call, lengths, &table)
    scan_lengths(call, table, &offsets)
    schedule(call, &order, offsets)

    cdef int64_t rows = offsets.items[table.count], count = order.count, step
    cdef int target = joined_home(&column, &options)
    cdef View result = View(NULL, &rows, NULL, 0, 1, dtype_of_nothing(&options, INT64), 0, target)
    cdef int64_t* starts = NULL
    cdef tuple inner = ()
    if column.count:
        result.dtype = joined_dtype(call, &column, &options, NULL, 0, 0, {})
    check_steps(call, &column, &order)
    empty = getattr(steps, "_stands_for", None) if column.count == 0 else None
    if empty is not None:
        empty = LoDTensor(empty.data, offsets=[[0] * offsets.count, *empty.lod[1:]])
        return assign(empty, dtype=dtype, device=device, framework=framework, casting=casting)
    if column.is_structured:
        leaf_at(call, &column, 0, &first)
        inner = interleave_levels(
            call, &column, &order, first.lod_level, rows, target, &starts, &rows
        )
    if column.count:
        result = with_rows(call, column.views, rows, result.dtype, target)
    data = allocate(call, &result)

    cdef View dst_row, src_row
    cdef Segments* segments
    for step in range(column.count):
        count = still_running(&order, step, count)
        dst_row, src_row = trailing(&result, 1), trailing(&column.views[step], 1)
        locate(call, "steps", NULL, step)
        if column.is_structured:
            items = items_at(call, &order, step, count)
            segments = ragged_step(call, &column, step, items, starts)
            segments.sides[DST] = Side(
                items.items, result.byte_strides[0], result.byte_strides[0], 0
            )
        else:
            segments = new_segments(call, count, NULL)
            segments.sides[SRC] = Side(NULL, column.views[step].byte_strides[0], 0, 0)
            segments.sides[DST] = Side(order.starts, result.byte_strides[0], 0, 0)
            dst_row.data += step * result.byte_strides[0]
        add_segments(call, segments, &dst_row, 0, &src_row, NULL)
    run_moves(call)
    structure = (publish(call, offsets, INT64, target), *inner)
    return new_structured(LoDTensor, deliver(call, data), structure, ())
