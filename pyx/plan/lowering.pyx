"""Turns pairs of views into strided moves, which a call collects or makes at once."""

from libc.stdint cimport int64_t
from libc.string cimport memset

from ..core.call cimport new_table, scratch
from ..core.dtypes cimport (
    FLOAT32,
    FLOAT64,
    INT32,
    INT64,
    UINT64,
    component,
    is_inexact,
    is_narrow_float,
    itemsize,
    may_not_fit,
    needs_float64,
)
from ..core.integers cimport multiply_overflows
from ..core.moves cimport ASSIGN, DST, OPERANDS, ROUND_TO_ODD, SCALE, SHIFT, SRC, Axis
from ..core.views cimport (
    ENCODING,
    GPU,
    MAX_RANK,
    WEAK,
    as_tuple,
    device_of,
    framework_of,
    is_contiguous,
    is_one_element,
    nbytes,
    product,
)
from ..gpu.lanes cimport gpu_scratch
from .running cimport raise_overflow, run_now


cdef void describe_transform(
    Call call, Transform* transform, const View** views, int action
) noexcept:
    cdef int dst = views[DST].dtype, src = views[SRC].dtype, operand
    cdef bint has_floats = False
    for operand in range(OPERANDS):
        if views[operand] != NULL:
            transform.dtypes[operand] = views[operand].dtype
            transform.flags[operand] = views[operand].flags & ENCODING
            has_floats |= is_inexact(views[operand].dtype)
    transform.action = action
    transform.has_scale = views[SCALE] != NULL
    transform.has_shift = views[SHIFT] != NULL
    cdef bint computes = action != ASSIGN or transform.has_scale or transform.has_shift
    if not computes and dst == src and transform.flags[DST] == transform.flags[SRC]:
        transform.bitwise = True
    elif not has_floats:
        transform.work = INT64 if max(itemsize(dst), itemsize(src)) == 8 else INT32
        transform.checks_range = not call.unsafe and may_not_fit(dst, src)
        if transform.checks_range and computes:
            transform.work = INT64
    elif computes:
        transform.work = FLOAT32
        if needs_float64(dst) or (needs_float64(src) and not views[SRC].flags & WEAK):
            transform.work = FLOAT64
    elif component(dst) == FLOAT32 or component(dst) == FLOAT64:
        transform.work = component(dst)
    else:
        transform.work = FLOAT64 if needs_float64(src) else FLOAT32
        if is_narrow_float(dst) and (src == INT64 or src == UINT64):
            transform.flags[SRC] |= ROUND_TO_ODD


cdef inline bint continues(const Axis* outer, const Axis* inner) noexcept:
    cdef int operand
    for operand in range(OPERANDS):
        if outer.byte_strides[operand] != inner.byte_strides[operand] * inner.extent:
            return False
    return True


cdef int collect_axes(Axis* axes, char** data, const View** views) noexcept:
    """Lists the non-unit axes by rising destination stride, each turned so that it is positive."""
    cdef const View* dst = views[DST]
    cdef int count = 0, back, operand, own, at
    cdef Axis axis
    for back in range(1, dst.ndim + 1):
        axis.extent = dst.shape[dst.ndim - back]
        if axis.extent <= 1:
            continue
        for operand in range(OPERANDS):
            axis.byte_strides[operand] = 0
            if views[operand] != NULL:
                own = views[operand].ndim - back
                if own >= 0 and views[operand].shape[own] != 1:
                    axis.byte_strides[operand] = views[operand].byte_strides[own]
        if axis.byte_strides[DST] < 0:
            for operand in range(OPERANDS):
                if axis.byte_strides[operand]:
                    data[operand] += (axis.extent - 1) * axis.byte_strides[operand]
                    axis.byte_strides[operand] = -axis.byte_strides[operand]
        at = count
        while at and axes[at - 1].byte_strides[DST] > axis.byte_strides[DST]:
            axes[at] = axes[at - 1]
            at -= 1
        axes[at] = axis
        count += 1
    return count


cdef inline bint is_flat(const View** views) noexcept:
    return (
        views[SRC].size == views[DST].size
        and is_contiguous(views[DST])
        and is_contiguous(views[SRC])
        and (views[SCALE] == NULL or views[SCALE].size == 1)
        and (views[SHIFT] == NULL or views[SHIFT].size == 1)
    )


cdef int describe_move(
    Call call, Move* move, const View* dst, const View* src, const Effect* effect
) except -1:
    """The other operands must broadcast to `dst`. With no effect, it is a plain assignment."""
    cdef const View* views[OPERANDS]
    cdef int operand, count, axis
    views[DST], views[SRC] = dst, src
    views[SCALE] = effect.scale if effect != NULL else NULL
    views[SHIFT] = effect.shift if effect != NULL else NULL
    memset(move, 0, sizeof(Move))
    if call.gpu is not None:
        views[SCALE] = beside(call, views[SCALE], dst)
        views[SHIFT] = beside(call, views[SHIFT], dst)
    describe_transform(call, &move.transform, views, effect.action if effect != NULL else ASSIGN)
    for operand in range(OPERANDS):
        if views[operand] != NULL:
            move.data[operand] = views[operand].data
            move.gpu_operands |= (device_of(views[operand]) == GPU) << operand
    move.size = dst.size
    move.phase = call.phase
    move.origin = call.place
    move.axes = <Axis*>scratch(call, max(dst.ndim, 1) * sizeof(Axis))
    move.ndim = 1
    count = 0 if dst.size == 0 or is_flat(views) else collect_axes(move.axes, move.data, views)
    if count == 0:
        memset(move.axes, 0, sizeof(Axis))
        move.axes.extent = dst.size
        move.axes.byte_strides[DST] = itemsize(dst.dtype)
        move.axes.byte_strides[SRC] = itemsize(src.dtype)
    for axis in range(1, count):
        if continues(&move.axes[axis], &move.axes[move.ndim - 1]):
            move.axes[move.ndim - 1].extent *= move.axes[axis].extent
        else:
            move.axes[move.ndim] = move.axes[axis]
            move.ndim += 1
    return 0


cdef Move* add_move(Call call, const View* dst, const View* src, const Effect* effect) except NULL:
    """Adds a move to the call. The pointer is good until the next one is added."""
    if call.move_count == call.move_capacity:
        call.moves = <Move*>call.grow(call.moves, &call.move_capacity, sizeof(Move))
    describe_move(call, &call.moves[call.move_count], dst, src, effect)
    call.move_count += 1
    return &call.moves[call.move_count - 1]


cdef int lay_out(Call call, View* view) except -1:
    """Gives a view with a shape and a dtype the strides and size of new C-contiguous storage."""
    cdef int64_t stride = itemsize(view.dtype)
    cdef bint overflows = False
    cdef int axis
    if view.ndim > MAX_RANK:
        raise call.error(ValueError, f"the result's rank would be {view.ndim}, over {MAX_RANK}")
    view.byte_strides = new_table(call, view.ndim)
    view.size = 1
    view.flags = 0
    for axis in range(view.ndim - 1, -1, -1):
        view.byte_strides[axis] = stride
        overflows |= multiply_overflows(stride, max(view.shape[axis], 1), &stride)
        if not overflows:
            view.size *= view.shape[axis]
    if overflows or stride >> 60:
        raise call.error(
            MemoryError, f"no memory could hold the shape {as_tuple(view.shape, view.ndim)}"
        )
    return 0


cdef int lay_out_scratch(Call call, View* view, int dtype, int device) except -1:
    """Points a view at uninitialised, contiguous scratch memory of its shape."""
    view.dtype, view.home = dtype, framework_of(view.home) | device
    lay_out(call, view)
    view.data = gpu_scratch(call, nbytes(view)) if device else <char*>scratch(call, nbytes(view))
    return 0


cdef int make_contiguous(Call call, View* view, int dtype, int device) except -1:
    """Copies a view to scratch memory now, and points it at the copy."""
    cdef View copy = view[0]
    cdef Move move
    lay_out_scratch(call, &copy, dtype, device)
    describe_move(call, &move, &copy, view, NULL)
    run_now(call, &move, 1)
    raise_overflow(call, &move, 1)
    view[0] = copy
    return 0


cdef int stage(Call call, View* view, int dtype, int device) except -1:
    """The same, but a broadcast axis stays broadcast."""
    cdef View copy = view[0]
    cdef int axis
    copy.shape = new_table(call, view.ndim)
    for axis in range(view.ndim):
        copy.shape[axis] = view.shape[axis]
        if view.byte_strides[axis] == 0:
            copy.shape[axis] = min(view.shape[axis], 1)
    copy.size = product(copy.shape, copy.ndim)
    make_contiguous(call, &copy, dtype, device)
    for axis in range(view.ndim):
        if copy.shape[axis] != view.shape[axis]:
            copy.byte_strides[axis] = 0
    copy.shape, copy.size, copy.flags = view.shape, view.size, view.flags & WEAK
    view[0] = copy
    return 0


cdef const View* beside(Call call, const View* operand, const View* dst) except? NULL:
    """An operand, or NULL, on the destination's device. A kernel takes a host's number as it is."""
    if operand == NULL or device_of(operand) == device_of(dst):
        return operand
    if device_of(dst) == GPU and is_one_element(operand):
        return operand
    cdef View* copy = <View*>scratch(call, sizeof(View))
    copy[0] = operand[0]
    stage(call, copy, operand.dtype, device_of(dst))
    return copy
