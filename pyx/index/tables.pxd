from libc.stdint cimport int64_t

from ..core.call cimport Call
from ..core.dtypes cimport INT32, INT64
from ..core.moves cimport Side
from ..core.views cimport GPU, JAX, NUMPY, PADDLE, TENSORMOVE, View

# Integers that are private to a call, so no other thread can change them once they are checked.
cdef struct Table:
    int64_t* items
    int64_t count

cdef int read_integers(Call call, object value, View* view) except -1
cdef int read_vector(Call call, object value, View* view) except -1
cdef int copy_table(Call call, const View* view, Table* table) except -1
cdef int read_table(Call call, object value, Table* table) except -1
cdef int check_indices(Call call, Table table, int64_t bound) except -1
cdef int check_offsets(Call call, Table table, int64_t total) except -1
cdef int check_lengths(Call call, Table table, int64_t width) except -1
cdef int scan_lengths(Call call, Table lengths, Table* offsets) except -1
cdef Side checked_side(
    Call call, const View* indices, int64_t bound, int device, bint is_private
) except *
cdef object publish(Call call, Table table, int dtype, int home, int device=*)
cdef object copy_indices(Call call, const View* view, int dtype, int home)
cdef bint same_integers(Call call, object a, object b) except -1


cdef inline int index_dtype_for(int dtype, int64_t largest) noexcept:
    """int32 indices stay so until they must hold more."""
    return INT32 if dtype == INT32 and largest < <int64_t>1 << 31 else INT64


cdef inline int index_home(int home) noexcept:
    """The home of the index arrays that go with data of a home."""
    if home in (NUMPY | GPU, JAX | GPU, PADDLE | GPU):
        return TENSORMOVE | GPU
    return NUMPY if home == JAX or home == TENSORMOVE else home
