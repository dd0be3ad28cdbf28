"""Sparse values into dense ones: `to_dense`, and the sparse sources of the `*_to` operators."""

from ..core.call cimport begin_on, hold
from ..core.dtypes cimport numpy_dtype
from ..core.moves cimport ASSIGN, LERP, Side
from ..core.views cimport NUMPY, device_of, trailing
from ..index.patterns cimport entry_places, rows_side
from ..plan.lowering cimport add_move, stage
from ..plan.options cimport Options, read_options, read_result_options, result_home
from ..plan.reductions cimport add_in_order, add_summed, sum_dtype
from ..plan.results cimport allocate, deliver
from ..plan.running cimport run_moves
from ..plan.segments cimport broadcast
from ..read.arrays cimport read_array
from ..read.leaves cimport read_argument
from ..read.roles cimport DENSE, SELECTED_ROWS
from .copies cimport copied_dtype

# All bits clear, which is zero in every dtype.
cdef double[2] zero = [0, 0]


cdef int through_dense(Call call, const View* dst, const Leaf* src, const Effect* effect) except -1:
    """For an effect that changes more than the stored entries, or that varies with position."""
    cdef View dense
    dtype = numpy_dtype(sum_dtype(dst.dtype, src.view.dtype))
    array = to_dense(
        <object>src.value, dtype=dtype, framework="tensormove", casting="unsafe",
        validate=not call.skips_validation,
    )
    read_array(call, <object>hold(call, array), &dense)
    add_move(call, dst, &dense, effect)
    return 0


cdef bint take_row_scale(Call call, Effect* effect, View* row, const View* dst, int axes) except -1:
    """Narrows the scale to one row, unless it differs from one row to the next."""
    cdef int axis
    if effect.scale == NULL:
        return True
    broadcast(call, effect.scale, dst, row)
    for axis in range(axes):
        if row.byte_strides[axis] and row.shape[axis] > 1:
            return False
    row[0] = trailing(row, axes)
    effect.scale = row
    return True


cdef int lower_sparse(Call call, const View* dst, const Leaf* src, const Effect* effect) except -1:
    cdef int axes = 1 if src.role == SELECTED_ROWS else 2
    cdef View nothing = View(<char*>zero, NULL, NULL, 1, 0, dst.dtype, 0, NUMPY)
    cdef View dst_row = trailing(dst, axes), elements = src.view, scale
    cdef Side places
    cdef Effect on_rows = effect[0]
    cdef bint is_unique = False
    if effect.action == LERP or effect.shift != NULL:
        return through_dense(call, dst, src, effect)
    if not take_row_scale(call, &on_rows, &scale, dst, axes):
        return through_dense(call, dst, src, effect)
    if src.role == SELECTED_ROWS:
        places = rows_side(call, src, device_of(dst))
        places.byte_stride = dst.byte_strides[0]
    else:
        is_unique = entry_places(call, src, dst, &places)
    if device_of(&elements) != device_of(dst):
        stage(call, &elements, elements.dtype, device_of(dst))
    cdef View src_row = trailing(&elements, 1)
    cdef Side entries = Side(NULL, elements.byte_strides[0], 0, 0)
    if effect.action == ASSIGN:
        add_move(call, dst, &nothing, NULL)
        call.phase += 1
    if is_unique:
        add_in_order(call, places, &dst_row, entries, &src_row, src.view.shape[0], &on_rows, True)
    else:
        add_summed(call, places, &dst_row, entries, &src_row, src.view.shape[0], &on_rows)
    call.phase -= effect.action == ASSIGN
    return 0


def to_dense(
    x, *, dtype=None, device=None, framework=None, casting="same_kind", stream=None, validate=True
):
    """A sparse value as a dense array. Repeated entries are summed."""
    cdef Call call = begin_on("to_dense", stream, validate)
    cdef Effect effect = Effect(ASSIGN, NULL, NULL)
    cdef Options options
    cdef Leaf leaf
    read_options(call, &options, casting)
    read_result_options(call, &options, dtype, device, framework)
    read_argument(call, "x", x, &leaf)
    cdef View result = View(NULL, leaf.shape, NULL, 0, leaf.ndim, 0, 0, NUMPY)
    result.dtype = copied_dtype(call, "x", &leaf, &options, False)
    result.home = result_home(&options, leaf.view.home)
    array = allocate(call, &result)
    if leaf.role == DENSE:
        add_move(call, &result, &leaf.view, NULL)
    else:
        lower_sparse(call, &result, &leaf, &effect)
    run_moves(call)
    return deliver(call, array)
