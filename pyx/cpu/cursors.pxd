"""An odometer over some of a move's axes."""

from libc.stdint cimport int64_t

from ..core.moves cimport OPERANDS, Axis
from ..core.views cimport MAX_RANK

cdef struct Cursor:
    char* data[OPERANDS]
    const Axis* axes
    int ndim
    int64_t index[MAX_RANK]


cdef inline void shift(char** data, const Axis* axis, int64_t steps) noexcept nogil:
    cdef int operand
    for operand in range(OPERANDS):
        data[operand] = <char*>(<size_t>data[operand] + steps * axis.byte_strides[operand])


cdef inline void copy_operands(char** to, char** data) noexcept nogil:
    cdef int operand
    for operand in range(OPERANDS):
        to[operand] = data[operand]


cdef inline void seek(
    Cursor* cursor, char** data, const Axis* axes, int ndim, int64_t position
) noexcept nogil:
    cdef int axis
    copy_operands(cursor.data, data)
    cursor.axes = axes
    cursor.ndim = ndim
    for axis in range(ndim):
        if position < axes[axis].extent:
            cursor.index[axis], position = position, 0
        else:
            cursor.index[axis] = position % axes[axis].extent
            position //= axes[axis].extent
        shift(cursor.data, &axes[axis], cursor.index[axis])


cdef inline int64_t left_in_row(const Cursor* cursor) noexcept nogil:
    return cursor.axes[0].extent - cursor.index[0]


cdef inline void advance(Cursor* cursor, int64_t steps) noexcept nogil:
    """Moves on by at most `left_in_row` steps."""
    cdef int axis
    for axis in range(cursor.ndim):
        if cursor.index[axis] + steps < cursor.axes[axis].extent:
            cursor.index[axis] += steps
            shift(cursor.data, &cursor.axes[axis], steps)
            return
        shift(cursor.data, &cursor.axes[axis], -cursor.index[axis])
        cursor.index[axis] = 0
        steps = 1
