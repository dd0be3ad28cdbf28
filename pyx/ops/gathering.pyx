"""`take`: rows of dense values, sequences of ragged ones, and rows of sparse matrices."""

from tensormove.values.ragged import LoDTensor

from ..core.call cimport begin_on, locate
from ..core.dtypes cimport is_inexact
from ..core.moves cimport ASSIGN, SRC, Segments
from ..core.views cimport MAX_RANK, trailing
from ..index.selections cimport (
    Index,
    check_bounds,
    indexed_side,
    publish_levels,
    read_index,
    select,
    shape_picked,
)
from ..index.tables cimport index_dtype_for, index_home, publish, read_vector
from ..plan.options cimport (
    Options,
    add_operand_ranks,
    effect_on,
    read_options,
    read_result_options,
    require_scaled_leaf,
    result_home,
    rule_attrs,
    start_leaf_key,
)
from ..plan.outputs cimport (
    Outputs,
    finish_tree,
    new_structured,
    out_word,
    output_at,
    protect_sources,
    read_outputs,
    result_in,
    stack_of,
    will_read,
    with_out,
    with_rows,
)
from ..plan.results cimport allocate
from ..plan.rule_cache cimport UNKNOWN, Key, add_leaf, add_word, consult, named, recall
from ..plan.running cimport run_moves
from ..plan.segments cimport add_segments, new_segments
from ..read.leaves cimport as_csr, require_unpadded_data
from ..read.roles cimport DENSE, RAGGED
from ..read.trees cimport NUMBER_LISTS, Tree, flatten_tree, listed
from .copies cimport read_leaves, stays_pattern, with_elements

from .differentiable import differentiable


cdef int taken_dtype(
    Call call, const Leaf* src, const Index* index, const Options* options, const Leaf* out,
    bint in_tree,
) except -1:
    cdef Key key
    start_leaf_key(&key, call, options, src, in_tree)
    add_leaf(&key, src, MAX_RANK)
    add_leaf(&key, &index.leaf, MAX_RANK)
    add_word(&key, index.axes)
    add_word(&key, out_word(out))
    add_operand_ranks(&key, options)
    cdef int dtype = recall(&key)
    if dtype == UNKNOWN:
        inputs = {
            "src": [named(call, "src", src)],
            "index": [named(call, "index", &index.leaf)] * index.axes,
        }
        dtype = consult(call, &key, with_out(call, inputs, out), rule_attrs(options), in_tree)
    locate(call, "src", src.place)
    return dtype


cdef object take_dense(
    Call call, const View* src, const Index* index, int dtype, int home, const Effect* effect,
    const Leaf* out,
):
    cdef Segments* rows = new_segments(call, index.tables[0].count, NULL)
    cdef View row = trailing(src, index.axes)
    cdef View result = View(NULL, NULL, NULL, 0, 0, dtype, 0, home)
    indexed_side(call, &rows.sides[SRC], index, src)
    shape_picked(call, &result, &row, index)
    array = result_in(call, &result, out)
    add_segments(call, rows, &result, index.leaf.ndim, &row, effect)
    return with_elements(call, &index.leaf, array, result.home)


cdef object gather_rows(
    Call call, const View* row, Side side, int64_t count, int dtype, int home
):
    """A new array of `count` rows like the given one, from the places that `side` gives."""
    cdef View result = stack_of(call, row, count)
    cdef Segments* rows = new_segments(call, count, NULL)
    result.dtype, result.home = dtype, home
    array = allocate(call, &result)
    rows.sides[SRC] = side
    add_segments(call, rows, &result, 1, row, NULL)
    return array


cdef object gather_segments(
    Call call, const View* src, Table starts, const Selection* selection, int dtype, int home,
    const Effect* effect, const Leaf* out,
):
    """An array of the selected sequences' rows, end to end."""
    cdef Segments* segments = new_segments(call, starts.count, selection.offsets)
    cdef View row = trailing(src, 1)
    cdef View result = with_rows(call, src, selection.offsets[starts.count], dtype, home)
    segments.sides[SRC] = Side(selection.starts, src.byte_strides[0], src.byte_strides[0], 0)
    array = result_in(call, &result, out)
    add_segments(call, segments, &result, 1, &row, effect)
    return array


cdef object take_structured(
    Call call, const Leaf* src, const Index* index, int dtype, int home, const Effect* effect,
    const Leaf* out,
):
    value = <object>src.value
    cdef tuple structure = value._structure
    cdef int64_t count = len(structure[0]) - 1, rows = src.view.shape[0]
    cdef Selection selection
    cdef View indices, indptr
    check_bounds(call, index, &count)
    cdef Table chosen = index.tables[0]
    if src.role == RAGGED:
        select(call, &selection, structure, rows, chosen)
        data = gather_segments(call, &src.view, chosen, &selection, dtype, home, effect, out)
        home = home if out == NULL else out.view.home
        levels = publish_levels(call, selection.levels, selection.depth, home)
        return new_structured(LoDTensor, data, levels, ())

    read_vector(call, structure[0], &indptr)
    read_vector(call, structure[1], &indices)
    select(call, &selection, structure[:1], min(rows, indices.size), chosen)
    cdef int64_t total = selection.offsets[chosen.count]
    values = None
    if not stays_pattern(src, dtype, effect):
        values = gather_segments(
            call, &src.view, chosen, &selection, dtype, home, effect, NULL
        )
    structure = (
        publish(call, selection.levels[0], index_dtype_for(indptr.dtype, total), home),
        gather_segments(
            call, &indices, chosen, &selection, index_dtype_for(indices.dtype, total),
            index_home(home), NULL, NULL,
        ),
    )
    return new_structured(type(value), values, structure, ((chosen.count, src.shape[1]), "csr"))


cdef object take_tree(Call call, object src, object index_value, object out, Options* options):
    cdef Tree tree
    cdef Index index
    cdef Outputs outputs
    cdef Effect effect
    cdef int64_t at
    cdef int dtype, home
    locate(call, "src")
    flatten_tree(call, src, &tree, NUMBER_LISTS)
    cdef Leaf* leaves = read_leaves(call, "src", &tree)
    cdef bint is_scaled = tree.is_lone
    cdef list results = [], were_csc = []
    read_index(call, index_value, &index)
    read_outputs(call, &outputs, out, &tree)
    for at in range(tree.leaf_count):
        require_unpadded_data(call, "src", &leaves[at])
        if as_csr(call, &leaves[at]):
            were_csc.append(at)
        will_read(call, &outputs, &leaves[at].view, 1)
    protect_sources(call, &outputs, options)

    for at in range(tree.leaf_count):
        dtype = taken_dtype(
            call, &leaves[at], &index, options, output_at(&outputs, at), not tree.is_lone
        )
        home = result_home(options, leaves[at].view.home)
        effect = effect_on(options, ASSIGN, dtype, not tree.is_lone)
        is_scaled |= is_inexact(dtype)
        if leaves[at].role == DENSE:
            result = take_dense(
                call, &leaves[at].view, &index, dtype, home, &effect, output_at(&outputs, at)
            )
        else:
            result = take_structured(
                call, &leaves[at], &index, dtype, home, &effect, output_at(&outputs, at)
            )
        results.append(result)
    require_scaled_leaf(call, options, is_scaled)
    run_moves(call)
    return finish_tree(call, &tree, results, were_csc, out)


@differentiable
def take(
    src, index, *, out=None, scale=None, shift=None, dtype=None, device=None, framework=None,
    casting="same_kind", stream=None, validate=True,
):
    """The rows, or sequences, of a value or tree at `index`, times `scale` plus `shift`.

    For dense values `index` may have any shape, be ragged, or be a tuple of arrays for the
    leading axes. Negative indices are refused.
    """
    cdef Call call = begin_on("take", stream, validate)
    cdef Options options
    read_options(call, &options, casting, scale, shift)
    read_result_options(call, &options, dtype, device, framework)
    return take_tree(call, listed(src), index, out, &options)
