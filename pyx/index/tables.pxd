from libc.stdint cimport int64_t

from ..core.call cimport Call
from ..core.views cimport View

# Integers that are private to a call, so no other thread can change them once they are checked.
cdef struct Table:
    int64_t* items
    int64_t count

cdef int read_integers(Call call, object value, View* view) except -1
cdef int copy_table(Call call, const View* view, Table* table) except -1
cdef int read_table(Call call, object value, Table* table) except -1
cdef int check_indices(Call call, Table table, int64_t bound) except -1
cdef int check_offsets(Call call, Table table, int64_t total) except -1
cdef int scan_lengths(Call call, Table lengths, Table* offsets) except -1
cdef object publish(Call call, Table table, int dtype, int framework)
cdef bint same_integers(Call call, object a, object b) except -1
