"""`scatter_to`: writes rows at indices."""

from libc.stdint cimport int64_t

from ..core.call cimport Call, begin_on, locate
from ..core.moves cimport ADD, ASSIGN, Side
from ..core.views cimport MAX_RANK, WEAK, View, device_of, same_shape, trailing
from ..index.selections cimport Index, indexed_side, read_index, shape_picked
from ..plan.aliasing cimport check_writable
from ..plan.lowering cimport Effect, make_contiguous, stage
from ..plan.options cimport rule_attrs, start_leaf_key
from ..plan.reductions cimport add_in_order, add_summed
from ..plan.rule_cache cimport UNKNOWN, Key, add_leaf, add_word, consult, named, recall
from ..plan.running cimport run_moves
from ..plan.segments cimport broadcast, side_along
from ..read.autograd cimport mark_written
from ..read.leaves cimport Leaf, require_unpadded_data
from ..read.roles cimport DENSE
from ..read.trees cimport listed
from .pairs cimport (
    Pair,
    Pairing,
    Request,
    find_overlaps,
    pair_up,
    read_pairs,
    read_request,
)


cdef int check_rows(
    Call call, const Pair* pair, const Index* index, const Request* request, bint in_tree
) except -1:
    cdef Leaf src = pair.src
    cdef View row, rows
    cdef Key key
    require_unpadded_data(call, "dst", &pair.dst)
    require_unpadded_data(call, "src", &src)
    row = trailing(&pair.dst.view, min(index.axes, pair.dst.view.ndim))
    shape_picked(call, &rows, &row, index)
    if src.view.flags & WEAK:
        src.shape, src.ndim = NULL, 0
        src.role = DENSE
        src.lod_level = 0
    cdef int hidden = MAX_RANK if src.view.flags & WEAK or same_shape(&rows, &src.view) else 0
    start_leaf_key(&key, call, &request.options, &src, in_tree)
    add_word(&key, index.axes | hidden << 8)
    add_leaf(&key, &pair.dst, hidden)
    add_leaf(&key, &src, hidden)
    add_leaf(&key, &index.leaf, hidden)
    if recall(&key) == UNKNOWN:
        inputs = {
            "dst": [named(call, "dst", &pair.dst)],
            "index": [named(call, "index", &index.leaf)] * index.axes,
            "src": [named(call, "src", &src)],
        }
        consult(call, &key, inputs, rule_attrs(&request.options), in_tree)
    locate(call, "dst", pair.dst.place)
    return check_writable(call, &pair.dst.view)


cdef int lower_rows(Call call, const Pair* pair, const Index* index, int action) except -1:
    cdef View src = pair.src.view, rows
    cdef View dst_row = trailing(&pair.dst.view, index.axes)
    cdef Effect effect = Effect(action, NULL, NULL)
    cdef Side dst_side, src_side
    locate(call, "dst", pair.dst.place)
    indexed_side(call, &dst_side, index, &pair.dst.view)
    if pair.is_skipped:
        return 0
    locate(call, "src", pair.src.place)
    # Rows are summed where they will be added.
    cdef int device = device_of(&dst_row if action == ADD else &src)
    if pair.is_staged or device != device_of(&src):
        stage(call, &src, src.dtype, device)
    cdef int64_t count = index.tables[0].count
    shape_picked(call, &rows, &dst_row, index)
    rows.size = count * dst_row.size
    broadcast(call, &src, &rows, &src)
    side_along(call, &src_side, &src, index.leaf.ndim)
    if action == ADD and dst_side.gpu_bound and src_side.index != NULL:
        make_contiguous(call, &src, src.dtype, device)
        side_along(call, &src_side, &src, index.leaf.ndim)
    src = trailing(&src, index.leaf.ndim)
    if action == ADD:
        return add_summed(call, dst_side, &dst_row, src_side, &src, count, &effect)
    return add_in_order(call, dst_side, &dst_row, src_side, &src, count, &effect)


def scatter_to(dst, index, src, *, mode="assign", casting="same_kind", stream=None, validate=True):
    """Writes the rows of `src` to the rows `index` of `dst`, and returns `dst`.

    Where an index repeats the last row wins, or with `mode="add"` they all add.
    """
    cdef Call call = begin_on("scatter_to", stream, validate)
    cdef Request request
    cdef Pairing pairing
    cdef Index rows
    cdef const Pair* pair
    cdef int64_t at
    if mode != "assign" and mode != "add":
        raise call.error(ValueError, f"expected mode 'assign' or 'add', got {mode!r}")
    read_request(call, &request, ASSIGN if mode == "assign" else ADD, None, None, casting)
    dst = listed(dst)
    pair_up(call, &pairing, dst, listed(src))
    read_pairs(call, &pairing)
    read_index(call, index, &rows)
    for at in range(pairing.tree.leaf_count):
        check_rows(call, &pairing.pairs[at], &rows, &request, not pairing.tree.is_lone)
    find_overlaps(call, &pairing, &request, False)
    call.writes_in_place = True
    for at in range(pairing.tree.leaf_count):
        pair = &pairing.pairs[at]
        lower_rows(call, pair, &rows, request.action)
        mark_written(call, <object>pair.dst.elements, &pair.dst.view)
    run_moves(call)
    return dst
