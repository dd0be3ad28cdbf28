"""The table through which the executor and the loops reach the loops of one instruction set."""

from libc.stdint cimport int64_t, uint32_t, uint64_t

from ..core.dtypes cimport itemsize
from ..core.moves cimport ADD, DST, SCALE, SRC, Move, Transform

cdef enum:
    # Elements that pass through the first-level cache at a time.
    TILE = 512

# What arithmetic is done in. Integers are unsigned, so that their sums wrap.
ctypedef fused work_t:
    float
    double
    uint32_t
    uint64_t

# The ways to walk a strided move; `walks.pyx` chooses.
cdef enum:
    BY_ROWS, BY_TABLE, BY_BLOCKS
    WALKS

# One thread's part in one pass over a call's moves.
cdef struct Worker:
    char* scratch
    bint streams
    # Only check that narrowed integers fit.
    bint rehearses

# Runs units `start` to `stop` of a move, with its operands at `data`.
ctypedef void (*Walk)(
    Move* move, char** data, int64_t start, int64_t stop, const Worker* worker
) noexcept nogil

cdef struct Loops:
    # Between `count` <= TILE contiguous, aligned, real items of a dtype and of a work dtype.
    void (*to_work)(
        void* tile, int work, const void* items, int dtype, int64_t count
    ) noexcept nogil
    void (*from_work)(
        void* items, int dtype, const void* tile, int work, int64_t count
    ) noexcept nogil
    # Applies a transform to `count` evenly spaced elements.
    void (*span)(
        Transform* transform, char** data, const int64_t* byte_strides, int64_t count,
        const Worker* worker,
    ) noexcept nogil
    Walk walks[WALKS]
    Walk segments
    Walk scatter
    Walk reduction

cdef Loops loops


cdef inline bint has_packed_row(const Move* move) noexcept nogil:
    """Whether the move's axes are one contiguous run in both the source and the destination."""
    return (
        move.ndim == 1
        and move.axes.byte_strides[DST] == itemsize(move.transform.dtypes[DST])
        and move.axes.byte_strides[SRC] == itemsize(move.transform.dtypes[SRC])
    )


cdef inline bint adds_plainly(const Move* move, char** data, int64_t row_strides) noexcept nogil:
    """Whether a move adds aligned, packed rows of its work dtype, times at most one number."""
    cdef const Transform* transform = &move.transform
    cdef int work = transform.work
    if transform.action != ADD or not has_packed_row(move):
        return False
    if transform.has_scale and (
        move.axes.byte_strides[SCALE] or transform.flags[SCALE] or <size_t>data[SCALE] % 8
    ):
        return False
    return (
        transform.dtypes[DST] == work == transform.dtypes[SRC]
        and not (transform.flags[DST] | transform.flags[SRC])
        and (<size_t>data[DST] | <size_t>data[SRC] | row_strides) % itemsize(work) == 0
    )
