"""The structs of cuda/tasks.h, which describes them."""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

cdef extern from "tasks.h":
    enum:
        THREADS, UNIT_NBYTES, UNITS_A_PASS, INLINED_NBYTES
        TILE_NBYTES, LONGEST_TILE_SIDE, WIDEST_TILE_NBYTES
        SUM_BLOCK, KEYS_A_BLOCK, DIGIT_BITS
        ONCE, SINGLE_ROWS, SEGMENTS, FILL, TILES, SUMS

    ctypedef uint64_t TableRef

    ctypedef struct Divisor:
        int64_t value, shift
        uint64_t multiplier

    ctypedef struct TaskAxis:
        Divisor extent
        int64_t byte_strides[4]

    ctypedef struct TaskSide:
        TableRef index
        int64_t byte_stride, byte_step, bound

    ctypedef struct Task:
        uint8_t constants[3][16]
        char* data[4]
        int64_t* misfit
        int64_t units, length
        uint8_t run, passes, form, ndim
        uint8_t sizes[4]
        uint8_t dtypes[4]
        uint8_t flags[4]
        uint8_t action, work, constant_operands, rehearses

    ctypedef struct Rows:
        TaskSide sides[4]
        TableRef offsets
        int64_t count, width, right_aligned

    ctypedef struct Tiles:
        int64_t height, width
        Divisor across, down
        int32_t row_ndim, column_ndim, height_log2, width_log2, load_log2, store_log2

    ctypedef struct Sums:
        TaskSide source, destination
        TableRef offsets, divisors
        int64_t count, source_count, row_units
        char* partials
        int32_t source_dtype, source_flags

    ctypedef struct Entry:
        int64_t block_end, offset, nbytes

    ctypedef struct Launch:
        const char* parcel
        int64_t entries_offset, entry_count
        char inlined[1]

    ctypedef struct IndexJob:
        const int64_t* keys
        const int64_t* members
        int64_t* new_keys
        int64_t* new_members
        int64_t* counts
        int64_t* totals
        int64_t* answer
        int64_t count, bound, shift
