"""Reads, checks and places the many values that a join is made from."""

from cpython.sequence cimport PySequence_Fast_ITEMS
from libc.string cimport memcpy

from ..core.call cimport hold, locate, new_table, reserve_axes, scratch
from ..core.dtypes cimport NO_DTYPE
from ..core.moves cimport ABSENT, DST, SRC, Side, start_of
from ..core.views cimport (
    ENCODING,
    HOST,
    MAX_RANK,
    NO_FRAMEWORK,
    NUMPY,
    UNTYPED,
    device_of,
    is_contiguous,
    nbytes,
    trailing,
)
from ..plan.lowering cimport add_move, lay_out, stage
from ..plan.options cimport add_operand_ranks, rule_attrs, start_leaf_key
from ..plan.outputs cimport out_word, with_out, with_rows
from ..plan.rule_cache cimport UNKNOWN, Key, add_leaf, add_word, consult, named, recall
from ..plan.segments cimport add_segments, broadcast
from ..read.arrays cimport try_read_array, type_name
from ..read.leaves cimport as_csr, read_leaf, require_unpadded_data
from ..read.numbers cimport read_numbers, read_scalar
from ..read.roles cimport COLLECTION, DENSE, NUMBER, SEQUENCE, TypeInfo, type_info
from ..read.trees cimport NUMBER_LISTS, Node, check_lists, flatten_tree, listed, match_tree


cdef tuple items_of(Call call, const char* argument, object values):
    """A private copy of a list argument, which other threads cannot change."""
    values = listed(values)
    cdef int role = type_info(values).role
    locate(call, argument)
    if role != SEQUENCE and role != COLLECTION:
        raise call.error(TypeError, f"expected a list, got {type_name(values)}")
    values = <tuple>hold(call, tuple(values))
    check_lists(call, values)
    return values


cdef int column_over(Call call, Column* column, const char* argument, tuple items) except -1:
    column.argument, column.place, column.in_tree = argument, NULL, False
    column.count, column.samples, column.longest = len(items), NULL, -1
    column.values = <PyObject**>scratch(call, column.count * sizeof(PyObject*))
    hold(call, items)
    memcpy(column.values, PySequence_Fast_ITEMS(items), column.count * sizeof(PyObject*))
    return 0


cdef Column* columns_of(
    Call call, const char* argument, tuple trees, Tree* tree, set stops=None
) except NULL:
    """Lays out the first of some like trees, and gives one unread column for each leaf."""
    cdef int64_t count = len(trees), sample, at
    if count == 0:
        raise call.error(ValueError, "expected at least one value, got none")
    locate(call, argument, NULL, 0)
    flatten_tree(call, trees[0], tree, NUMBER_LISTS, stops)
    cdef Column* columns = <Column*>scratch(call, tree.leaf_count * sizeof(Column))
    if tree.is_lone:
        column_over(call, columns, argument, trees)
        return columns
    cdef PyObject** row = <PyObject**>scratch(call, tree.leaf_count * sizeof(PyObject*))
    cdef const Node* node = tree.first_leaf
    for at in range(tree.leaf_count):
        columns[at].argument, columns[at].place = argument, &node.place
        columns[at].in_tree, columns[at].count = True, count
        columns[at].samples, columns[at].longest = NULL, -1
        columns[at].values = <PyObject**>scratch(call, count * sizeof(PyObject*))
        node = node.next_leaf
    for sample in range(count):
        call.sample = sample
        match_tree(call, tree, trees[sample], row)
        for at in range(tree.leaf_count):
            columns[at].values[sample] = row[at]
    return columns


cdef int settle_untyped(Call call, Column* column, bint lengths_vary) except -1:
    """Gives Python's numbers their widest type, and empty lists the others' type and rows."""
    cdef const View* model = NULL
    cdef View* view
    cdef int widest = NO_DTYPE
    cdef int64_t at
    for at in range(column.count):
        view = &column.views[at]
        if view.flags & UNTYPED and view.size:
            widest = max(widest, <int>view.dtype)
    for at in range(column.count):
        view = &column.views[at]
        if view.flags & UNTYPED and view.size and view.dtype != widest:
            locate(call, column.argument, column.place, sample_at(column, at))
            stage(call, view, widest, HOST)
        if model == NULL and (view.size or not view.flags & UNTYPED):
            model = view
    for at in range(column.count if model != NULL else 0):
        view = &column.views[at]
        if view.flags & UNTYPED and view.size == 0:
            view.dtype = model.dtype
            if lengths_vary and view.ndim == 1 and model.ndim > 1:
                reserve_axes(call, view, model.ndim)
                memcpy(view.shape, model.shape, model.ndim * sizeof(int64_t))
                view.shape[0] = 0
                lay_out(call, view)
    return 0


cdef int read_column(Call call, Column* column, bint lengths_vary) except -1:
    cdef bint has_untyped = False
    cdef TypeInfo info
    cdef View* view
    cdef Leaf leaf
    cdef int64_t at
    column.views = <View*>scratch(call, column.count * sizeof(View))
    column.is_structured = column.was_csc = False
    column.home = NO_FRAMEWORK
    locate(call, column.argument, column.place)
    for at in range(column.count):
        call.sample = sample_at(column, at)
        value, view = <object>column.values[at], &column.views[at]
        info = type_info(value)
        if info.role == NUMBER:
            read_scalar(call, value, view)
        elif info.role == SEQUENCE or type(value) is range:
            if 0 <= column.longest < len(value):
                value = value[: column.longest]
            read_numbers(call, value, view)
            if column.home == NO_FRAMEWORK and view.home != NUMPY:
                column.home = view.home
        else:
            if info.role != DENSE or not try_read_array(call, value, info, view):
                read_leaf(call, value, &leaf)
                require_unpadded_data(call, column.argument, &leaf, call.sample)
                column.was_csc |= as_csr(call, &leaf) and at == 0
                column.values[at], view[0] = leaf.value, leaf.view
                column.is_structured = True
            if column.home == NO_FRAMEWORK:
                column.home = view.home
        has_untyped |= view.flags & UNTYPED
    if column.home == NO_FRAMEWORK:
        column.home = NUMPY
    return settle_untyped(call, column, lengths_vary) if has_untyped else 0


cdef int leaf_at(Call call, const Column* column, int64_t at, Leaf* leaf) except -1:
    locate(call, column.argument, column.place, sample_at(column, at))
    if column.is_structured and hasattr(<object>column.values[at], "_structure"):
        read_leaf(call, <object>column.values[at], leaf)
        return 0
    leaf.value = leaf.elements = column.values[at]
    leaf.place, leaf.role, leaf.lod_level = column.place, DENSE, 0
    leaf.view = column.views[at]
    leaf.shape, leaf.ndim = leaf.view.shape, leaf.view.ndim
    return 0


cdef inline bint agree(
    const int64_t* a, int a_ndim, const int64_t* b, int b_ndim, int free_axis
) noexcept:
    cdef int axis
    if a_ndim != b_ndim:
        return False
    for axis in range(a_ndim):
        if a[axis] != b[axis] and axis != free_axis:
            return False
    return True


cdef int joined_dtype(
    Call call, const Column* column, const Options* options, const Leaf* out, int free_axis,
    int64_t word, dict attrs,
) except -1:
    """Asks the rule about the first value, and about each that differs from it beside that one.

    Extents may differ on `free_axis`. `word` stands for the `attrs` that the rule depends on.
    """
    cdef const View* views = column.views
    cdef Leaf first, other
    cdef Key key
    cdef int64_t at
    cdef int dtype = NO_DTYPE, hidden
    leaf_at(call, column, 0, &first)
    for at in range(column.count):
        if at and not column.is_structured and views[at].dtype == views[0].dtype and agree(
            views[at].shape, views[at].ndim, views[0].shape, views[0].ndim, free_axis
        ):
            continue
        leaf_at(call, column, at, &other)
        hidden = MAX_RANK * agree(other.shape, other.ndim, first.shape, first.ndim, free_axis)
        start_leaf_key(&key, call, options, &first, column.in_tree)
        add_word(&key, word)
        add_word(&key, hidden | (1 + options.wanted[other.view.dtype]) << 8 | (at > 0) << 16)
        add_word(&key, out_word(out))
        add_leaf(&key, &first, hidden)
        add_leaf(&key, &other, hidden)
        add_operand_ranks(&key, options)
        dtype = recall(&key)
        if dtype == UNKNOWN:
            variables = [named(call, column.argument, &first, sample_at(column, 0))]
            if at:
                variables.append(named(call, column.argument, &other, sample_at(column, at)))
            inputs = with_out(call, {column.argument.decode(): variables}, out)
            dtype = consult(call, &key, inputs, rule_attrs(options) | attrs, column.in_tree)
    locate(call, column.argument, column.place)
    return dtype


cdef int offsets_along(Call call, const Column* column, int axis, Table* offsets) except -1:
    cdef int64_t total = 0, at
    offsets[0] = Table(new_table(call, column.count + 1), column.count + 1)
    offsets.items[0] = 0
    for at in range(column.count):
        total += column.views[at].shape[axis]
        if total >> 62:
            raise call.error(MemoryError, "no memory could hold the result")
        offsets.items[at + 1] = total
    return 0


cdef int place_alone(
    Call call, const Column* column, int64_t at, const Segments* segments, const View* dst,
    int leading_axes, const Effect* effect,
) except -1:
    """Gives a value a strided move of its own, to where its segment would have gone."""
    cdef View src = column.views[at], target = trailing(dst, leading_axes)
    cdef View operands[2]
    cdef Effect own = Effect(0, NULL, NULL)
    cdef int64_t length
    if segments.offsets != NULL:
        length = segments.offsets[at + 1] - segments.offsets[at]
        target = with_rows(call, &src, length, dst.dtype, dst.home)
        src.shape, src.size = target.shape, length * trailing(&src, 1).size
        target.size, target.flags = src.size, dst.flags
        target.byte_strides = dst.byte_strides + leading_axes - 1
        target.data = dst.data
        if segments.right_aligned == DST:
            target.data += (segments.width - length) * target.byte_strides[0]
    target.data = start_of(&segments.sides[DST], target.data, at)
    if effect != NULL:
        own.action = effect.action
        if effect.scale != NULL:
            own.scale = item_of(call, effect.scale, dst, at, &operands[0])
        if effect.shift != NULL:
            own.shift = item_of(call, effect.shift, dst, at, &operands[1])
    call.sample = sample_at(column, at)
    add_move(call, &target, &src, &own)
    call.sample = -1
    return 0


cdef View* item_of(
    Call call, const View* operand, const View* dst, int64_t at, View* item
) except NULL:
    broadcast(call, operand, dst, item)
    item.data += at * item.byte_strides[0]
    item[0] = trailing(item, 1)
    return item


cdef int place_items(
    Call call, const Column* column, Segments* segments, const View* dst, int leading_axes,
    const Effect* effect,
) except -1:
    """Adds the moves that put each value in its segment of `dst`.

    The contiguous values that are typed like the first share one move, through a table of their
    addresses.
    """
    cdef int64_t* addresses = new_table(call, column.count)
    cdef const View* views = column.views
    cdef View row = trailing(dst, leading_axes)
    cdef int64_t at
    row.dtype = views[0].dtype if column.count else dst.dtype
    lay_out(call, &row)
    row.data, row.flags = NULL, views[0].flags & ENCODING if column.count else 0
    row.home = device_of(views) if column.count else HOST
    for at in range(column.count):
        addresses[at] = <int64_t>views[at].data
        if views[at].size and not (
            views[at].dtype == row.dtype
            and views[at].flags & ENCODING == row.flags
            and device_of(&views[at]) == row.home
            and is_contiguous(&views[at])
        ):
            addresses[at] = ABSENT
            segments.has_absent = True
    segments.sides[SRC] = Side(addresses, 1, nbytes(&row), 0)
    add_segments(call, segments, dst, leading_axes, &row, effect)
    for at in range(column.count if segments.has_absent and dst.size else 0):
        if addresses[at] == ABSENT:
            place_alone(call, column, at, segments, dst, leading_axes, effect)
    return 0
