"""`lookup` and `lookup_grad`: pooled embeddings and their gradient."""

from libc.stdint cimport INT64_MAX, int64_t

from ..core.call cimport Call, begin_on, hold, locate, new_table
from ..core.dtypes cimport INT64
from ..core.moves cimport Side
from ..core.views cimport MAX_RANK, View, device_of, is_plain, trailing
from ..index.groups cimport Groups, group_side
from ..index.patterns cimport read_offsets
from ..index.tables cimport Table, checked_side, read_vector
from ..plan.lowering cimport lay_out_scratch
from ..plan.options cimport (
    Options,
    read_count,
    read_options,
    read_result_options,
    result_home,
    rule_attrs,
    start_leaf_key,
)
from ..plan.outputs cimport new_structured, with_rows
from ..plan.reductions cimport Sums, add_sums, has_strayed, sum_dtype
from ..plan.results cimport allocate, deliver
from ..plan.rule_cache cimport UNKNOWN, Key, add_leaf, add_word, consult, named, recall
from ..plan.running cimport run_moves
from ..read.leaves cimport Leaf, read_argument
from ..read.roles cimport SEQUENCE, type_info
from .copies cimport copy_structure
from .merging cimport merged_rows

from .differentiable import differentiable
from .packing import pack

# What both operators are given.
cdef struct Bags:
    Leaf rows, ids
    bint averages
    int dtype, home


cdef int read_bags(
    Call call, Bags* bags, const char* argument, object rows, object ids, object reduce,
    const Options* options,
) except -1:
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
    bags.home = result_home(options, bags.rows.view.home)
    bags.averages = reduce == "mean"
    return 0


cdef Side read_ids(Call call, const Bags* bags, int64_t height, bint is_private) except *:
    locate(call, "ids")
    return checked_side(call, &bags.ids.view, height, device_of(&bags.rows.view), is_private)


cdef int find_bags(Call call, const Bags* bags, Sums* sums) except -1:
    """Gives the sums their offsets, which stay on the GPU if nothing is to be checked there."""
    cdef Table offsets
    cdef View view
    if call.skips_validation and device_of(&bags.rows.view) and bags.ids.view.size:
        read_vector(call, (<object>bags.ids.value).offsets, &view)
        if device_of(&view) and view.size and view.dtype == INT64 and is_plain(&view):
            sums.count, sums.offsets = view.size - 1, <int64_t*>view.data
            sums.gpu_source_count = bags.ids.view.size
            return 0
    read_offsets(call, &bags.ids, &offsets)
    sums.count, sums.offsets, sums.gpu_source_count = offsets.count - 1, offsets.items, 0
    return 0


cdef bint sum_into(Call call, const View* result, const View* src, Sums sums) except -1:
    """Runs the sums. False if an unchecked index was out of range."""
    cdef View dst_row = trailing(result, 1), src_row = trailing(src, 1)
    sums.dst = Side(NULL, result.byte_strides[0], 0, 0)
    sums.src.byte_stride = src.byte_strides[0]
    add_sums(call, sums, &dst_row, &src_row, NULL)
    cdef int64_t count = call.move_count
    run_moves(call)
    return not has_strayed(call.moves, count)


@differentiable
def lookup(
    table, ids, *, reduce="sum", dtype=None, device=None, framework=None,
    casting="same_kind", stream=None, validate=True,
):
    """The "sum" or "mean" of the table's rows for each sequence of ragged `ids`; zeros if empty."""
    cdef Call call = begin_on("lookup", stream, validate)
    cdef Options options
    cdef Bags bags
    cdef Sums sums
    read_options(call, &options, casting)
    read_result_options(call, &options, dtype, device, framework)
    read_bags(call, &bags, "table", table, ids, reduce, &options)
    find_bags(call, &bags, &sums)
    cdef const View* given = &bags.ids.view
    sums.divisors = sums.offsets if bags.averages else NULL
    # The result is ours until it is returned, so plain ids can be checked as they are summed.
    sums.src, sums.unchecked_bound = Side(<int64_t*>given.data, 0, 0, 0), bags.rows.shape[0]
    if call.gpu is not None or not (
        given.dtype == INT64 and is_plain(given) and bags.rows.view.size
    ):
        sums.src, sums.unchecked_bound = read_ids(call, &bags, bags.rows.shape[0], False), 0
    cdef View result = with_rows(call, &bags.rows.view, sums.count, bags.dtype, bags.home)
    array = allocate(call, &result)
    locate(call, "table")
    if not sum_into(call, &result, &bags.rows.view, sums):
        read_ids(call, &bags, bags.rows.shape[0], False)
        raise call.error(ValueError, "they changed during the call")
    if bags.ids.lod_level == 1:
        return deliver(call, array)
    ids = <object>bags.ids.value
    outer = copy_structure(call, ids._structure[: bags.ids.lod_level - 1], bags.home)
    return new_structured(type(ids), deliver(call, array), outer, ())


cdef int divide_rows(Call call, View* rows, const int64_t* offsets, int result_dtype) except -1:
    """Points a view at a copy with each row divided by its bag's length, at the sum's width."""
    cdef int64_t count = rows.shape[0], at
    cdef int64_t* one_each = new_table(call, count + 1)
    cdef View divided = rows[0]
    cdef Side in_order = Side(NULL, 0, 0, 0)
    for at in range(count + 1):
        one_each[at] = at
    lay_out_scratch(call, &divided, sum_dtype(result_dtype, rows.dtype), device_of(rows))
    sum_into(call, &divided, rows, Sums(count, one_each, in_order, in_order, offsets, 0, 0))
    rows[0] = divided
    return 0


def lookup_grad(
    grad, ids, height, *, reduce="sum", dtype=None, device=None, framework=None,
    casting="same_kind", stream=None, validate=True,
):
    """The gradient of `lookup` for a table of `height` rows, as merged `SelectedRows`."""
    cdef Call call = begin_on("lookup_grad", stream, validate)
    cdef Options options
    cdef Groups groups
    cdef Bags bags
    read_options(call, &options, casting)
    read_result_options(call, &options, dtype, device, framework)
    locate(call, "height")
    cdef int64_t table_height = read_count(call, height, 0, INT64_MAX)
    read_bags(call, &bags, "grad", grad, ids, reduce, &options)
    cdef Table offsets
    read_offsets(call, &bags.ids, &offsets)
    cdef Side keys = read_ids(call, &bags, table_height, True)
    cdef int64_t count = offsets.count - 1
    cdef View rows = bags.rows.view
    locate(call, "grad")
    if rows.shape[0] != count:
        raise call.error(
            ValueError, f"expected {count} rows, one for each sequence, got {rows.shape[0]}"
        )
    if bags.averages:
        divide_rows(call, &rows, offsets.items, bags.dtype)
    group_side(call, &groups, keys, &offsets, bags.ids.view.size, True)
    return merged_rows(
        call, &groups, &rows, rows.byte_strides[0], table_height, bags.dtype, bags.home
    )
