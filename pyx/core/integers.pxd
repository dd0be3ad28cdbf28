"""Integer arithmetic that C has no operator for."""

from libc.stdint cimport int64_t


cdef extern from * nogil:
    bint multiply_overflows "__builtin_mul_overflow"(int64_t, int64_t, int64_t*)
    # Neither is defined for 0.
    int leading_zeros "__builtin_clzll"(unsigned long long)
    int trailing_zeros "__builtin_ctzll"(unsigned long long)


cdef inline int64_t ceil_divide(int64_t a, int64_t b) noexcept nogil:
    return (a + b - 1) // b
