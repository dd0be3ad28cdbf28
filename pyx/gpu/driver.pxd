"""The calls of the CUDA driver that PyCUDA lacks, or cannot make on another library's stream."""

from libc.stdint cimport uintptr_t

ctypedef void* Context
ctypedef void* Event
ctypedef void* Pool
ctypedef uintptr_t Stream

cdef enum:
    LEGACY_STREAM = 1
    OUT_OF_MEMORY = 2
    NOT_READY = 600

# Each returns a status. In the order of `SYMBOLS` in driver.pyx.
cdef struct Driver:
    int (*init)(unsigned flags) noexcept nogil
    int (*error_string)(int status, const char** text) noexcept nogil
    int (*push_context)(Context) noexcept nogil
    int (*pop_context)(Context*) noexcept nogil
    int (*set_context)(Context) noexcept nogil
    int (*wait_for_context)() noexcept nogil
    int (*create_event)(Event*, unsigned flags) noexcept nogil
    int (*record_event)(Event, Stream) noexcept nogil
    int (*query_event)(Event) noexcept nogil
    int (*wait_for_event)(Event) noexcept nogil
    int (*follow_event)(Stream, Event, unsigned flags) noexcept nogil
    int (*wait_for_stream)(Stream) noexcept nogil
    int (*is_capturing)(Stream, int* status) noexcept nogil
    int (*exchange_capture_mode)(int* mode) noexcept nogil
    int (*upload)(void* dst, const void* src, size_t, Stream) noexcept nogil
    int (*download)(void* dst, const void* src, size_t, Stream) noexcept nogil
    int (*fill)(void* dst, unsigned char, size_t, Stream) noexcept nogil
    int (*allocate_pinned)(char** data, size_t, unsigned flags) noexcept nogil
    int (*free_pinned)(void*) noexcept nogil
    int (*create_pool)(Pool*, const void* properties) noexcept nogil
    int (*set_pool_attribute)(Pool, int attribute, void* value) noexcept nogil
    int (*trim_pool)(Pool, size_t kept) noexcept nogil
    int (*allocate)(char** data, size_t, Pool, Stream) noexcept nogil
    int (*free)(void*, Stream) noexcept nogil
    int (*pointer_attributes)(unsigned count, int* names, void** values, void*) noexcept nogil

cdef Driver driver

cdef int load_driver() except -1
cdef bint is_inherited() noexcept
cdef int check(int status) except -1
cdef Event new_event() except NULL
