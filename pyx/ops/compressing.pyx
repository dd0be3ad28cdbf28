"""`to_sparse`, and conversion between the compressed formats."""

from libc.stdint cimport int64_t

from tensormove.values.sparse import SelectedRows, SparseMatrix

from ..core.call cimport Call, begin_on, new_table
from ..core.dtypes cimport INT32, INT64
from ..core.moves cimport Side
from ..core.views cimport HOST, MAX_RANK, View, device_of, is_plain, trailing
from ..index.patterns cimport find_nonzero_rows, find_nonzeros, read_indptr, require_count
from ..index.tables cimport Table, index_dtype_for, index_home, publish, read_vector
from ..index.transposing cimport transpose_entries
from ..plan.lowering cimport add_move, lay_out_scratch, make_contiguous
from ..plan.options cimport (
    Options,
    read_options,
    read_result_options,
    result_home,
    rule_attrs,
    start_leaf_key,
)
from ..plan.outputs cimport new_structured, with_rows
from ..plan.results cimport allocate, deliver
from ..plan.rule_cache cimport UNKNOWN, Key, add_leaf, add_word, consult, named, recall
from ..plan.running cimport run_moves
from ..plan.segments cimport bring_to_front
from ..read.leaves cimport Leaf, read_argument
from ..read.roles cimport DENSE, SELECTED_ROWS
from .gathering cimport gather_rows

from .copies import assign

cdef tuple FORMATS = ("csr", "csc", "rows")


cdef object compress_rows(Call call, const View* dense, int dtype, int home):
    cdef View row = trailing(dense, 1)
    cdef Table rows
    find_nonzero_rows(call, dense, &rows)
    value = gather_rows(
        call, &row, Side(rows.items, dense.byte_strides[0], 0, 0), rows.count, dtype, home
    )
    structure = (publish(call, rows, INT64, home),)
    return new_structured(SelectedRows, value, structure, (dense.shape[0],))


cdef object compress_matrix(Call call, const View* dense, str format, int dtype, int home):
    cdef View lines = dense[0], element = trailing(dense, 2)
    cdef Table indices
    bring_to_front(call, &lines, format == "csc")
    find_nonzeros(call, &lines, &indices)
    cdef Table indptr = Table(new_table(call, lines.shape[0] + 1), lines.shape[0] + 1)
    cdef int64_t* places = new_table(call, indices.count)
    cdef int64_t width = lines.shape[1], at = 0, line
    indptr.items[0] = 0
    for line in range(lines.shape[0]):
        while at < indices.count and indices.items[at] < (line + 1) * width:
            indices.items[at] -= line * width
            places[at] = line * lines.byte_strides[0] + indices.items[at] * lines.byte_strides[1]
            at += 1
        indptr.items[line + 1] = at
    cdef int index_dtype = index_dtype_for(INT32, max(indices.count, lines.shape[0], width))
    values = gather_rows(call, &element, Side(places, 1, 0, 0), indices.count, dtype, home)
    structure = (
        publish(call, indptr, index_dtype, home),
        publish(call, indices, index_dtype, home),
    )
    return new_structured(
        SparseMatrix, values, structure, ((dense.shape[0], dense.shape[1]), format)
    )


cdef object allocate_through_host(Call call, View* view):
    """New storage that the host fills: for a GPU, through scratch memory and a move."""
    array = allocate(call, view)
    cdef View result = view[0]
    if device_of(view):
        lay_out_scratch(call, view, view.dtype, HOST)
        add_move(call, &result, view, NULL)
    return array


cdef object change_format(Call call, const Leaf* matrix, str format, int dtype, int home):
    value = <object>matrix.value
    cdef View indices, old_indptr, new_indices, new_values, values = matrix.view
    cdef Table indptr
    cdef int64_t lines = matrix.shape[format == "csc"]
    read_indptr(call, matrix, &indptr)
    read_vector(call, value._structure[0], &old_indptr)
    read_vector(call, value._structure[1], &indices)
    require_count(call, Table(NULL, indices.size), values.size)
    if device_of(&indices) or not is_plain(&indices) or indices.dtype not in (INT32, INT64):
        make_contiguous(call, &indices, INT32 if indices.dtype == INT32 else INT64, HOST)
    new_indices = with_rows(
        call, &indices, indices.size, index_dtype_for(indices.dtype, indptr.count), index_home(home)
    )
    new_values = with_rows(call, &indices, indices.size, dtype, home)
    indices_array, values_array = allocate_through_host(call, &new_indices), None
    cdef Table new_indptr = Table(new_table(call, min(lines, <int64_t>1 << 60) + 1), lines + 1)
    if value._elements is None and dtype == values.dtype:
        transpose_entries(call, indptr, &indices, NULL, new_indptr, &new_indices, NULL)
    else:
        if device_of(&values) or not is_plain(&values) or values.dtype != dtype:
            make_contiguous(call, &values, dtype, HOST)
        values_array = allocate_through_host(call, &new_values)
        transpose_entries(call, indptr, &indices, &values, new_indptr, &new_indices, &new_values)
    structure = (
        publish(call, new_indptr, index_dtype_for(old_indptr.dtype, indices.size), home),
        indices_array,
    )
    return new_structured(type(value), values_array, structure, (value.shape, format))


def to_sparse(
    x, format="csr", *, dtype=None, device=None, framework=None, casting="same_kind", stream=None
):
    """The nonzero entries as a `SparseMatrix` ("csr" or "csc"), or rows as `SelectedRows` ("rows").

    A `SparseMatrix` is converted to the format, with its entries as they are.
    """
    cdef Call call = begin_on("to_sparse", stream)
    cdef Options options
    cdef Leaf leaf
    cdef Key key
    read_options(call, &options, casting)
    read_result_options(call, &options, dtype, device, framework)
    if format not in FORMATS:
        raise call.error(ValueError, f"expected a format among {FORMATS}, got {format!r}")
    read_argument(call, "x", x, &leaf)
    start_leaf_key(&key, call, &options, &leaf, False)
    add_leaf(&key, &leaf, MAX_RANK)
    add_word(&key, FORMATS.index(format))
    cdef int result_dtype = recall(&key), target = result_home(&options, leaf.view.home)
    if result_dtype == UNKNOWN:
        attrs = rule_attrs(&options) | {"format": format}
        result_dtype = consult(call, &key, {"x": [named(call, "x", &leaf)]}, attrs, False)

    if leaf.role == DENSE and format == "rows":
        result = compress_rows(call, &leaf.view, result_dtype, target)
    elif leaf.role == DENSE:
        result = compress_matrix(call, &leaf.view, str(format), result_dtype, target)
    elif leaf.role == SELECTED_ROWS or (<object>leaf.value).format == format:
        return assign(
            <object>leaf.value, dtype=dtype, device=device, framework=framework, casting=casting
        )
    else:
        result = change_format(call, &leaf, str(format), result_dtype, target)
    run_moves(call)
    return deliver(call, result)
