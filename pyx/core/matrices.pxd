from libc.stdint cimport int64_t

from .call cimport Call
from .moves cimport Axis, Move

# A stack of matrices. Items are evenly spaced along a row in the source, and down a column in the
# other operands. Rows and columns may each span several axes, so small extents still make long
# runs. An item is one element, or a run of them that is contiguous on both sides.
cdef struct Matrices:
    Axis* row_axes
    Axis* column_axes
    Axis* outer_axes
    int row_ndim, column_ndim, outer_ndim
    int64_t height, width
    int64_t item_length
    int64_t column_stride
    # From one element to the next down a column, with a packed source.
    Axis run

cdef bint continues_run(const Axis* axis, const Axis* run, int64_t length) noexcept
cdef bint find_matrices(Call call, Matrices* stack, const Move* move, int first) except -1
