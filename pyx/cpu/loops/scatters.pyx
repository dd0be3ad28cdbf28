"""Runs single rows whose destinations may repeat.

A unit is a share of the destination's rows. Its thread goes through the whole index and takes the
rows that are its own, in order, so the result is that of a plain loop whatever the thread count.
"""

from libc.stdint cimport int64_t, uint32_t, uint64_t

from ...core.dtypes cimport FLOAT32, FLOAT64, INT32, itemsize
from ...core.moves cimport DST, OPERANDS, SCALE, SRC, Move, Side, start_of
from ..dispatch cimport BY_ROWS, Worker, adds_plainly, has_packed_row, loops, work_t
from ..items cimport scatter
from ..vectors cimport ROWS_AHEAD, copy_bytes, prefetch

cdef enum:
    BATCH = 2048


cdef inline void add_row(
    work_t* dst, const work_t* src, work_t scale, int64_t count
) noexcept nogil:
    cdef int64_t i
    for i in range(count):
        dst[i] = dst[i] + src[i] * scale


cdef inline void prefetch_rows(
    const Side* dst, const Side* src, char** data, int64_t row
) noexcept nogil:
    prefetch(start_of(dst, data[DST], row))
    prefetch(start_of(src, data[SRC], row))


cdef void add_rows(
    work_t* _work, const Move* move, char** data, const int64_t* rows, int64_t count
) noexcept nogil:
    cdef Side dst = move.segments.sides[DST], src = move.segments.sides[SRC]
    cdef int64_t width = move.size, at
    cdef char* dst_base = data[DST]
    cdef char* src_base = data[SRC]
    cdef work_t scale = 1
    if move.transform.has_scale:
        loops.to_work(&scale, move.transform.work, data[SCALE], move.transform.dtypes[SCALE], 1)
    if width == 1:
        for at in range(count):
            prefetch(start_of(&dst, dst_base, rows[min(at + 2 * ROWS_AHEAD, count - 1)]))
            (<work_t*>start_of(&dst, dst_base, rows[at]))[0] += (
                (<work_t*>start_of(&src, src_base, rows[at]))[0] * scale
            )
        return
    for at in range(count):
        prefetch_rows(&dst, &src, data, rows[min(at + ROWS_AHEAD, count - 1)])
        add_row(
            <work_t*>start_of(&dst, dst_base, rows[at]),
            <work_t*>start_of(&src, src_base, rows[at]),
            scale, width,
        )


cdef void run_batch(
    Move* move, char** data, const int64_t* rows, int64_t count, const Worker* worker
) noexcept nogil:
    cdef const Side* sides = move.segments.sides
    cdef int64_t nbytes = move.size * itemsize(move.transform.dtypes[DST]), at
    cdef bint copies = move.transform.bitwise and has_packed_row(move)
    cdef char* row[OPERANDS]
    cdef int operand
    if adds_plainly(move, data, sides[DST].byte_stride | sides[SRC].byte_stride):
        if move.transform.work == FLOAT32:
            add_rows(<float*>NULL, move, data, rows, count)
        elif move.transform.work == FLOAT64:
            add_rows(<double*>NULL, move, data, rows, count)
        elif move.transform.work == INT32:
            add_rows(<uint32_t*>NULL, move, data, rows, count)
        else:
            add_rows(<uint64_t*>NULL, move, data, rows, count)
        return
    for at in range(count):
        prefetch_rows(&sides[DST], &sides[SRC], data, rows[min(at + ROWS_AHEAD, count - 1)])
        for operand in range(OPERANDS):
            row[operand] = start_of(&sides[operand], data[operand], rows[at])
        if copies:
            copy_bytes(row[DST], row[SRC], nbytes)
        elif move.ndim == 1:
            loops.span(&move.transform, row, move.axes.byte_strides, move.size, worker)
        else:
            loops.walks[BY_ROWS](move, row, 0, move.size, worker)


cdef inline int64_t share_of(uint64_t byte_offset, int64_t shares) noexcept nogil:
    # Neighbouring short rows stay together, so that threads do not write to the same lines.
    return <uint32_t>((byte_offset >> 8) * 0x9E3779B1ULL) * shares >> 32


cdef void run_scatter(
    Move* move, char** data, int64_t start, int64_t stop, const Worker* worker
) noexcept nogil:
    cdef Side dst = move.segments.sides[DST], src = move.segments.sides[SRC]
    cdef int64_t nbytes = move.size * itemsize(move.transform.dtypes[DST])
    cdef int64_t total = move.segments.count, shares = move.units, first = 0, count, share, at
    cdef int64_t rows[BATCH]
    # A streaming store could overtake a later store to the same row.
    cdef Worker in_order = Worker(NULL, False, worker.rehearses)
    if move.units == 1 and move.transform.bitwise and has_packed_row(move):
        if nbytes <= 64 and src.index == NULL and src.byte_stride == nbytes:
            scatter(data[DST], dst.index, dst.byte_stride, data[SRC], total, nbytes)
            return
    while first < total:
        count = 0
        for at in range(first, min(first + BATCH, total)):
            rows[count] = at
            share = share_of(dst.index[at] * dst.byte_stride, shares) if shares > 1 else 0
            count += (start <= share) & (share < stop)
        first += BATCH
        run_batch(move, data, rows, count, &in_order)


def install():
    loops.scatter = run_scatter
