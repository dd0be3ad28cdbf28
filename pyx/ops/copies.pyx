"""`assign` and `tensor_move`: deep copies."""

from libc.stdint cimport int64_t

from ..core.call cimport begin_on, locate, scratch
from ..core.dtypes cimport is_inexact
from ..core.moves cimport ASSIGN
from ..core.views cimport MAX_RANK, View
from ..index.tables cimport copy_indices, read_vector
from ..plan.aliasing cimport find_ties
from ..plan.lowering cimport add_move
from ..plan.options cimport (
    add_result_shape,
    effect_on,
    read_options,
    read_result_options,
    require_scaled_leaf,
    result_home,
    rule_attrs,
    start_leaf_key,
)
from ..plan.results cimport allocate, deliver
from ..plan.rule_cache cimport UNKNOWN, Key, add_leaf, consult, named, recall
from ..plan.running cimport run_moves
from ..read.arrays cimport type_name
from ..read.leaves cimport has_data, read_leaf
from ..read.numbers cimport as_value
from ..read.roles cimport DENSE, DESCRIPTION, type_info
from ..read.trees cimport Node, flatten_tree, listed, rebuild_tree

from .differentiable import differentiable


cdef Leaf* read_leaves(Call call, const char* argument, const Tree* tree) except NULL:
    cdef Leaf* leaves = <Leaf*>scratch(call, tree.leaf_count * sizeof(Leaf))
    cdef const Node* node = tree.first_leaf
    cdef int64_t index
    for index in range(tree.leaf_count):
        locate(call, argument, &node.place)
        if node.role == DESCRIPTION:
            raise call.error(TypeError, "expected a value, got its VarDesc; see tensormove.infer")
        value = <object>node.value
        read_leaf(call, as_value(call, value) if type(value) is list else value, &leaves[index])
        node = node.next_leaf
    return leaves


cdef int copied_dtype(
    Call call, const char* argument, const Leaf* leaf, const Options* options, bint in_tree
) except -1:
    """Asks the rule of an operator whose one input may have any shape."""
    cdef Key key
    start_leaf_key(&key, call, options, leaf, in_tree)
    add_leaf(&key, leaf, MAX_RANK)
    add_result_shape(&key, options, leaf.shape, leaf.ndim)
    cdef int dtype = recall(&key)
    if dtype == UNKNOWN:
        inputs = {argument.decode(): [named(call, argument, leaf)]}
        dtype = consult(call, &key, inputs, rule_attrs(options), in_tree)
    locate(call, argument, leaf.place)
    return dtype


cdef tuple copy_structure(Call call, tuple structure, int home):
    cdef View view
    copies = []
    for array in structure:
        read_vector(call, array, &view)
        copies.append(copy_indices(call, &view, view.dtype, home))
    return tuple(copies)


cdef object with_elements(Call call, const Leaf* leaf, object elements, int home):
    """A value like the leaf's, over new elements and with its own copy of the structure."""
    if leaf.role == DENSE:
        return elements
    value = <object>leaf.value
    return value._like(elements, copy_structure(call, value._structure, home))


cdef const int64_t* ties_among(Call call, const Leaf* leaves, int64_t count) except NULL:
    cdef const View** views = <const View**>scratch(call, count * sizeof(View*))
    cdef int64_t index
    for index in range(count):
        views[index] = NULL
        if has_data(&leaves[index]) and <object>leaves[index].elements is not None:
            views[index] = &leaves[index].view
    return find_ties(call, views, count)


cdef object copy_tree(
    Call call, const char* argument, object value, Options* options, bint keep_ties
):
    cdef Tree tree
    cdef const Leaf* leaf
    cdef View result
    cdef Effect effect
    cdef int64_t index
    locate(call, argument)
    flatten_tree(call, value, &tree)
    cdef Leaf* leaves = read_leaves(call, argument, &tree)
    cdef const int64_t* ties = ties_among(call, leaves, tree.leaf_count) if keep_ties else NULL
    cdef bint is_scaled = tree.is_lone and has_data(leaves)
    cdef list arrays = [None] * tree.leaf_count

    for index in range(tree.leaf_count):
        leaf = &leaves[index]
        if not has_data(leaf):
            continue
        result = leaf.view
        result.dtype = copied_dtype(call, argument, leaf, options, not tree.is_lone)
        result.home = result_home(options, leaf.view.home)
        effect = effect_on(options, ASSIGN, result.dtype, not tree.is_lone)
        is_scaled |= is_inexact(result.dtype)
        if is_tied(leaves, ties, index, options) or stays_pattern(leaf, result.dtype, &effect):
            continue
        arrays[index] = allocate(call, &result)
        add_move(call, &result, &leaf.view, &effect)
    require_scaled_leaf(call, options, is_scaled)
    run_moves(call)

    cdef list results = []
    cdef int home
    for index in range(tree.leaf_count):
        leaf = &leaves[index]
        if not has_data(leaf):
            results.append(<object>leaf.value)
            continue
        home = result_home(options, leaf.view.home)
        if is_tied(leaves, ties, index, options):
            arrays[index] = arrays[ties[index]]
        elif arrays[index] is not None:
            arrays[index] = deliver(call, arrays[index])
        results.append(with_elements(call, leaf, arrays[index], home))
    return rebuild_tree(&tree, results)


cdef inline bint is_tied(
    const Leaf* leaves, const int64_t* ties, int64_t index, const Options* options
) noexcept:
    """Whether an earlier leaf's copy serves for this one too."""
    return ties != NULL and ties[index] != index and (
        result_home(options, leaves[index].view.home)
        == result_home(options, leaves[ties[index]].view.home)
    )


@differentiable
def assign(
    src, *, keep_ties=False, scale=None, shift=None, dtype=None, device=None, framework=None,
    casting="same_kind", stream=None,
):
    """A deep copy of any value or tree, `src * scale + shift`, in new C-contiguous storage.

    With `keep_ties`, leaves that were one view stay one.
    """
    cdef Call call = begin_on("assign", stream)
    cdef Options options
    read_options(call, &options, casting, scale, shift)
    read_result_options(call, &options, dtype, device, framework)
    return copy_tree(call, "src", listed(src), &options, keep_ties)


@differentiable
def tensor_move(x, *, dtype=None, device=None, framework=None, casting="same_kind", stream=None):
    """A copy of one dense value, in new C-contiguous storage."""
    cdef Call call = begin_on("tensor_move", stream)
    cdef Options options
    read_options(call, &options, casting)
    read_result_options(call, &options, dtype, device, framework)
    if type_info(x).role != DENSE:
        locate(call, "x")
        raise call.error(TypeError, f"expected a dense array, got {type_name(x)}")
    return copy_tree(call, "x", x, &options, False)
