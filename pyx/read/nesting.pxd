cdef enum:
    MAX_DEPTH = 200

cdef int require_countable(object value) except -1
cdef int check_first_items(object value) except -1
cpdef object array_of(object items, object dtype=*)
