"""Copies of single items by size, whatever their dtype and alignment."""

from libc.stdint cimport int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy

from .vectors cimport copy_bytes

ctypedef fused item_t:
    uint8_t
    uint16_t
    uint32_t
    uint64_t


cdef inline void copy_spaced_items(
    char* dst, int64_t dst_stride, const char* src, int64_t src_stride, int64_t count, int size
) noexcept nogil:
    cdef int64_t i, _
    # The compiler vectorises the constant strides: reversal, and every second item.
    if dst_stride == size and src_stride == -size:
        for i in range(count):
            memcpy(dst + i * size, src - i * size, size)
    elif dst_stride == size and src_stride == 2 * size:
        for i in range(count):
            memcpy(dst + i * size, src + 2 * i * size, size)
    else:
        for _ in range(count & 3):
            memcpy(dst, src, size)
            dst += dst_stride
            src += src_stride
        for _ in range(count >> 2):
            memcpy(dst, src, size)
            memcpy(dst + dst_stride, src + src_stride, size)
            memcpy(dst + 2 * dst_stride, src + 2 * src_stride, size)
            memcpy(dst + 3 * dst_stride, src + 3 * src_stride, size)
            dst += 4 * dst_stride
            src += 4 * src_stride


cdef inline void copy_spaced(
    char* dst, int64_t dst_stride, const char* src, int64_t src_stride, int64_t count, int64_t size
) noexcept nogil:
    """Copies `count` evenly spaced items of any size."""
    cdef int64_t i
    if size == 1:
        copy_spaced_items(dst, dst_stride, src, src_stride, count, 1)
    elif size == 2:
        copy_spaced_items(dst, dst_stride, src, src_stride, count, 2)
    elif size == 4:
        copy_spaced_items(dst, dst_stride, src, src_stride, count, 4)
    elif size == 8:
        copy_spaced_items(dst, dst_stride, src, src_stride, count, 8)
    else:
        for i in range(count):
            copy_bytes(dst + i * dst_stride, src + i * src_stride, size)


cdef inline void copy_indexed_items(
    char* packed, char* spread, const int64_t* index, int64_t stride, int64_t count, int size,
    bint scatters,
) noexcept nogil:
    cdef int64_t i
    if scatters:
        for i in range(count):
            memcpy(spread + index[i] * stride, packed + i * size, size)
    else:
        for i in range(count):
            memcpy(packed + i * size, spread + index[i] * stride, size)


cdef inline void copy_indexed(
    char* packed, char* spread, const int64_t* index, int64_t stride, int64_t count, int64_t size,
    bint scatters,
) noexcept nogil:
    """Gathers the items at `spread + index[i] * stride` into `packed`, or scatters them back."""
    cdef int64_t i
    if size == 1:
        copy_indexed_items(packed, spread, index, stride, count, 1, scatters)
    elif size == 2:
        copy_indexed_items(packed, spread, index, stride, count, 2, scatters)
    elif size == 4:
        copy_indexed_items(packed, spread, index, stride, count, 4, scatters)
    elif size == 8:
        copy_indexed_items(packed, spread, index, stride, count, 8, scatters)
    elif scatters:
        for i in range(count):
            copy_bytes(spread + index[i] * stride, packed + i * size, size)
    else:
        for i in range(count):
            copy_bytes(packed + i * size, spread + index[i] * stride, size)
