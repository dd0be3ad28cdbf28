from libc.stdint cimport int64_t

from ..core.call cimport Call
from ..core.views cimport View
from .tables cimport Table

cdef int transpose_entries(
    Call call, Table indptr, const View* indices, const View* values, Table new_indptr,
    const View* new_indices, const View* new_values,
) except -1
