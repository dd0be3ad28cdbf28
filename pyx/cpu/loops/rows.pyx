"""The two walks of a strided move that need no transposition: by rows, and by offset table."""

from libc.stdint cimport int64_t

from ...core.dtypes cimport itemsize
from ...core.moves cimport ASSIGN, DST, OPERANDS, SRC, Axis, Move
from ..cursors cimport Cursor, advance, copy_operands, left_in_row, seek, shift
from ..dispatch cimport BY_ROWS, BY_TABLE, TILE, Worker, loops
from ..items cimport copy_spaced, gather, scatter
from ..vectors cimport stream_bytes
from ..walks cimport TablePlan

cdef enum:
    SHORTEST_STREAMED_ROW = 256
    # Bytes between the row being copied and the row being prefetched.
    PREFETCH_DISTANCE = 2048


cdef inline void run_whole_rows(
    Move* move, char** first, int64_t count, const Worker* worker
) noexcept nogil:
    """Runs `count` rows that follow each other along the second axis."""
    cdef const Axis* row = &move.axes[0]
    cdef const int64_t* pitch = move.axes[1].byte_strides
    cdef int64_t size = itemsize(move.transform.dtypes[DST]), nbytes = row.extent * size
    cdef int64_t ahead, _
    cdef char* data[OPERANDS]
    copy_operands(data, first)
    if not (move.transform.bitwise and row.byte_strides[DST] == size == row.byte_strides[SRC]):
        for _ in range(count):
            loops.span(&move.transform, data, row.byte_strides, row.extent, worker)
            shift(data, &move.axes[1], 1)
    elif worker.streams and nbytes >= SHORTEST_STREAMED_ROW:
        ahead = (1 + PREFETCH_DISTANCE // nbytes) * pitch[SRC]
        if nbytes > 8 * PREFETCH_DISTANCE:
            ahead = PREFETCH_DISTANCE
        for _ in range(count):
            stream_bytes(data[DST], data[SRC], nbytes, data[SRC] + ahead)
            shift(data, &move.axes[1], 1)
    else:
        copy_spaced(data[DST], pitch[DST], data[SRC], pitch[SRC], count, nbytes)


cdef void walk_by_rows(
    Move* move, char** data, int64_t start, int64_t stop, const Worker* worker
) noexcept nogil:
    """A unit is an element."""
    cdef const Axis* row = &move.axes[0]
    cdef Cursor rows
    cdef char* part[OPERANDS]
    cdef int64_t count, skipped = start
    if move.ndim > 1 and start:
        skipped = start % row.extent
    seek(&rows, data, move.axes + 1, move.ndim - 1, start // row.extent if start > skipped else 0)
    while start < stop:
        if skipped or stop - start < 2 * row.extent:
            count = min(row.extent - skipped, stop - start)
            copy_operands(part, rows.data)
            shift(part, row, skipped)
            loops.span(&move.transform, part, row.byte_strides, count, worker)
            advance(&rows, 1)
            start += count
            skipped = 0
        else:
            count = min(left_in_row(&rows), (stop - start) // row.extent)
            run_whole_rows(move, rows.data, count, worker)
            advance(&rows, count)
            start += count * row.extent


cdef void walk_by_table(
    Move* move, char** data, int64_t start, int64_t stop, const Worker* worker
) noexcept nogil:
    """A unit is a group of short rows, gathered to make one span."""
    cdef const TablePlan* plan = <const TablePlan*>move.walk_plan
    cdef int64_t tiles[OPERANDS][2 * TILE]
    cdef char* spans[OPERANDS]
    cdef int64_t strides[OPERANDS]
    # What each tile holds. A per-channel scale is the same for every group.
    cdef char* gathered[OPERANDS]
    cdef int64_t gathered_count[OPERANDS]
    cdef Worker tile_worker = worker[0]
    cdef Cursor groups
    cdef int64_t count, length, _
    cdef int operand
    cdef bint scatters = plan.byte_offsets[DST] != NULL
    cdef bint only_gathers = (
        move.transform.bitwise
        and not scatters
        and not worker.streams
        and plan.byte_offsets[SRC] != NULL
        and move.axes[0].byte_strides[DST] == itemsize(move.transform.dtypes[DST])
    )
    tile_worker.streams = worker.streams and not scatters
    for operand in range(OPERANDS):
        gathered[operand], gathered_count[operand] = NULL, 0
        strides[operand] = move.axes[0].byte_strides[operand]
        if plan.byte_offsets[operand] != NULL:
            strides[operand] = itemsize(move.transform.dtypes[operand])

    seek(&groups, data, plan.outer_axes, plan.outer_ndim, start)
    for _ in range(start, stop):
        count = plan.last_size if left_in_row(&groups) == 1 else plan.group_size
        for operand in range(OPERANDS):
            spans[operand] = groups.data[operand]
            if plan.byte_offsets[operand] == NULL:
                continue
            spans[operand] = groups.data[DST] if only_gathers else <char*>tiles[operand]
            if operand == DST and move.transform.action == ASSIGN:
                continue
            if gathered_count[operand] < count or gathered[operand] != groups.data[operand]:
                length = plan.piece_lengths[operand]
                gather(
                    spans[operand], groups.data[operand], plan.byte_offsets[operand], 1,
                    count // length, length * strides[operand],
                )
                gathered[operand] = groups.data[operand]
                gathered_count[operand] = 0 if only_gathers else count
        if not only_gathers:
            loops.span(&move.transform, spans, strides, count, &tile_worker)
        if scatters and not worker.rehearses:
            length = plan.piece_lengths[DST]
            scatter(
                groups.data[DST], plan.byte_offsets[DST], 1, spans[DST], count // length,
                length * strides[DST],
            )
        advance(&groups, 1)


def install():
    loops.walks[BY_ROWS] = walk_by_rows
    loops.walks[BY_TABLE] = walk_by_table
