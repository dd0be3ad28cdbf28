from libc.stdint cimport int64_t

cdef enum:
    ALIGNMENT = 64

cdef char* pool_allocate(int64_t nbytes) except NULL
cdef void pool_release(void* data) noexcept nogil
