"""The vector operations of `vectors.h`, and the byte copies built from them."""

from libc.stdint cimport int64_t, uint16_t, uint64_t, uintptr_t
from libc.string cimport memcpy

cdef extern from "vectors.h" nogil:
    ctypedef struct Vector "tm_vector":
        pass
    const int64_t VECTOR "TM_VECTOR"
    const uint64_t NON_IEEE_MODES "TM_NON_IEEE_MODES"

    Vector load "tm_load"(const char*)
    void copy_line "tm_copy_line"(char*, const char*)
    void store "tm_store"(char*, Vector)
    void stream "tm_stream"(char*, Vector)
    void stream16 "tm_stream16"(char*, const char*)
    void stream4 "tm_stream4"(char*, const char*)
    void finish_streaming "tm_finish_streaming"()
    void prefetch "tm_prefetch"(const char*)
    void transpose "tm_transpose"(char*, int64_t, char**, int64_t, int)
    int64_t widen_halves "tm_widen_halves"(float*, const uint16_t*, int64_t)
    int64_t narrow_halves "tm_narrow_halves"(uint16_t*, const float*, int64_t)
    uint64_t float_mode "tm_float_mode"()
    void set_float_mode "tm_set_float_mode"(uint64_t)

cdef enum:
    LINE = 64
    # How early a row that an index leads to is prefetched; twice as far measured slower. Its first
    # line is mostly enough to start the page walk and the hardware's own prefetcher.
    ROWS_AHEAD = 12


cdef inline int64_t bytes_to_line(const char* address) noexcept nogil:
    return -<uintptr_t>address & (LINE - 1)


cdef inline void prefetch_bytes(const char* start, int64_t nbytes) noexcept nogil:
    cdef const char* line = <const char*>(<uintptr_t>start & -<uintptr_t>LINE)
    while line < start + nbytes:
        prefetch(line)
        line += LINE


cdef inline void copy_ends(char* dst, const char* src, int64_t nbytes, int size) noexcept nogil:
    """Copies `size` to `2 * size` bytes as two pieces that may overlap."""
    memcpy(dst, src, size)
    memcpy(dst + nbytes - size, src + nbytes - size, size)


cdef inline void copy_bytes(char* dst, const char* src, int64_t nbytes) noexcept nogil:
    cdef int64_t done
    if VECTOR <= nbytes <= 4 * VECTOR:
        # No branch here depends on the alignment, which changes from one short row to the next.
        store(dst, load(src))
        if nbytes > 2 * VECTOR:
            store(dst + VECTOR, load(src + VECTOR))
        if nbytes > 3 * VECTOR:
            store(dst + nbytes - 2 * VECTOR, load(src + nbytes - 2 * VECTOR))
        store(dst + nbytes - VECTOR, load(src + nbytes - VECTOR))
    elif nbytes >= VECTOR:
        copy_line(dst, src)
        done = LINE - (<uintptr_t>dst & (LINE - 1))
        while done + 2 * LINE < nbytes:
            copy_line(dst + done, src + done)
            copy_line(dst + done + LINE, src + done + LINE)
            done += 2 * LINE
        if done + LINE < nbytes:
            copy_line(dst + done, src + done)
        copy_line(dst + nbytes - LINE, src + nbytes - LINE)
    elif nbytes >= 16:
        copy_ends(dst, src, nbytes, 16)
    elif nbytes >= 8:
        copy_ends(dst, src, nbytes, 8)
    elif nbytes >= 4:
        copy_ends(dst, src, nbytes, 4)
    elif nbytes >= 2:
        copy_ends(dst, src, nbytes, 2)
    elif nbytes == 1:
        dst[0] = src[0]


cdef inline void stream_line(char* dst, const char* src) noexcept nogil:
    cdef int part
    for part in range(LINE // VECTOR):
        stream(dst + part * VECTOR, load(src + part * VECTOR))


cdef inline void stream_part_of_line(char* dst, const char* src, int64_t nbytes) noexcept nogil:
    # An ordinary store would first fetch the line, and hold up every streaming store behind it.
    cdef int64_t done = 0
    if (<uintptr_t>dst | nbytes) & 3:
        copy_bytes(dst, src, nbytes)
        return
    while done < nbytes:
        if done + 16 <= nbytes and <uintptr_t>(dst + done) & 15 == 0:
            stream16(dst + done, src + done)
            done += 16
        else:
            stream4(dst + done, src + done)
            done += 4


cdef inline void stream_bytes(
    char* dst, const char* src, int64_t nbytes, const char* ahead
) noexcept nogil:
    """Copies past the cache, and prefetches as many bytes from `ahead` unless that is NULL."""
    cdef int64_t done = min(bytes_to_line(dst), nbytes)
    if done:
        stream_part_of_line(dst, src, done)
    while done + LINE <= nbytes:
        if ahead != NULL:
            prefetch(ahead + done)
        stream_line(dst + done, src + done)
        done += LINE
    if done < nbytes:
        stream_part_of_line(dst + done, src + done, nbytes - done)


cdef inline void write_bytes(
    char* dst, const char* src, int64_t nbytes, bint streams
) noexcept nogil:
    if streams:
        stream_bytes(dst, src, nbytes, NULL)
    else:
        copy_bytes(dst, src, nbytes)


# An item of up to 16 bytes, repeated for long enough to read a line from any phase of it.
cdef struct Pattern:
    char bytes[2 * LINE]


cdef inline void make_pattern(Pattern* pattern, const char* item, int64_t size) noexcept nogil:
    cdef int at
    for at in range(16):
        pattern.bytes[at] = item[at & (size - 1)]
    for at in range(1, 2 * LINE // 16):
        memcpy(pattern.bytes + 16 * at, pattern.bytes, 16)


cdef inline void fill_bytes(
    char* dst, const Pattern* pattern, int64_t nbytes, bint streams
) noexcept nogil:
    cdef int64_t done = nbytes if nbytes <= LINE else bytes_to_line(dst)
    cdef const char* line = pattern.bytes + (done & 15)
    write_bytes(dst, pattern.bytes, done, streams)
    if done == nbytes:
        return
    while done + LINE <= nbytes:
        if streams:
            stream_line(dst + done, line)
        else:
            copy_line(dst + done, line)
        done += LINE
    write_bytes(dst + done, line, nbytes - done, streams)
