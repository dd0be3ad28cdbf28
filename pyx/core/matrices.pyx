"""Sees a strided move as a stack of matrices to transpose, for either device's tiles."""

from libc.stdlib cimport llabs

from .call cimport scratch
from .dtypes cimport itemsize
from .moves cimport OPERANDS, SRC
from .views cimport MAX_RANK


cdef int fastest_source_axis(const Move* move, int first) noexcept:
    cdef int fastest = first, axis
    cdef int64_t stride
    for axis in range(first + 1, move.ndim):
        stride = llabs(move.axes[axis].byte_strides[SRC])
        if 0 < stride < llabs(move.axes[fastest].byte_strides[SRC]):
            fastest = axis
    return fastest


cdef bint continues_run(const Axis* axis, const Axis* run, int64_t length) noexcept:
    """Whether an axis carries on where `length` elements of a run end, the source aside."""
    cdef int operand
    for operand in range(OPERANDS):
        if operand != SRC and axis.byte_strides[operand] != run.byte_strides[operand] * length:
            return False
    return True


cdef int group_axes(Call call, Matrices* stack, const Move* move, int first, int across) except -1:
    """Sorts the axes into rows, columns and the rest, lengthening the shorter side first."""
    cdef bint taken[MAX_RANK]
    cdef int axis, below, beside
    stack.row_axes = move.axes + first
    stack.column_axes = <Axis*>scratch(call, move.ndim * sizeof(Axis))
    stack.column_axes[0] = move.axes[across]
    stack.row_ndim = stack.column_ndim = 1
    stack.height = move.axes[first].extent
    stack.width = move.axes[across].extent
    for axis in range(move.ndim):
        taken[axis] = axis <= first or axis == across
    while True:
        below = first + stack.row_ndim
        if below == move.ndim or taken[below] or not continues_run(
            &move.axes[below], &stack.run, stack.height * stack.item_length
        ):
            below = -1
        beside = -1
        for axis in range(move.ndim):
            if not taken[axis] and (
                move.axes[axis].byte_strides[SRC] == stack.column_stride * stack.width
            ):
                beside = axis
        if below >= 0 and (beside < 0 or stack.height <= stack.width):
            taken[below] = True
            stack.height *= move.axes[below].extent
            stack.row_ndim += 1
        elif beside >= 0:
            taken[beside] = True
            stack.width *= move.axes[beside].extent
            stack.column_axes[stack.column_ndim] = move.axes[beside]
            stack.column_ndim += 1
        else:
            break

    stack.outer_axes = stack.column_axes + stack.column_ndim
    stack.outer_ndim = 0
    for axis in range(move.ndim):
        if not taken[axis]:
            stack.outer_axes[stack.outer_ndim] = move.axes[axis]
            stack.outer_ndim += 1
    return 0


cdef bint find_matrices(Call call, Matrices* stack, const Move* move, int first) except -1:
    """False if there are none. An item is the one axis before `first`, if there is one."""
    cdef int across = fastest_source_axis(move, first)
    if across == first:
        return False
    stack.item_length = move.axes[0].extent if first else 1
    stack.column_stride = move.axes[across].byte_strides[SRC]
    stack.run = move.axes[0]
    stack.run.byte_strides[SRC] = itemsize(move.transform.dtypes[SRC])
    if first and not continues_run(&move.axes[1], &stack.run, stack.item_length):
        return False
    group_axes(call, stack, move, first, across)
    return True
