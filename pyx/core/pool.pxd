from libc.stdint cimport int64_t

cdef extern from *:
    """
    #ifdef __SANITIZE_ADDRESS__
    #define TM_IS_SANITIZED 1
    #else
    #define TM_IS_SANITIZED 0
    #endif
    """
    # Then every block has its exact size and none is reused, so that a stray access shows.
    const bint IS_SANITIZED "TM_IS_SANITIZED"

cdef enum:
    ALIGNMENT = 64

cdef char* pool_allocate(int64_t nbytes) except NULL
cdef void pool_release(void* data) noexcept nogil
