from libc.stdint cimport int64_t

from ..core.call cimport Call
from ..core.moves cimport Segments, Side
from ..core.views cimport View
from .lowering cimport Effect

cdef int broadcast(Call call, const View* view, const View* like, View* result) except -1
cdef int bring_to_front(Call call, View* view, int axis) except -1
cdef int side_along(Call call, Side* side, const View* view, int axes) except -1
cdef Segments* new_segments(Call call, int64_t count, const int64_t* offsets) except NULL
cdef int add_segments(
    Call call, Segments* segments, const View* dst, int leading_axes, const View* src_row,
    const Effect* effect,
) except -1
cdef int fill_with(Call call, Segments* segments, const View* dst, const View* value) except -1
