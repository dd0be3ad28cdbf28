"""`split`: views of consecutive parts."""

from libc.stdint cimport int64_t

from tensormove.values.arrays import sliceable

from ..core.call cimport Call, begin_on, locate, new_table
from ..core.dtypes cimport INT64
from ..core.moves cimport Side
from ..core.views cimport GPU, MAX_RANK, TORCH, View, framework_of, trailing
from ..index.patterns cimport read_rows
from ..index.sorting cimport sort_by_key
from ..index.tables cimport Table, publish, read_table, scan_lengths
from ..plan.options cimport Options, read_count, read_options, read_result_options
from ..plan.outputs cimport new_structured
from ..plan.results cimport deliver
from ..plan.rule_cache cimport UNKNOWN, Key, add_leaf, consult, named, recall, start_key
from ..plan.running cimport run_moves
from ..read.leaves cimport Leaf, as_csr, require_unpadded_data
from ..read.roles cimport DENSE, RAGGED, SELECTED_ROWS
from ..read.trees cimport NUMBER_LISTS, Tree, flatten_tree, listed, rebuild_tree
from .copies cimport read_leaves
from .gathering cimport gather_rows

from .copies import assign
from .differentiable import differentiable


cdef list split_dense(Call call, const Leaf* leaf, int axis, Table offsets):
    array = <object>leaf.value
    cdef int64_t count = offsets.count - 1, at
    # A torch view must come from torch, to share its base's version counter and gradient.
    if framework_of(leaf.view.home) == TORCH:
        sizes = [offsets.items[at + 1] - offsets.items[at] for at in range(count)]
        return list(array.split_with_sizes(sizes, axis))
    array, before = sliceable(array), (slice(None),) * axis
    return [
        array[(*before, slice(offsets.items[at], offsets.items[at + 1]))] for at in range(count)
    ]


cdef list split_rows(Call call, const Leaf* leaf, Table offsets):
    """Sorts the rows into their sections, keeping their order within each."""
    value = <object>leaf.value
    cdef Table rows
    read_rows(call, leaf, &rows)
    cdef int64_t* sections = new_table(call, rows.count)
    cdef int64_t* order = new_table(call, rows.count)
    cdef int64_t start = 0, stop, section, span, at
    for at in range(rows.count):
        section, span = 0, offsets.count - 1
        while span > 1:
            section += span // 2 if offsets.items[section + span // 2] <= rows.items[at] else 0
            span -= span // 2
        sections[at], order[at] = section, at
    sort_by_key(call, sections, order, rows.count)

    cdef View row = trailing(&leaf.view, 1)
    cdef Side side
    cdef Table rebased
    cdef list parts = []
    for section in range(offsets.count - 1):
        stop = start
        while stop < rows.count and sections[stop] == section:
            stop += 1
        rebased = Table(sections + start, stop - start)
        for at in range(start, stop):
            sections[at] = rows.items[order[at]] - offsets.items[section]
        side = Side(order + start, leaf.view.byte_strides[0], 0, 0)
        array = gather_rows(call, &row, side, rebased.count, row.dtype, row.home)
        structure = (publish(call, rebased, INT64, row.home),)
        height = offsets.items[section + 1] - offsets.items[section]
        parts.append(new_structured(type(value), array, structure, (height,)))
        start = stop
    run_moves(call)
    return [deliver(call, part) for part in parts]


cdef list split_leaf(Call call, Leaf* leaf, int axis, Table offsets):
    cdef int64_t total = offsets.items[offsets.count - 1], at
    cdef Key key
    require_unpadded_data(call, "value", leaf)
    start_key(&key, call, axis)
    add_leaf(&key, leaf, MAX_RANK)
    if recall(&key) == UNKNOWN:
        attrs = {
            "sizes": [offsets.items[at + 1] - offsets.items[at] for at in range(offsets.count - 1)]
        }
        consult(call, &key, {"value": [named(call, "value", leaf)]}, attrs | {"axis": axis}, False)
    locate(call, "value", leaf.place)
    axis += leaf.ndim if axis < 0 else 0
    cdef int64_t extent = len(<object>leaf.value) if leaf.role == RAGGED else leaf.shape[axis]
    if total != extent:
        raise call.error(ValueError, f"the sizes add up to {total}, but its extent is {extent}")
    if leaf.role == DENSE:
        return split_dense(call, leaf, axis, offsets)
    if leaf.role == SELECTED_ROWS:
        return split_rows(call, leaf, offsets)
    cdef bint was_csc = as_csr(call, leaf)
    parts = [
        (<object>leaf.value)._rows(offsets.items[at], offsets.items[at + 1])
        for at in range(offsets.count - 1)
    ]
    return [part.to_format("csc") for part in parts] if was_csc else parts


@differentiable
def split(
    value, *, sizes, axis=0, dtype=None, device=None, framework=None, casting="same_kind",
    stream=None,
):
    """A list of consecutive parts of a value or tree, as views.

    `SelectedRows` are cut by height, with their rows rebased. They are copied, as is anything
    for which `dtype`, `framework` or another `device` is given.
    """
    cdef Call call = begin_on("split", stream)
    cdef Options options
    cdef Table lengths, offsets
    cdef Tree tree
    cdef int64_t at
    read_options(call, &options, casting)
    read_result_options(call, &options, dtype, device, framework)
    locate(call, "axis")
    cdef int along = read_count(call, axis, -MAX_RANK, MAX_RANK)
    locate(call, "sizes")
    read_table(call, sizes, &lengths)
    scan_lengths(call, lengths, &offsets)
    locate(call, "value")
    flatten_tree(call, listed(value), &tree, NUMBER_LISTS)
    cdef Leaf* leaves = read_leaves(call, "value", &tree)
    columns = [split_leaf(call, &leaves[at], along, offsets) for at in range(tree.leaf_count)]
    parts = [rebuild_tree(&tree, [column[at] for column in columns]) for at in range(lengths.count)]
    if dtype is None and framework is None and (
        device is None or all(
            [leaves[at].view.home & GPU == options.device for at in range(tree.leaf_count)]
        )
    ):
        return parts
    return [
        assign(part, dtype=dtype, device=device, framework=framework, casting=casting)
        for part in parts
    ]
