"""`stack` and `concat`."""

from libc.stdint cimport int64_t

from tensormove.values.ragged import LoDTensor

from ..core.call cimport begin_on, locate, new_table, scratch
from ..core.dtypes cimport INT32, INT64, is_inexact
from ..core.moves cimport ASSIGN
from ..core.views cimport MAX_RANK, View
from ..index.selections cimport publish_levels
from ..index.tables cimport (
    Table,
    check_offsets,
    index_dtype_for,
    index_home,
    publish,
    read_table,
    read_vector,
)
from ..plan.lowering cimport Effect, add_move
from ..plan.options cimport (
    effect_on,
    read_count,
    read_options,
    read_result_options,
    require_scaled_leaf,
)
from ..plan.outputs cimport (
    Outputs,
    finish_tree,
    new_structured,
    output_at,
    protect_sources,
    read_outputs,
    result_in,
    will_read,
    with_rows,
)
from ..plan.running cimport run_moves
from ..plan.segments cimport bring_to_front, broadcast, new_segments
from ..read.roles cimport RAGGED
from ..read.trees cimport Tree
from .columns cimport (
    NO_AXIS,
    column_over,
    columns_of,
    items_of,
    joined_dtype,
    joined_home,
    leaf_at,
    offsets_along,
    place_items,
    read_column,
)

from .differentiable import differentiable


cdef const View* along_first_axis(
    Call call, const View* operand, const View* result, int axis, View* moved
) except? NULL:
    if operand == NULL:
        return NULL
    broadcast(call, operand, result, moved)
    bring_to_front(call, moved, axis)
    return moved


cdef object stack_column(
    Call call, const Column* column, const Options* options, const Leaf* out, int axis
):
    cdef int dtype = joined_dtype(call, column, options, out, NO_AXIS, axis, {"axis": axis})
    cdef const View* item = column.views
    cdef View result = View(
        NULL, NULL, NULL, 0, item.ndim + 1, dtype, 0, joined_home(column, options)
    )
    cdef Effect effect = effect_on(options, ASSIGN, dtype, column.in_tree)
    cdef View operands[2]
    cdef int at
    axis += result.ndim if axis < 0 else 0
    result.shape = new_table(call, result.ndim)
    for at in range(result.ndim):
        result.shape[at] = column.count if at == axis else item.shape[at - (at > axis)]
    array = result_in(call, &result, out)
    effect.scale = along_first_axis(call, effect.scale, &result, axis, &operands[0])
    effect.shift = along_first_axis(call, effect.shift, &result, axis, &operands[1])
    bring_to_front(call, &result, axis)
    place_items(call, column, new_segments(call, column.count, NULL), &result, 1, &effect)
    call.has_floating_result |= is_inexact(dtype)
    return array


cdef object join_rows(Call call, const Column* column, int dtype, int home, const Leaf* out):
    """An array of the values' rows, end to end."""
    cdef Table offsets
    offsets_along(call, column, 0, &offsets)
    cdef View result = with_rows(call, column.views, offsets.items[column.count], dtype, home)
    array = result_in(call, &result, out)
    place_items(call, column, new_segments(call, column.count, offsets.items), &result, 1, NULL)
    return array


cdef object join_along(
    Call call, const Column* column, int axis, int dtype, int home, const Leaf* out
):
    cdef Table offsets
    cdef View part
    cdef int64_t at
    offsets_along(call, column, axis, &offsets)
    cdef View result = with_rows(call, column.views, column.views.shape[0], dtype, home)
    result.shape[axis] = offsets.items[column.count]
    array = result_in(call, &result, out)
    for at in range(column.count):
        part = result
        part.shape, part.size = column.views[at].shape, column.views[at].size
        part.data += offsets.items[at] * result.byte_strides[axis]
        call.sample = at
        add_move(call, &part, &column.views[at], NULL)
    return array


cdef Table* joined_offsets(Call call, const Column* column, int depth) except NULL:
    """The first `depth` levels of offsets of the values, each level joined into one."""
    cdef Table* levels = <Table*>scratch(call, depth * sizeof(Table))
    cdef Table* parts = <Table*>scratch(call, column.count * sizeof(Table))
    cdef int64_t at, item, count, base, below
    cdef int level
    for level in range(depth - 1, -1, -1):
        count = 1
        for at in range(column.count):
            locate(call, column.argument, column.place, at)
            below = column.views[at].shape[0] if level == depth - 1 else parts[at].count - 1
            read_table(call, (<object>column.values[at])._structure[level], &parts[at])
            check_offsets(call, parts[at], below)
            count += parts[at].count - 1
        levels[level] = Table(new_table(call, count), count)
        levels[level].items[0] = count = 0
        for at in range(column.count):
            base = levels[level].items[count]
            for item in range(1, parts[at].count):
                levels[level].items[count + item] = base + parts[at].items[item]
            count += parts[at].count - 1
    return levels


cdef tuple join_levels(Call call, const Column* column, int depth, int home):
    return publish_levels(call, joined_offsets(call, column, depth), depth, home)


cdef object join_matrices(
    Call call, const Column* column, const Leaf* first, int dtype, int home
):
    cdef Table indptr = joined_offsets(call, column, 1)[0]
    cdef int64_t total = indptr.items[indptr.count - 1], at
    cdef int index_dtypes[2]
    cdef Column indices
    cdef View view
    cdef int part
    matrices = [<object>column.values[at] for at in range(column.count)]
    for part in range(2):
        index_dtypes[part] = INT32
        for matrix in matrices:
            read_vector(call, matrix._structure[part], &view)
            index_dtypes[part] = index_dtypes[part] if view.dtype == INT32 else INT64
    column_over(call, &indices, column.argument, tuple([matrix.indices for matrix in matrices]))
    read_column(call, &indices, True)
    values = None
    if dtype != first.view.dtype or any([matrix.values is not None for matrix in matrices]):
        values = join_rows(call, column, dtype, home, NULL)
    structure = (
        publish(call, indptr, index_dtype_for(index_dtypes[0], total), home),
        join_rows(
            call, &indices, index_dtype_for(index_dtypes[1], total), index_home(home),
            NULL,
        ),
    )
    shape = (indptr.count - 1, first.shape[1])
    return new_structured(type(matrices[0]), values, structure, (shape, "csr"))


cdef object concat_column(
    Call call, const Column* column, const Options* options, const Leaf* out, int axis
):
    cdef Leaf first
    leaf_at(call, column, 0, &first)
    cdef int along = axis + first.ndim if axis < 0 else axis
    cdef int dtype = joined_dtype(call, column, options, out, along, axis, {"axis": axis})
    cdef int home = joined_home(column, options) if out == NULL else out.view.home
    if not column.is_structured:
        if along == 0:
            return join_rows(call, column, dtype, home, out)
        return join_along(call, column, along, dtype, home, out)
    if first.role != RAGGED:
        return join_matrices(call, column, &first, dtype, home)
    levels = join_levels(call, column, first.lod_level, home)
    return new_structured(LoDTensor, join_rows(call, column, dtype, home, out), levels, ())


cdef object join(
    Call call, object values, object axis_value, object out, Options* options, bint stacks
):
    cdef Tree tree
    cdef Outputs outputs
    cdef int64_t at
    locate(call, "axis")
    cdef int axis = read_count(call, axis_value, -MAX_RANK - 1, MAX_RANK)
    cdef tuple items = items_of(call, "values", values)
    cdef Column* columns = columns_of(call, "values", items, &tree)
    cdef list results = [], were_csc = []
    read_outputs(call, &outputs, out, &tree)
    for at in range(tree.leaf_count):
        read_column(call, &columns[at], not stacks and axis == 0)
        if columns[at].was_csc:
            were_csc.append(at)
        will_read(call, &outputs, columns[at].views, columns[at].count)
    protect_sources(call, &outputs, options)
    for at in range(tree.leaf_count):
        if stacks:
            results.append(stack_column(call, &columns[at], options, output_at(&outputs, at), axis))
        else:
            results.append(
                concat_column(call, &columns[at], options, output_at(&outputs, at), axis)
            )
    require_scaled_leaf(call, options, tree.is_lone or call.has_floating_result)
    run_moves(call)
    return finish_tree(call, &tree, results, were_csc, out)


@differentiable
def stack(
    values, axis=0, *, out=None, scale=None, shift=None, dtype=None, device=None, framework=None,
    casting="same_kind", stream=None,
):
    """Joins dense values of one shape along a new axis; trees, leaf by leaf."""
    cdef Call call = begin_on("stack", stream)
    cdef Options options
    read_options(call, &options, casting, scale, shift)
    read_result_options(call, &options, dtype, device, framework)
    return join(call, values, axis, out, &options, True)


@differentiable
def concat(
    values, axis=0, *, out=None, dtype=None, device=None, framework=None, casting="same_kind",
    stream=None,
):
    """Joins dense values along an axis, or ragged and sparse ones along the first; trees too."""
    cdef Call call = begin_on("concat", stream)
    cdef Options options
    read_options(call, &options, casting)
    read_result_options(call, &options, dtype, device, framework)
    return join(call, values, axis, out, &options, False)
