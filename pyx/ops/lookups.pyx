"""`lookup` and `lookup_grad`: pooled embeddings and their gradient."""

from libc.stdint cimport INT64_MAX, int64_t

from ..core.call cimport Call, begin, hold, locate, new_table, scratch
from ..core.dtypes cimport INT64
from ..core.moves cimport Side
from ..core.views cimport MAX_RANK, View, is_plain, nbytes, trailing
from ..index.groups cimport Groups, group_by_key, owners_of
from ..index.patterns cimport read_offsets
from ..index.tables cimport Table, check_indices, copy_table
from ..plan.lowering cimport lay_out, run_moves
from ..plan.options cimport (
    Options,
    read_count,
    read_options,
    read_result_options,
    result_framework,
    rule_attrs,
    start_leaf_key,
)
from ..plan.outputs cimport new_structured, with_rows
from ..plan.reductions cimport Sums, add_sums, has_strayed, sum_dtype
from ..plan.results cimport allocate, deliver
from ..plan.rule_cache cimport UNKNOWN, Key, add_leaf, add_word, consult, named, recall
from ..read.leaves cimport Leaf, read_argument
from ..read.roles cimport SEQUENCE, type_info
from .copies cimport copy_structure
from .merging cimport merged_rows

from .differentiable import differentiable
from .packing import pack

# What both operators are given.
cdef struct Bags:
    Leaf rows, ids
    Table offsets
    # Each bag's length if it is averaged; else NULL.
    int64_t* divisors
    int dtype, framework


cdef int read_bags(
    Call call, Bags* bags, const char* argument, object rows, object ids, object reduce,
    const Options* options,
) except -1:
    cdef int64_t at
    cdef Key key
    if reduce != "sum" and reduce != "mean":
        raise call.error(ValueError, f"expected reduce 'sum' or 'mean', got {reduce!r}")
    if type_info(ids).role == SEQUENCE:
        ids = <object>hold(call, pack(ids))
    read_argument(call, argument, rows, &bags.rows)
    read_argument(call, "ids", ids, &bags.ids)
    start_leaf_key(&key, call, options, &bags.rows, False)
    add_leaf(&key, &bags.rows, MAX_RANK)
    add_leaf(&key, &bags.ids, MAX_RANK)
    add_word(&key, reduce == "mean")
    bags.dtype = recall(&key)
    if bags.dtype == UNKNOWN:
        inputs = {
            argument.decode(): [named(call, argument, &bags.rows)],
            "ids": [named(call, "ids", &bags.ids)],
        }
        attrs = rule_attrs(options) | {"reduce": reduce, "height": 0}
        bags.dtype = consult(call, &key, inputs, attrs, False)
    bags.framework = result_framework(options, &bags.rows.view)
    read_offsets(call, &bags.ids, &bags.offsets)
    bags.divisors = NULL
    if reduce == "mean":
        bags.divisors = new_table(call, bags.offsets.count)
        for at in range(bags.offsets.count - 1):
            bags.divisors[at] = bags.offsets.items[at + 1] - bags.offsets.items[at]
    return 0


cdef int read_ids(Call call, const Bags* bags, int64_t height, Table* ids) except -1:
    locate(call, "ids")
    copy_table(call, &bags.ids.view, ids)
    return check_indices(call, ids[0], height)


cdef bint sum_into(Call call, const View* result, const View* src, Sums sums) except -1:
    """Runs the sums. False if an unchecked index was out of range."""
    cdef View dst_row = trailing(result, 1), src_row = trailing(src, 1)
    sums.dst = Side(NULL, result.byte_strides[0], 0)
    sums.src.byte_stride = src.byte_strides[0]
    add_sums(call, sums, &dst_row, &src_row, NULL)
    cdef int64_t count = call.move_count
    run_moves(call)
    return not has_strayed(call.moves, count)


@differentiable
def lookup(
    table, ids, *, reduce="sum", dtype=None, device=None, framework=None, casting="same_kind"
):
    """The "sum" or "mean" of the table's rows for each sequence of ragged `ids`; zeros if empty."""
    cdef Call call = begin("lookup")
    cdef Options options
    cdef Bags bags
    cdef Sums sums
    read_options(call, &options, casting)
    read_result_options(call, &options, dtype, device, framework)
    read_bags(call, &bags, "table", table, ids, reduce, &options)
    cdef const View* given = &bags.ids.view
    cdef Table members = Table(<int64_t*>given.data, given.size)
    # The result is ours until it is returned, so plain ids can be checked as they are summed.
    sums.unchecked_bound = bags.rows.shape[0]
    if not (given.dtype == INT64 and is_plain(given) and bags.rows.view.size):
        read_ids(call, &bags, bags.rows.shape[0], &members)
        sums.unchecked_bound = 0
    sums.count, sums.offsets = bags.offsets.count - 1, bags.offsets.items
    sums.src, sums.divisors = Side(members.items, 0, 0), bags.divisors
    cdef View result = with_rows(call, &bags.rows.view, sums.count, bags.dtype, bags.framework)
    array = allocate(call, &result)
    locate(call, "table")
    if not sum_into(call, &result, &bags.rows.view, sums):
        read_ids(call, &bags, bags.rows.shape[0], &members)
        raise call.error(ValueError, "they changed during the call")
    if bags.ids.lod_level == 1:
        return deliver(call, array)
    ids = <object>bags.ids.value
    outer = copy_structure(call, ids._structure[: bags.ids.lod_level - 1], bags.framework)
    return new_structured(type(ids), deliver(call, array), outer, ())


cdef int divide_rows(Call call, View* rows, const int64_t* divisors, int result_dtype) except -1:
    """Points a view at a copy with each row divided, at the width that it will be summed in."""
    cdef int64_t count = rows.shape[0], at
    cdef int64_t* one_each = new_table(call, count + 1)
    cdef View divided = rows[0]
    for at in range(count + 1):
        one_each[at] = at
    divided.dtype = sum_dtype(result_dtype, rows.dtype)
    lay_out(call, &divided)
    divided.data = <char*>scratch(call, nbytes(&divided))
    sum_into(
        call, &divided, rows, Sums(count, one_each, Side(NULL, 0, 0), Side(NULL, 0, 0), divisors, 0)
    )
    rows[0] = divided
    return 0


def lookup_grad(
    grad, ids, height, *, reduce="sum", dtype=None, device=None, framework=None, casting="same_kind"
):
    """The gradient of `lookup` for a table of `height` rows, as merged `SelectedRows`."""
    cdef Call call = begin("lookup_grad")
    cdef Options options
    cdef Groups groups
    cdef Bags bags
    read_options(call, &options, casting)
    read_result_options(call, &options, dtype, device, framework)
    locate(call, "height")
    cdef int64_t table_height = read_count(call, height, 0, INT64_MAX)
    read_bags(call, &bags, "grad", grad, ids, reduce, &options)
    cdef Table members
    read_ids(call, &bags, table_height, &members)
    cdef int64_t count = bags.offsets.count - 1
    cdef View rows = bags.rows.view
    locate(call, "grad")
    if rows.shape[0] != count:
        raise call.error(
            ValueError, f"expected {count} rows, one for each sequence, got {rows.shape[0]}"
        )
    if bags.divisors != NULL:
        divide_rows(call, &rows, bags.divisors, bags.dtype)
    cdef int64_t* owners = owners_of(call, bags.offsets.items, count)
    group_by_key(call, &groups, members.items, owners, members.count)
    return merged_rows(
        call, &groups, &rows, rows.byte_strides[0], table_height, bags.dtype, bags.framework
    )
