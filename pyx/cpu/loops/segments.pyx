"""Runs row segments. A unit is one of the row's own units, in one row or one row of fill."""

from libc.stdint cimport int64_t

from ...core.dtypes cimport itemsize
from ...core.moves cimport ABSENT, DST, OPERANDS, SRC, Axis, Move, Segments, Side, start_of
from ..cursors cimport copy_operands, shift
from ..dispatch cimport BY_ROWS, TILE, Worker, has_packed_row, loops
from ..items cimport copy_spaced, gather, scatter
from ..vectors cimport (
    LINE,
    ROWS_AHEAD,
    Pattern,
    copy_bytes,
    fill_bytes,
    make_pattern,
    prefetch,
    stream_bytes,
)

cdef enum:
    # Streaming shorter pieces would leave mostly partial lines.
    SHORTEST_STREAM = 256
    PREFETCH_DISTANCE = 2048
    SEGMENTS_AHEAD = 6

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
    # Rows are whole, and copied as bytes.
    bint copies
    # A segment's rows are one run; and its fill is one run of one value.
    bint chains, fills_runs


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
    cdef int64_t nbytes = run.row_nbytes, at
    cdef bint streams = run.worker.streams and nbytes >= SHORTEST_STREAM // 4 and (
        nbytes >= 4 * SHORTEST_STREAM or (dst.index == NULL and dst.byte_stride == nbytes)
    )
    cdef bint is_long = nbytes > 2 * PREFETCH_DISTANCE
    cdef const char* source
    if nbytes <= LINE and dst.index != NULL and src.index == NULL and src.byte_stride == nbytes:
        scatter(
            dst_base, dst.index + first, dst.byte_stride, src_base + first * nbytes, last - first,
            nbytes,
        )
        return
    for at in range(first, last):
        source = start_of(&src, src_base, at)
        prefetch(start_of(&src, src_base, min(at + ROWS_AHEAD, last - 1)))
        if streams:
            stream_bytes(
                start_of(&dst, dst_base, at), source, nbytes,
                source + PREFETCH_DISTANCE if is_long else NULL,
            )
        else:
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
        if run.worker.streams and run.row_nbytes >= SHORTEST_STREAM // 4:
            return False
        gather(
            run.data[DST] + first * run.row_nbytes, run.data[SRC], src.index + first,
            src.byte_stride, last - first, run.row_nbytes,
        )
        return True
    if move.size > TILE // 4:
        return False
    while first < last:
        count = min(TILE // move.size, last - first)
        locate(row, run, first)
        row[SRC] = <char*>tile
        gather(row[SRC], run.data[SRC], src.index + first, src.byte_stride, count, move.size * size)
        loops.span(&move.transform, row, span.byte_strides, count * move.size, run.worker)
        first += count
    return True


cdef void run_single_rows(const Pass* run, int64_t first, int64_t last) noexcept nogil:
    cdef Move* move = run.move
    cdef const Side* src = &move.segments.sides[SRC]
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
        prefetch(start_of(src, run.data[SRC], min(at + SEGMENTS_AHEAD, last - 1)))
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
    if count == 0:
        return
    copy_operands(row, filler.data)
    row[DST] = dst
    if run.fills_runs:
        step.byte_strides[DST] = filler.axes.byte_strides[DST]
    if run.fills_runs or filler.size == 1:
        loops.span(&filler.transform, row, step.byte_strides, count * filler.size, run.worker)
        return
    for _ in range(count):
        loops.walks[BY_ROWS](filler, row, 0, filler.size, run.worker)
        shift(row, &step, 1)


cdef inline int64_t first_row(const Segments* segments, int64_t at) noexcept nogil:
    return segments.offsets[at] if segments.filler == NULL else at * segments.width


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


cdef void run_piece(const Pass* run, int64_t at, int64_t low, int64_t high) noexcept nogil:
    """Runs rows `low` to `high` of one segment, counting its fill."""
    cdef const Segments* segments = run.move.segments
    cdef int64_t length = segments.offsets[at + 1] - segments.offsets[at]
    cdef int64_t gap = segments.width - length if segments.right_aligned == DST else 0
    cdef int64_t start = min(max(low, gap), high), stop = max(min(high, gap + length), start)
    cdef int64_t dst_step = run.step.byte_strides[DST], skipped = gap
    cdef char* row[OPERANDS]
    locate(row, run, at)
    if segments.filler != NULL and run.start == 0 and not run.worker.rehearses:
        fill_rows(run, row[DST] + low * dst_step, start - low)
        fill_rows(run, row[DST] + stop * dst_step, high - stop)
    if start == stop or (segments.has_absent and segments.sides[SRC].index[at] == ABSENT):
        return
    if segments.right_aligned == SRC:
        skipped = length - segments.width
    shift(row, &run.step, start)
    row[SRC] -= skipped * run.step.byte_strides[SRC]
    run_rows(run, row, stop - start)


cdef inline void copy_segments(
    const Pass* run, int64_t first, int64_t last, bint fills, bint streams
) noexcept nogil:
    """Copies whole segments that are runs of bytes, and fills with one repeated element."""
    cdef Segments segments = run.move.segments[0]
    cdef int64_t row_nbytes = run.row_nbytes, width = segments.width * row_nbytes, nbytes, at
    cdef char* dst_base = run.data[DST]
    cdef char* src_base = run.data[SRC]
    cdef Pattern pattern
    cdef char* dst
    cdef char* src
    if fills:
        make_pattern(&pattern, segments.filler.data[SRC], itemsize(run.move.transform.dtypes[DST]))
    for at in range(first, last):
        nbytes = (segments.offsets[at + 1] - segments.offsets[at]) * row_nbytes
        dst = start_of(&segments.sides[DST], dst_base, at)
        src = start_of(&segments.sides[SRC], src_base, at)
        prefetch(start_of(&segments.sides[SRC], src_base, min(at + SEGMENTS_AHEAD, last - 1)))
        if segments.right_aligned == SRC:
            src += width - nbytes
        elif segments.right_aligned == DST:
            fill_bytes(dst, &pattern, width - nbytes, streams)
            dst += width - nbytes
        if streams:
            stream_bytes(dst, src, nbytes, src + PREFETCH_DISTANCE)
        else:
            copy_bytes(dst, src, nbytes)
        if fills and segments.right_aligned != DST:
            fill_bytes(dst + nbytes, &pattern, width - nbytes, streams)


cdef void run_whole_segments(const Pass* run, int64_t first, int64_t last) noexcept nogil:
    cdef const Segments* segments = run.move.segments
    cdef bint fills = segments.filler != NULL
    cdef int64_t usual_rows = first_row(segments, segments.count) // segments.count, at
    if not (run.copies and run.chains) or segments.has_absent or (fills and not run.fills_runs):
        for at in range(first, last):
            run_piece(run, at, 0, first_row(segments, at + 1) - first_row(segments, at))
    elif run.worker.streams and usual_rows * run.row_nbytes >= SHORTEST_STREAM:
        copy_segments(run, first, last, fills, True)
    elif fills:
        copy_segments(run, first, last, True, False)
    else:
        copy_segments(run, first, last, False, False)


cdef void run_long_segments(const Pass* run, int64_t first, int64_t last) noexcept nogil:
    """Runs rows `first` to `last`, counted through all segments with their fill."""
    cdef const Segments* segments = run.move.segments
    cdef int64_t head = segment_at(segments, first), tail = segment_at(segments, last - 1)
    cdef int64_t origin = first_row(segments, head)
    run_piece(run, head, first - origin, min(last, first_row(segments, head + 1)) - origin)
    if head < tail:
        run_whole_segments(run, head + 1, tail)
        run_piece(run, tail, 0, last - first_row(segments, tail))


cdef void run_part(
    Move* move, char** data, int64_t first, int64_t last, int64_t start, int64_t stop,
    const Worker* worker,
) noexcept nogil:
    """Runs units `start` to `stop` of each of the rows `first` to `last`."""
    cdef const Move* filler = move.segments.filler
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
    run.fills_runs = filler != NULL and (
        filler.transform.bitwise
        and filler.ndim == 1
        and (filler.size == 1 or filler.axes.byte_strides[SRC] == 0)
        and filler.axes.byte_strides[DST] * filler.size == run.row_nbytes
        and run.step.byte_strides[DST] == run.row_nbytes
    )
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
