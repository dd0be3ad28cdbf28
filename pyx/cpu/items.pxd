"""Copies of single items by size, whatever their dtype and alignment."""

from libc.stdint cimport int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy

from ..core.moves cimport Side, start_of
from .vectors cimport ROWS_AHEAD, copy_bytes, copy_ends, prefetch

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


cdef inline void copy_items(
    Side dst, char* dst_base, Side src, char* src_base, int64_t count, int64_t size, int piece
) noexcept nogil:
    """Each item is one piece of a constant size if `size` is 0, else two that may overlap."""
    cdef int64_t i
    for i in range(count):
        if piece >= 8 and src.index != NULL:
            prefetch(start_of(&src, src_base, min(i + 2 * ROWS_AHEAD, count - 1)))
        if dst.index != NULL:
            prefetch(start_of(&dst, dst_base, min(i + 2 * ROWS_AHEAD, count - 1)))
        if size:
            copy_ends(start_of(&dst, dst_base, i), start_of(&src, src_base, i), size, piece)
        else:
            memcpy(start_of(&dst, dst_base, i), start_of(&src, src_base, i), piece)


cdef inline void copy_sized(
    Side dst, char* dst_base, Side src, char* src_base, int64_t count, int64_t size
) noexcept nogil:
    """Copies items of any one size. The size picks a loop once, not once an item."""
    cdef int64_t i
    if size == 1:
        copy_items(dst, dst_base, src, src_base, count, 0, 1)
    elif size == 2:
        copy_items(dst, dst_base, src, src_base, count, 0, 2)
    elif size == 3:
        copy_items(dst, dst_base, src, src_base, count, 3, 2)
    elif size == 4:
        copy_items(dst, dst_base, src, src_base, count, 0, 4)
    elif size < 8:
        copy_items(dst, dst_base, src, src_base, count, size, 4)
    elif size == 8:
        copy_items(dst, dst_base, src, src_base, count, 0, 8)
    elif size < 16:
        copy_items(dst, dst_base, src, src_base, count, size, 8)
    elif size == 16:
        copy_items(dst, dst_base, src, src_base, count, 0, 16)
    elif size <= 32:
        copy_items(dst, dst_base, src, src_base, count, size, 16)
    elif size <= 64:
        copy_items(dst, dst_base, src, src_base, count, size, 32)
    else:
        for i in range(count):
            if src.index != NULL:
                prefetch(start_of(&src, src_base, min(i + ROWS_AHEAD, count - 1)))
            copy_bytes(start_of(&dst, dst_base, i), start_of(&src, src_base, i), size)


cdef inline void copy_spaced(
    char* dst, int64_t dst_stride, const char* src, int64_t src_stride, int64_t count, int64_t size
) noexcept nogil:
    """Copies `count` evenly spaced items of any size."""
    if size == 1:
        copy_spaced_items(dst, dst_stride, src, src_stride, count, 1)
    elif size == 2:
        copy_spaced_items(dst, dst_stride, src, src_stride, count, 2)
    elif size == 4:
        copy_spaced_items(dst, dst_stride, src, src_stride, count, 4)
    elif size == 8:
        copy_spaced_items(dst, dst_stride, src, src_stride, count, 8)
    else:
        copy_sized(
            Side(NULL, dst_stride, 0, 0), dst, Side(NULL, src_stride, 0, 0), <char*>src, count, size
        )


cdef inline void gather(
    char* packed, char* spread, const int64_t* index, int64_t stride, int64_t count, int64_t size
) noexcept nogil:
    """Copies the items at `spread + index[i] * stride` to `packed`."""
    # The index is never NULL; saying so takes the test out of the inlined loops.
    if index != NULL:
        copy_sized(Side(NULL, size, 0, 0), packed, Side(index, stride, 0, 0), spread, count, size)


cdef inline void scatter(
    char* spread, const int64_t* index, int64_t stride, char* packed, int64_t count, int64_t size
) noexcept nogil:
    """The reverse, in order."""
    if index != NULL:
        copy_sized(Side(index, stride, 0, 0), spread, Side(NULL, size, 0, 0), packed, count, size)
