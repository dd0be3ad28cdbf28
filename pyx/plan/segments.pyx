"""Lowers to moves of row segments."""

from libc.string cimport memset

from ..core.call cimport new_table, reserve_axes, scratch
from ..core.moves cimport DST, SCALE, SHIFT, Move
from ..core.views cimport as_tuple, product, trailing
from .lowering cimport add_move, beside, describe_move


cdef int broadcast(Call call, const View* view, const View* like, View* result) except -1:
    """Stretches a view to another's shape."""
    cdef View stretched = view[0]
    cdef int back, own
    stretched.ndim, stretched.shape, stretched.size = like.ndim, like.shape, like.size
    stretched.byte_strides = new_table(call, like.ndim)
    memset(stretched.byte_strides, 0, like.ndim * sizeof(int64_t))
    for back in range(1, view.ndim + 1):
        own = view.ndim - back
        if view.shape[own] == 1:
            continue
        if back > like.ndim or view.shape[own] != like.shape[like.ndim - back]:
            raise call.error(
                ValueError,
                f"shape {as_tuple(view.shape, view.ndim)} does not broadcast to "
                f"{as_tuple(like.shape, like.ndim)}",
            )
        stretched.byte_strides[like.ndim - back] = view.byte_strides[own]
    result[0] = stretched
    return 0


cdef int bring_to_front(Call call, View* view, int axis) except -1:
    cdef View before = view[0]
    cdef int at, source
    if axis == 0:
        return 0
    reserve_axes(call, view, before.ndim)
    for at in range(before.ndim):
        source = axis if at == 0 else at - (at <= axis)
        view.shape[at], view.byte_strides[at] = before.shape[source], before.byte_strides[source]
    return 0


cdef int side_along(Call call, Side* side, const View* view, int axes) except -1:
    """Where a view's items lie when its leading axes are taken as one."""
    cdef int64_t count = 1, stride = 0, at
    cdef int axis
    for axis in range(axes - 1, -1, -1):
        if count == 1:
            stride = view.byte_strides[axis]
        elif view.shape[axis] > 1 and view.byte_strides[axis] != stride * count:
            break
        count *= view.shape[axis]
    else:
        side[0] = Side(NULL, stride, 0, 0)
        return 0
    cdef int64_t* offsets = new_table(call, product(view.shape, axes) + 1)
    offsets[0] = 0
    count = 1
    for axis in range(axes - 1, -1, -1):
        for at in range(count, count * view.shape[axis] if view.size else 0):
            offsets[at] = offsets[at - count] + view.byte_strides[axis]
        count *= view.shape[axis]
    side[0] = Side(offsets, 1, 0, 0)
    return 0


cdef Segments* new_segments(Call call, int64_t count, const int64_t* offsets) except NULL:
    cdef Segments* segments = <Segments*>scratch(call, sizeof(Segments))
    memset(segments, 0, sizeof(Segments))
    segments.count, segments.offsets, segments.right_aligned = count, offsets, -1
    return segments


cdef int place(Call call, Segments* segments, int operand, const View* view, int axes) except -1:
    cdef Side* side = &segments.sides[operand]
    if segments.offsets == NULL:
        side_along(call, side, view, axes)
    elif axes == 1:
        side[0] = Side(segments.offsets, view.byte_strides[0], view.byte_strides[0], 0)
    else:
        side[0] = Side(NULL, view.byte_strides[0], view.byte_strides[1], 0)
    return 0


cdef int add_segments(
    Call call, Segments* segments, const View* dst, int leading_axes, const View* src_row,
    const Effect* effect,
) except -1:
    """Adds a move that fills a destination in order, from the source side that the caller has set.

    Single rows lie along `leading_axes` axes. Longer segments lie end to end along one axis, or
    padded along two. With no leading axes and a side set for it, `dst` is one row.
    """
    cdef View operands[2]
    cdef View dst_row = trailing(dst, leading_axes)
    cdef Effect row_effect
    if effect != NULL:
        row_effect = effect[0]
        effect = &row_effect
        if effect.scale != NULL:
            broadcast(call, beside(call, effect.scale, dst), dst, &operands[0])
            place(call, segments, SCALE, &operands[0], leading_axes)
            operands[0] = trailing(&operands[0], leading_axes)
            row_effect.scale = &operands[0]
        if effect.shift != NULL:
            broadcast(call, beside(call, effect.shift, dst), dst, &operands[1])
            place(call, segments, SHIFT, &operands[1], leading_axes)
            operands[1] = trailing(&operands[1], leading_axes)
            row_effect.shift = &operands[1]
    if segments.sides[DST].index == NULL:
        place(call, segments, DST, dst, leading_axes)
    if dst.size and segments.count:
        add_move(call, &dst_row, src_row, effect).segments = segments
    return 0


cdef int fill_with(Call call, Segments* segments, const View* dst, const View* value) except -1:
    """Makes segments fill up a padded destination with a value, which broadcasts to one row."""
    cdef View row = trailing(dst, 2), stretched
    broadcast(call, beside(call, value, dst), &row, &stretched)
    segments.width = dst.shape[1]
    segments.filler = <Move*>scratch(call, sizeof(Move))
    return describe_move(call, segments.filler, &row, &stretched, NULL)
