"""`merge_rows`."""

from libc.string cimport memcpy

from tensormove.values.sparse import SelectedRows

from ..core.call cimport begin_on, new_table
from ..core.dtypes cimport COMPLEX128, FLOAT64, INT64, is_complex, is_inexact
from ..core.moves cimport Side
from ..core.views cimport ENCODING, GPU, HOST, device_of, is_contiguous, trailing
from ..index.groups cimport group_by_key, group_side
from ..index.patterns cimport read_rows, rows_side
from ..index.tables cimport Table, publish
from ..plan.lowering cimport lay_out, make_contiguous
from ..plan.options cimport Options, read_options, read_result_options
from ..plan.outputs cimport new_structured, with_rows
from ..plan.reductions cimport Sums, add_sums, sums_of
from ..plan.results cimport allocate, deliver
from ..plan.running cimport run_moves
from ..read.leaves cimport Leaf
from ..read.roles cimport SEQUENCE, type_info
from ..read.trees cimport listed
from .columns cimport (
    NO_AXIS,
    Column,
    column_over,
    items_of,
    joined_dtype,
    joined_home,
    leaf_at,
    offsets_along,
    read_column,
)


cdef object merged_rows(
    Call call, const Groups* groups, const View* src, int64_t byte_stride, int64_t height,
    int dtype,
    int home,
):
    """`SelectedRows` of each group's sum. A member's row is `byte_stride` times it into `src`."""
    cdef View result = with_rows(call, src, groups.count, dtype, home)
    value = allocate(call, &result)
    cdef View dst_row = trailing(&result, 1), src_row = trailing(src, 1)
    cdef Sums sums = sums_of(groups, Side(NULL, result.byte_strides[0], 0, 0), byte_stride)
    add_sums(call, sums, &dst_row, &src_row, NULL)
    run_moves(call)
    rows = publish(
        call, Table(groups.keys, groups.count), INT64, home,
        GPU if groups.gpu_member_count else HOST,
    )
    return new_structured(SelectedRows, deliver(call, value), (rows,), (height,))


cdef int make_alike(Call call, const Column* column, int result_dtype) except -1:
    """Gives the values one layout, dtype and device, copying the ones that differ."""
    cdef int dtype = column.views[0].dtype, device = device_of(column.views)
    cdef View* view
    cdef int64_t at
    for at in range(column.count):
        if column.views[at].dtype != dtype:
            dtype = COMPLEX128 if is_complex(result_dtype) else FLOAT64
            dtype = dtype if is_inexact(result_dtype) else INT64
            break
    for at in range(column.count):
        view = &column.views[at]
        if view.dtype != dtype or view.flags & ENCODING or device_of(view) != device or (
            not is_contiguous(view)
        ):
            make_contiguous(call, view, dtype, device)
        lay_out(call, view)
    return 0


cdef object merge_several(Call call, Column* column, int64_t height, int dtype, int home):
    cdef Table starts, rows
    cdef Groups groups
    cdef Leaf leaf
    cdef int64_t value, at
    offsets_along(call, column, 0, &starts)
    cdef int64_t count = starts.items[column.count]
    cdef int64_t* keys = new_table(call, count)
    cdef int64_t* addresses = new_table(call, count)
    make_alike(call, column, dtype)
    for value in range(column.count):
        leaf_at(call, column, value, &leaf)
        leaf.view = column.views[value]
        read_rows(call, &leaf, &rows)
        memcpy(keys + starts.items[value], rows.items, rows.count * sizeof(int64_t))
        for at in range(rows.count):
            addresses[starts.items[value] + at] = (
                <int64_t>leaf.view.data + at * leaf.view.byte_strides[0]
            )
    group_by_key(call, &groups, keys, NULL, count)
    for at in range(count):
        groups.members[at] = addresses[groups.members[at]]
    leaf.view.data = NULL
    return merged_rows(call, &groups, &leaf.view, 1, height, dtype, home)


def merge_rows(
    x, *, dtype=None, device=None, framework=None, casting="same_kind", stream=None, validate=True
):
    """One `SelectedRows`, or a list of them, with unique ascending rows and duplicates summed."""
    cdef Call call = begin_on("merge_rows", stream, validate)
    cdef Options options
    cdef Column column
    cdef Groups groups
    cdef Leaf first
    read_options(call, &options, casting)
    read_result_options(call, &options, dtype, device, framework)
    x = listed(x)
    column_over(
        call, &column, "x", items_of(call, "x", x) if type_info(x).role == SEQUENCE else (x,)
    )
    if column.count == 0:
        raise call.error(ValueError, "expected at least one value, got none")
    read_column(call, &column, False)
    cdef int result_dtype = joined_dtype(call, &column, &options, NULL, NO_AXIS, 0, {})
    cdef int target = joined_home(&column, &options)
    leaf_at(call, &column, 0, &first)
    if column.count > 1:
        return merge_several(call, &column, first.shape[0], result_dtype, target)
    cdef Side rows = rows_side(call, &first, device_of(&first.view))
    group_side(call, &groups, rows, NULL, first.view.shape[0], True)
    return merged_rows(
        call, &groups, &first.view, first.view.byte_strides[0], first.shape[0], result_dtype, target
    )
