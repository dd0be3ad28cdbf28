"""Runs row segments. A unit is one of the row's own units, in one row or one row of fill."""

from libc.stdint cimport int64_t
from libc.stdlib cimport llabs

from ...core.dtypes cimport itemsize
from ...core.moves cimport ABSENT, DST, OPERANDS, SRC, Axis, Move, Segments, Side, start_of
from ..cursors cimport copy_operands, shift
from ..dispatch cimport BY_ROWS, TILE, Worker, has_packed_row, loops
from ..items cimport copy_indexed, copy_spaced
from ..vectors cimport (
    Pattern,
    copy_bytes,
    fill_bytes,
    make_pattern,
    prefetch_bytes,
    stream_bytes,
)

cdef enum:
    # Streaming shorter pieces would leave mostly partial lines.
    SHORTEST_STREAM = 256
    # Of a row or segment that is coming up, at most this much is prefetched,
    PREFETCHED = 512
    # and this many rows, or segments, before it is needed.
    ROWS_AHEAD = 12
    SEGMENTS_AHEAD = 4

# What stays the same from one segment to the next.
cdef struct Pass:
    Move* move
    char** data
    const Worker* worker
    # From one row of a segment to the next.
    Axis step
    # The part of each row to run.
    int64_t start, stop
    int64_t row_nbytes
    # Rows are whole and copied as bytes; a segment's rows are one run; both.
    bint copies, chains, copies_runs


cdef inline void locate(char** row, const Pass* run, int64_t segment) noexcept nogil:
    cdef int operand
    for operand in range(OPERANDS):
        row[operand] = start_of(&run.move.segments.sides[operand], run.data[operand], segment)


cdef void run_rows(const Pass* run, char** first, int64_t count) noexcept nogil:
    cdef Move* move = run.move
    cdef char* row[OPERANDS]
    cdef int64_t _
    if run.chains:
        loops.span(&move.transform, first, move.axes.byte_strides, count * move.size, run.worker)
    elif run.copies and not (run.worker.streams and run.row_nbytes >= SHORTEST_STREAM):
        copy_spaced(
            first[DST], run.step.byte_strides[DST], first[SRC], run.step.byte_strides[SRC], count,
            run.row_nbytes,
        )
    elif move.size == 1:
        loops.span(&move.transform, first, run.step.byte_strides, count, run.worker)
    else:
        copy_operands(row, first)
        for _ in range(count):
            loops.walks[move.walk](move, row, run.start, run.stop, run.worker)
            shift(row, &run.step, 1)


cdef void copy_single_rows(const Pass* run, int64_t first, int64_t last) noexcept nogil:
    cdef const Segments* segments = run.move.segments
    cdef Side dst = segments.sides[DST], src = segments.sides[SRC]
    cdef char* dst_base = run.data[DST]
    cdef char* src_base = run.data[SRC]
    cdef int64_t nbytes = run.row_nbytes, ahead = max(PREFETCHED * ROWS_AHEAD // nbytes, 1), at
    cdef bint streams = run.worker.streams and nbytes >= SHORTEST_STREAM // 4 and (
        nbytes >= 4 * SHORTEST_STREAM or (dst.index == NULL and dst.byte_stride == nbytes)
    )
    cdef const char* source
    cdef const char* upcoming
    ahead = min(ahead, 2 * ROWS_AHEAD)
    for at in range(first, last):
        source = start_of(&src, src_base, at)
        upcoming = start_of(&src, src_base, min(at + ahead, last - 1))
        if streams and nbytes <= 8 * PREFETCHED:
            prefetch_bytes(upcoming + nbytes - 1, 1)
            stream_bytes(start_of(&dst, dst_base, at), source, nbytes, upcoming)
        elif streams:
            stream_bytes(start_of(&dst, dst_base, at), source, nbytes, source + 4 * PREFETCHED)
        else:
            prefetch_bytes(upcoming, min(nbytes, <int64_t>PREFETCHED))
            copy_bytes(start_of(&dst, dst_base, at), source, nbytes)


cdef bint gather_short_rows(const Pass* run, int64_t first, int64_t last) noexcept nogil:
    """Gathers short rows into an evenly spaced destination many at a time, if they are such."""
    cdef Move* move = run.move
    cdef const Segments* segments = move.segments
    cdef const Side* src = &segments.sides[SRC]
    cdef int64_t size = itemsize(move.transform.dtypes[SRC]), count
    cdef int64_t tile[2 * TILE]
    cdef Axis span = move.axes[0]
    cdef char* row[OPERANDS]
    cdef int operand
    if move.ndim > 1 or span.byte_strides[SRC] != size or src.index == NULL:
        return False
    for operand in range(OPERANDS):
        if operand == SRC:
            continue
        if move.size == 1:
            span.byte_strides[operand] = segments.sides[operand].byte_stride
        if segments.sides[operand].index != NULL or (
            segments.sides[operand].byte_stride != span.byte_strides[operand] * move.size
        ):
            return False
    if run.copies and span.byte_strides[DST] == size:
        if run.row_nbytes not in (1, 2, 4, 8):
            return False
        copy_indexed(
            run.data[DST] + first * run.row_nbytes, run.data[SRC], src.index + first,
            src.byte_stride, last - first, run.row_nbytes, False,
        )
        return True
    if move.size > TILE // 8:
        return False
    while first < last:
        count = min(TILE // move.size, last - first)
        locate(row, run, first)
        row[SRC] = <char*>tile
        copy_indexed(
            row[SRC], run.data[SRC], src.index + first, src.byte_stride, count, move.size * size,
            False,
        )
        loops.span(&move.transform, row, span.byte_strides, count * move.size, run.worker)
        first += count
    return True


cdef void run_single_rows(const Pass* run, int64_t first, int64_t last) noexcept nogil:
    cdef Move* move = run.move
    cdef const Side* src = &move.segments.sides[SRC]
    cdef int64_t reach = min(move.axes.extent * llabs(move.axes.byte_strides[SRC]), <int64_t>PREFETCHED)
    cdef char* row[OPERANDS]
    cdef int64_t at
    if run.stop - run.start == move.units and not move.segments.has_absent:
        if gather_short_rows(run, first, last):
            return
        if run.copies:
            copy_single_rows(run, first, last)
            return
    for at in range(first, last):
        if move.segments.has_absent and src.index[at] == ABSENT:
            continue
        prefetch_bytes(start_of(src, run.data[SRC], min(at + SEGMENTS_AHEAD, last - 1)), reach)
        locate(row, run, at)
        if move.ndim == 1 and run.stop - run.start == move.size:
            loops.span(&move.transform, row, move.axes.byte_strides, move.size, run.worker)
        else:
            loops.walks[move.walk](move, row, run.start, run.stop, run.worker)


cdef void fill_rows(const Pass* run, char* dst, int64_t count) noexcept nogil:
    cdef Move* filler = run.move.segments.filler
    cdef Axis step = Axis(0, [run.step.byte_strides[DST], 0, 0, 0])
    cdef char* row[OPERANDS]
    cdef int64_t _
    copy_operands(row, filler.data)
    row[DST] = dst
    if filler.size == 1:
        loops.span(&filler.transform, row, step.byte_strides, count, run.worker)
        return
    for _ in range(count):
        loops.walks[BY_ROWS](filler, row, 0, filler.size, run.worker)
        shift(row, &step, 1)


cdef inline int64_t segment_at(const Segments* segments, int64_t row) noexcept nogil:
    cdef int64_t low = 0, high = segments.count - 1, middle
    if segments.filler != NULL:
        return row // segments.width
    while low < high:
        middle = (low + high) // 2
        if segments.offsets[middle + 1] <= row:
            low = middle + 1
        else:
            high = middle
    return low


cdef void run_long_segments(const Pass* run, int64_t first, int64_t last) noexcept nogil:
    """Runs rows `first` to `last`, counted through all segments with their fill."""
    cdef Segments segments = run.move.segments[0]
    cdef Move* filler = segments.filler
    cdef int64_t nbytes = run.row_nbytes, dst_step = run.step.byte_strides[DST]
    cdef int64_t at = segment_at(&segments, first), size = itemsize(run.move.transform.dtypes[DST])
    cdef int64_t origin, length, span, gap, low, high, start, stop
    cdef int64_t rows = segments.offsets[segments.count]
    cdef bint streams = run.worker.streams and (
        max(segments.width, rows // segments.count) * nbytes >= SHORTEST_STREAM
    )
    cdef bint fills = filler != NULL and run.start == 0 and not run.worker.rehearses
    cdef bint fills_bytes = (
        fills
        and filler.transform.bitwise
        and filler.ndim == 1
        and (filler.size == 1 or filler.axes.byte_strides[SRC] == 0)
        and filler.axes.byte_strides[DST] == size
        and dst_step == nbytes
    )
    cdef bint prefetches = segments.sides[SRC].index != NULL and rows * nbytes > 32 * segments.count
    cdef Pattern pattern
    cdef char* row[OPERANDS]
    cdef char* dst
    cdef char* src
    if fills_bytes:
        make_pattern(&pattern, filler.data[SRC], size)

    while first < last:
        length = segments.offsets[at + 1] - segments.offsets[at]
        origin = segments.offsets[at] if filler == NULL else at * segments.width
        span = length if filler == NULL else segments.width
        # Of the segment's span, this call has `low` to `high`, and the data `start` to `stop`.
        low, high = first - origin, min(last - origin, span)
        gap = span - length if segments.right_aligned == DST else 0
        start = min(max(low, gap), high)
        stop = max(min(high, gap + length), start)
        dst = start_of(&segments.sides[DST], run.data[DST], at)

        if fills and low < start:
            if fills_bytes:
                fill_bytes(dst + low * nbytes, &pattern, (start - low) * nbytes, streams)
            else:
                fill_rows(run, dst + low * dst_step, start - low)
        if start < stop and not (segments.has_absent and segments.sides[SRC].index[at] == ABSENT):
            if prefetches and at + SEGMENTS_AHEAD < segments.count:
                src = start_of(&segments.sides[SRC], run.data[SRC], at + SEGMENTS_AHEAD)
                prefetch_bytes(src, PREFETCHED // 2)
            src = start_of(&segments.sides[SRC], run.data[SRC], at)
            if segments.right_aligned == SRC:
                src += (segments.width - length) * run.step.byte_strides[SRC]
            src += (start - gap) * run.step.byte_strides[SRC]
            if not run.copies_runs:
                locate(row, run, at)
                shift(row, &run.step, start)
                row[SRC] = src
                run_rows(run, row, stop - start)
            elif streams:
                stream_bytes(dst + start * nbytes, src, (stop - start) * nbytes, src + 4 * PREFETCHED)
            else:
                copy_bytes(dst + start * nbytes, src, (stop - start) * nbytes)
        if fills and stop < high:
            if fills_bytes:
                fill_bytes(dst + stop * nbytes, &pattern, (high - stop) * nbytes, streams)
            else:
                fill_rows(run, dst + stop * dst_step, high - stop)
        first = origin + high
        at += 1


cdef void run_part(
    Move* move, char** data, int64_t first, int64_t last, int64_t start, int64_t stop,
    const Worker* worker,
) noexcept nogil:
    """Runs units `start` to `stop` of each of the rows `first` to `last`."""
    cdef Pass run
    cdef bint is_whole = stop - start == move.units
    cdef int operand
    run.move, run.data, run.worker, run.start, run.stop = move, data, worker, start, stop
    run.row_nbytes = move.size * itemsize(move.transform.dtypes[DST])
    run.copies = is_whole and move.transform.bitwise and has_packed_row(move)
    run.chains = is_whole and move.ndim == 1
    for operand in range(OPERANDS):
        run.step.byte_strides[operand] = move.segments.sides[operand].byte_step
        run.chains &= run.step.byte_strides[operand] == move.axes.byte_strides[operand] * move.size
    run.copies_runs = run.copies and run.chains
    if move.segments.offsets == NULL:
        run_single_rows(&run, first, last)
    else:
        run_long_segments(&run, first, last)


cdef void run_segments(
    Move* move, char** data, int64_t start, int64_t stop, const Worker* worker
) noexcept nogil:
    cdef int64_t units = move.units, first = start // units, last = stop // units
    if first == last:
        run_part(move, data, first, first + 1, start % units, stop % units, worker)
        return
    if start % units:
        run_part(move, data, first, first + 1, start % units, units, worker)
        first += 1
    if first < last:
        run_part(move, data, first, last, 0, units, worker)
    if stop % units:
        run_part(move, data, last, last + 1, 0, stop % units, worker)


def install():
    loops.segments = run_segments
