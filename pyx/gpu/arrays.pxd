from ..core.views cimport View


cdef class GpuArray:
    cdef View view
    cdef int ordinal
    # The memory, or the other library's array, that this is a view of; None if `owner` alone is.
    cdef object parent
    cdef object owner
    cdef object axes


cdef GpuArray new_gpu_array(const View* view, int ordinal, object parent, object owner)
