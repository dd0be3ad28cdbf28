from libc.stdint cimport int64_t

# In the order of `tensormove.dtypes.DTYPES`. The predicates below rely on the grouping.
cdef enum:
    NO_DTYPE = -1
    BOOL = 0
    INT8, INT16, INT32, INT64
    UINT8, UINT16, UINT32, UINT64
    FLOAT8_E4M3, FLOAT8_E5M2, FLOAT16, BFLOAT16
    FLOAT32, FLOAT64
    COMPLEX64, COMPLEX128
    DTYPE_COUNT


cdef inline int itemsize_log2(int dtype) noexcept nogil:
    return (<const char*>b"\0\0\1\2\3\0\1\2\3\0\0\1\1\2\3\3\4")[dtype]


cdef inline int64_t itemsize(int dtype) noexcept nogil:
    return <int64_t>1 << itemsize_log2(dtype)


cdef inline bint is_integer(int dtype) noexcept nogil:
    return INT8 <= dtype <= UINT64


cdef inline bint is_signed(int dtype) noexcept nogil:
    return INT8 <= dtype <= INT64


cdef inline bint is_inexact(int dtype) noexcept nogil:
    return dtype >= FLOAT8_E4M3


cdef inline bint is_narrow_float(int dtype) noexcept nogil:
    return FLOAT8_E4M3 <= dtype <= BFLOAT16


cdef inline bint is_complex(int dtype) noexcept nogil:
    return dtype >= COMPLEX64


cdef inline int component(int dtype) noexcept nogil:
    """The dtype of one part of a complex number; any other dtype is its own component."""
    return dtype - (COMPLEX64 - FLOAT32) if is_complex(dtype) else dtype


cdef inline bint needs_float64(int dtype) noexcept nogil:
    return component(dtype) == FLOAT64 or (is_integer(dtype) and itemsize(dtype) >= 4)


cdef inline bint may_not_fit(int dst, int src) noexcept nogil:
    if not (is_integer(dst) and is_integer(src)):
        return False
    if is_signed(dst) == is_signed(src):
        return itemsize(dst) < itemsize(src)
    return is_signed(src) or itemsize(dst) <= itemsize(src)


cdef object numpy_dtype(int dtype)
cdef int from_type_number(int type_number) noexcept
cdef int parse_dtype(object name) except NO_DTYPE
