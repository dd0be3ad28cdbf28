"""The stages of an elementwise operator that writes in place: pair, read, check, lower."""

from cpython.ref cimport PyObject
from libc.stdint cimport int64_t

import numpy as np

from ..core.call cimport hold, locate, scratch
from ..core.dtypes cimport FLOAT64, is_inexact, is_narrow_float
from ..core.moves cimport ASSIGN, LERP
from ..core.views cimport MAX_RANK, TENSORMOVE, device_of, same_extents, same_view
from ..index.tables cimport read_vector, same_integers
from ..plan.aliasing cimport (
    LAST_WINS,
    ONCE_IF_SAME_SOURCE,
    PROCEEDS,
    SKIPPED,
    STAGED,
    Use,
    check_writable,
    resolve_aliasing,
)
from ..plan.lowering cimport Effect, add_move, beside, stage
from ..plan.options cimport (
    add_result_shape,
    effect_on,
    read_options,
    require_scaled_leaf,
    rule_attrs,
    start_leaf_key,
)
from ..plan.rule_cache cimport UNKNOWN, Key, add_leaf, add_word, consult, named, recall, type_word
from ..read.arrays cimport type_name
from ..read.autograd cimport mark_written
from ..read.leaves cimport has_data, kind_name, read_leaf
from ..read.numbers cimport read_number
from ..read.roles cimport DENSE, NUMBER, PADDED, SELECTED_ROWS, TEXT_OR_NONE, type_info
from ..read.trees cimport Node, flatten_tree, is_number_list, match_tree
from .densifying cimport lower_sparse

from .copies import tensor_move


cdef int pair_up(Call call, Pairing* pairing, object dst, object src) except -1:
    cdef int64_t index
    locate(call, "dst")
    flatten_tree(call, dst, &pairing.tree)
    pairing.sources = <PyObject**>scratch(call, pairing.tree.leaf_count * sizeof(PyObject*))
    locate(call, "src")
    if not pairing.tree.is_lone and type_info(src).role == NUMBER:
        for index in range(pairing.tree.leaf_count):
            pairing.sources[index] = hold(call, src)
        return 0
    return match_tree(call, &pairing.tree, src, pairing.sources)


cdef int read_source(Call call, object value, Pair* pair) except -1:
    if type(value) is list or type(value) is tuple:
        if has_data(&pair.dst) and is_number_list(call, value):
            # Like one Python int, a list of them suits any floating destination.
            try:
                value = np.asarray(value)
                if is_narrow_float(pair.dst.view.dtype) and value.dtype == int:
                    value = value.astype(float)
            except ValueError as error:
                raise call.relocated(error) from None
            hold(call, value)
    read_leaf(call, value, &pair.src)
    if pair.src.role == NUMBER and has_data(&pair.dst):
        # A number stands for a value just like the destination, but for its dtype.
        pair.src = pair.dst
        pair.src.value = <PyObject*>value
        read_number(call, value, pair.dst.view.dtype, &pair.src.view)
    return 0


cdef int read_pairs(Call call, Pairing* pairing) except -1:
    cdef const Node* node = pairing.tree.first_leaf
    cdef int64_t index
    pairing.pairs = <Pair*>scratch(call, pairing.tree.leaf_count * sizeof(Pair))
    for index in range(pairing.tree.leaf_count):
        locate(call, "dst", &node.place)
        read_leaf(call, <object>node.value, &pairing.pairs[index].dst)
        call.argument = "src"
        read_source(call, <object>pairing.sources[index], &pairing.pairs[index])
        node = node.next_leaf
    return 0


cdef int check_plain_pair(Call call, const Pair* pair) except -1:
    """Checks a pair of which a side is a number, a string or None."""
    dst, src = <object>pair.dst.value, <object>pair.src.value
    if has_data(&pair.dst):
        locate(call, "src", pair.src.place)
        raise call.error(TypeError, f"expected an array or a number, got {type_name(src)}")
    locate(call, "dst", pair.dst.place)
    if pair.dst.role != NUMBER and pair.dst.role != TEXT_OR_NONE:
        raise call.error(TypeError, f"expected an array, got {type_name(dst)}")
    if has_data(&pair.src) or not (dst == src or (dst != dst and src != src)):
        found = kind_name(&pair.src) if has_data(&pair.src) else repr(src)
        raise call.error(ValueError, f"{dst!r} cannot be written, and its source is {found}")
    return 0


cdef int check_same_structure(Call call, const Pair* pair) except -1:
    dst, src = <object>pair.dst.value, <object>pair.src.value
    locate(call, "src", pair.src.place)
    if pair.dst.role != pair.src.role:
        raise call.error(TypeError, f"expected {kind_name(&pair.dst)}, got {kind_name(&pair.src)}")
    if dst._settings != src._settings:
        raise call.error(ValueError, f"expected settings {dst._settings}, got {src._settings}")
    for ours, theirs in zip(dst._structure, src._structure):
        if not same_integers(call, ours, theirs):
            raise call.error(ValueError, f"its {src._structure_name} differ from the destination's")
    if pair.dst.view.ndim != pair.src.view.ndim or not same_extents(
        pair.dst.view.shape, pair.src.view.shape, pair.dst.view.ndim
    ):
        raise call.error(ValueError, "its data differs in shape from the destination's")
    return 0


cdef inline bint have_same_shape(const Pair* pair) noexcept:
    return pair.dst.ndim == pair.src.ndim and same_extents(
        pair.dst.shape, pair.src.shape, pair.dst.ndim
    )


cdef int check_rule(Call call, const Pair* pair, const Request* request, bint in_tree) except -1:
    cdef const Leaf* dst = &pair.dst
    cdef const Leaf* src = &pair.src
    cdef Key key
    cdef bint alike = have_same_shape(pair)
    start_leaf_key(&key, call, &request.options, src, in_tree)
    add_word(&key, alike)
    add_leaf(&key, dst, MAX_RANK if alike else 0)
    add_leaf(&key, src, MAX_RANK if alike else 0)
    add_result_shape(&key, &request.options, dst.shape, dst.ndim)
    if recall(&key) == UNKNOWN:
        inputs = {"dst": [named(call, "dst", dst)], "src": [named(call, "src", src)]}
        # The weight has been checked already, and no rule depends on its value.
        consult(call, &key, inputs, rule_attrs(&request.options) | {"weight": 0}, in_tree)
    return 0


cdef int check_pair(
    Call call, const Pair* pair, const Request* request, bint in_tree, int64_t* accepted
) except -1:
    """`accepted` holds the types of the last pair that the rule took regardless of its shape."""
    cdef const Leaf* dst = &pair.dst
    cdef const Leaf* src = &pair.src
    if not (has_data(dst) and has_data(src)):
        return check_plain_pair(call, pair)
    if not have_same_shape(pair) or has_array_operand(&request.options):
        check_rule(call, pair, request, in_tree)
    elif type_word(dst) != accepted[0] or type_word(src) != accepted[1]:
        check_rule(call, pair, request, in_tree)
        accepted[0], accepted[1] = type_word(dst), type_word(src)
    if (dst.role != DENSE or src.role == PADDED) and not src.view.flags & WEAK:
        check_same_structure(call, pair)
    locate(call, "dst", dst.place)
    if <object>dst.elements is None:
        raise call.error(ValueError, "a SparseMatrix without values cannot be a destination")
    return check_writable(call, &dst.view)


cdef inline bint is_moved(const Pair* pair) noexcept:
    return has_data(&pair.dst) and pair.dst.view.size


cdef inline bint is_read_apart(const Pair* pair, bint is_elementwise) noexcept:
    """Whether the source needs a verdict. An element may be read and then written in place."""
    return (
        pair.src.view.size
        and not pair.src.view.flags & WEAK
        and not (
            is_elementwise
            and pair.src.role == pair.dst.role
            and same_view(&pair.src.view, &pair.dst.view)
        )
    )


cdef inline bint densifies(const Pair* pair) noexcept:
    return pair.dst.role == DENSE and pair.src.role >= SELECTED_ROWS


cdef inline const View* identity_of(Call call, const Pair* pair) except NULL:
    """A view that is the same for two pairs only if their sources are."""
    if not densifies(pair):
        return &pair.src.view
    cdef View* identity = <View*>scratch(call, sizeof(View))
    cdef View indices
    identity[0] = pair.src.view
    addresses = [<size_t>identity.data, (<object>pair.src.value)._settings]
    for array in (<object>pair.src.value)._structure:
        read_vector(call, array, &indices)
        addresses.append(<size_t>indices.data)
    identity.data = <char*><Py_ssize_t>hash(tuple(addresses))
    return identity


cdef inline bint is_array(bint present, const View* operand) noexcept:
    return present and operand.size and not operand.flags & WEAK


cdef int find_overlaps(
    Call call, Pairing* pairing, const Request* request, bint is_elementwise
) except -1:
    cdef const Options* options = &request.options
    cdef Use* uses = <Use*>scratch(call, (2 * pairing.tree.leaf_count + 2) * sizeof(Use))
    cdef Use* use = uses
    cdef Pair* pair
    cdef int64_t index
    cdef bint assigns = request.action == ASSIGN
    cdef bint reads_scale = is_array(options.has_scale, &options.scale_view)
    cdef bint reads_shift = is_array(options.has_shift, &options.shift_view)
    if reads_scale:
        use.view, use.source = &options.scale_view, NULL
        use += 1
    if reads_shift:
        use.view, use.source = &options.shift_view, NULL
        use += 1
    for index in range(pairing.tree.leaf_count):
        pair = &pairing.pairs[index]
        pair.is_skipped = not is_moved(pair)
        pair.is_staged = not pair.is_skipped and is_read_apart(pair, is_elementwise)
        if not pair.is_skipped:
            use[0] = Use(&pair.dst.view, identity_of(call, pair), pair.dst.place, PROCEEDS)
            use += 1
        if pair.is_staged:
            use[0] = Use(&pair.src.view, NULL, pair.src.place, PROCEEDS)
            use += 1

    locate(call, "dst")
    resolve_aliasing(call, uses, use - uses, LAST_WINS if assigns else ONCE_IF_SAME_SOURCE)
    pairing.stages_scale = reads_scale and uses[0].verdict == STAGED
    pairing.stages_shift = reads_shift and uses[reads_scale].verdict == STAGED
    use = uses + reads_scale + reads_shift
    for index in range(pairing.tree.leaf_count):
        pair = &pairing.pairs[index]
        if not pair.is_skipped:
            pair.is_skipped = use.verdict == SKIPPED
            use += 1
        if pair.is_staged:
            pair.is_staged = use.verdict == STAGED
            use += 1
    return 0


cdef int check_pairs(Call call, Pairing* pairing, const Request* request) except -1:
    cdef bint in_tree = not pairing.tree.is_lone, is_scaled = not in_tree
    cdef const Pair* pair
    cdef int64_t index
    cdef int64_t[2] accepted = [-1, -1]
    for index in range(pairing.tree.leaf_count):
        pair = &pairing.pairs[index]
        check_pair(call, pair, request, in_tree, accepted)
        is_scaled |= has_data(&pair.dst) and is_inexact(pair.dst.view.dtype)
    require_scaled_leaf(call, &request.options, is_scaled)
    return find_overlaps(call, pairing, request, True)


cdef int lower_pair(Call call, const Pair* pair, const Request* request, bint in_tree) except -1:
    cdef const View* dst = &pair.dst.view
    cdef View src = pair.src.view
    cdef Effect effect = effect_on(&request.options, request.action, dst.dtype, in_tree)
    cdef Leaf sparse
    cdef double weight
    if request.action == LERP:
        weight = (<double*>request.weight.data)[0]
        if weight == 1 or not is_inexact(dst.dtype):
            effect.action = ASSIGN
        elif weight == 0:
            return 0
        else:
            effect.scale = &request.weight
    locate(call, "src", pair.src.place)
    if pair.is_staged:
        stage(call, &src, src.dtype, device_of(&src))
    if densifies(pair):
        sparse = pair.src
        sparse.view = src
        return lower_sparse(call, dst, &sparse, &effect)
    if effect.action == ASSIGN and effect.scale == NULL and effect.shift == NULL:
        # Convert a scalar once, and what is left is a fill.
        if src.size == 1 and dst.size > 1 and src.dtype != dst.dtype:
            stage(call, &src, dst.dtype, device_of(&src))
    # A source that is broadcast crosses to the other device before it grows.
    add_move(call, dst, beside(call, &src, dst) if src.size < dst.size else &src, &effect)
    return 0


cdef int lower_pairs(Call call, const Pairing* pairing, Request* request) except -1:
    cdef Options* options = &request.options
    cdef const Pair* pair
    cdef int64_t index
    call.writes_in_place = True
    if pairing.stages_scale:
        stage(call, &options.scale_view, options.scale_view.dtype, device_of(&options.scale_view))
    if pairing.stages_shift:
        stage(call, &options.shift_view, options.shift_view.dtype, device_of(&options.shift_view))
    for index in range(pairing.tree.leaf_count):
        pair = &pairing.pairs[index]
        if not pair.is_skipped:
            lower_pair(call, pair, request, not pairing.tree.is_lone)
        if has_data(&pair.dst):
            mark_written(call, <object>pair.dst.elements, &pair.dst.view)
    return 0


cdef int read_weight(Call call, object weight, View* view) except -1:
    locate(call, "weight")
    if type(weight) is not float:
        if type_info(weight).role == DENSE and type_info(weight).framework == TENSORMOVE:
            weight = tensor_move(weight, framework="numpy")
        if isinstance(weight, (str, complex, np.complexfloating)) or getattr(weight, "ndim", 0):
            raise call.error(TypeError, f"expected one real number, got {type_name(weight)}")
        if getattr(weight, "requires_grad", False):
            read_leaf(call, weight, <Leaf*>scratch(call, sizeof(Leaf)))
        try:
            weight = float(weight)
        except TypeError as error:
            raise call.relocated(error) from None
    return read_number(call, weight, FLOAT64, view)


cdef int read_request(
    Call call, Request* request, int action, object scale, object shift, object casting
) except -1:
    """For LERP, `scale` is the weight."""
    request.action = action
    if action != LERP:
        return read_options(call, &request.options, casting, scale, shift)
    read_options(call, &request.options, casting)
    return read_weight(call, scale, &request.weight)
