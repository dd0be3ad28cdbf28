"""The walk of a strided move whose operands are contiguous along different axes.

The move is seen as a matrix (see `BlockPlan`). A block of it is transposed into a tile a strip of
rows at a time, and in between the previous block's tile is written out, so that reads and writes
are both always in flight.
"""

from libc.stdint cimport int64_t, uint8_t, uint16_t, uint32_t, uint64_t, uintptr_t

from ...core.dtypes cimport itemsize_log2
from ...core.moves cimport DST, OPERANDS, SRC, Axis, Move
from ..cursors cimport Cursor, advance, copy_operands, left_in_row, seek, shift
from ..dispatch cimport BY_BLOCKS, Worker, loops
from ..items cimport copy_spaced, item_t
from ..vectors cimport (
    LINE,
    VECTOR,
    bytes_to_line,
    prefetch,
    prefetch_bytes,
    stream_bytes,
    stream_line,
    transpose,
)
from ..walks cimport MAX_BLOCK_HEIGHT, TILE_NBYTES, BlockPlan

cdef enum:
    # Bytes read between two turns of writing.
    TURN = 1024
    # Rows in a strip of items that the vector tiles do not handle.
    PLAIN_STRIP = 4

cdef struct Block:
    # Its place in the matrix, and the operands at the matrix's corner.
    int64_t top, left, height, width
    char* corner[OPERANDS]
    # With the overlap, which reaches into the block below.
    int64_t rows_read

# A transposed block on its way out.
cdef struct Outflow:
    Block block
    char* tile
    Cursor columns
    int64_t done


cdef void find_block(
    Block* block, char** rows, const Move* move, char** data, int64_t unit
) noexcept nogil:
    """Describes a unit's block, and lists where its source rows start."""
    cdef const BlockPlan* plan = <const BlockPlan*>move.walk_plan
    cdef int64_t band = unit // plan.blocks_across, row = 0, count, i
    cdef int64_t bottom = (band % plan.blocks_down + 1) * plan.block_height - plan.lift
    cdef int64_t stride = plan.stack.row_axes[0].byte_strides[SRC]
    cdef Cursor cursor
    block.left = unit % plan.blocks_across * plan.block_width
    block.width = min(plan.block_width, plan.stack.width - block.left)
    block.top = max(bottom - plan.block_height, 0)
    block.height = min(bottom, plan.stack.height) - block.top
    block.rows_read = min(bottom + plan.overlap, plan.stack.height) - block.top
    seek(&cursor, data, plan.stack.outer_axes, plan.stack.outer_ndim, band // plan.blocks_down)
    copy_operands(block.corner, cursor.data)
    seek(&cursor, block.corner, plan.stack.row_axes, plan.stack.row_ndim, block.top)
    while row < block.rows_read and not plan.splits_channels:
        count = min(left_in_row(&cursor), block.rows_read - row)
        for i in range(count):
            rows[row + i] = cursor.data[SRC] + i * stride + block.left * plan.stack.column_stride
        advance(&cursor, count)
        row += count


cdef inline void transpose_strip(
    char* tile, int64_t pitch, char** rows, char** ahead, int64_t start, int64_t stop, int size
) noexcept nogil:
    """Transposes columns `start` to `stop`. The strip must have 16 bytes before `stop`.

    The same columns of the rows `ahead` are prefetched, unless that is NULL.
    """
    cdef int64_t step = 16 // size, column = start, row, _
    while column + 4 * step <= stop:
        for row in range(VECTOR // size if ahead != NULL else 0):
            prefetch(ahead[row] + column * size + LINE - 1)
        for _ in range(4):
            transpose(tile + column * pitch, pitch, rows, column * size, size)
            column += step
    if column < stop and ahead != NULL:
        for row in range(VECTOR // size):
            prefetch(ahead[row] + stop * size - 1)
    while column < stop:
        column = min(column, stop - step)
        transpose(tile + column * pitch, pitch, rows, column * size, size)
        column += step


cdef inline void prefetch_by_row(
    char** rows, int64_t row_count, int64_t row_nbytes, int64_t* place, int64_t nbytes
) noexcept nogil:
    """Prefetches the next `nbytes` of some rows, one row after another. `place` is (row, byte)."""
    cdef int64_t count
    while nbytes > 0 and place[0] < row_count:
        count = min(nbytes, row_nbytes - place[1])
        prefetch_bytes(rows[place[0]] + place[1], count)
        nbytes -= count
        place[1] += count
        if place[1] == row_nbytes:
            place[0], place[1] = place[0] + 1, 0


cdef inline void interleave(
    item_t* tile, char** rows, int64_t start, int64_t stop, int height
) noexcept nogil:
    cdef const item_t* first = <const item_t*>rows[0]
    cdef const item_t* second = <const item_t*>rows[1]
    cdef const item_t* third = <const item_t*>rows[min(2, height - 1)]
    cdef const item_t* fourth = <const item_t*>rows[height - 1]
    cdef int64_t column
    for column in range(start, stop):
        tile[column * height] = first[column]
        tile[column * height + 1] = second[column]
        if height > 2:
            tile[column * height + 2] = third[column]
        if height > 3:
            tile[column * height + 3] = fourth[column]


cdef inline void deinterleave(
    item_t* tile, int64_t pitch, const item_t* items, int64_t count, int width
) noexcept nogil:
    cdef int64_t row, column
    for row in range(count):
        for column in range(width):
            tile[column * pitch + row] = items[row * width + column]


cdef void interleave_channels(
    item_t* tile, char** rows, int64_t start, int64_t stop, int64_t height
) noexcept nogil:
    # The compiler turns a constant count of channels into shuffles.
    if height == 2:
        interleave(tile, rows, start, stop, 2)
    elif height == 3:
        interleave(tile, rows, start, stop, 3)
    else:
        interleave(tile, rows, start, stop, 4)


cdef void deinterleave_channels(
    item_t* tile, int64_t pitch, const char* items, int64_t count, int64_t width
) noexcept nogil:
    pitch //= sizeof(item_t)
    if width == 2:
        deinterleave(tile, pitch, <const item_t*>items, count, 2)
    elif width == 3:
        deinterleave(tile, pitch, <const item_t*>items, count, 3)
    else:
        deinterleave(tile, pitch, <const item_t*>items, count, 4)


cdef void write_columns(
    Outflow* out, Move* move, int64_t stop, const Worker* worker
) noexcept nogil:
    """Writes the tile's columns up to `stop`."""
    cdef const BlockPlan* plan = <const BlockPlan*>move.walk_plan
    cdef const Axis* across = plan.stack.column_axes
    cdef int size_log2 = itemsize_log2(move.transform.dtypes[DST])
    cdef int64_t length = out.block.height * plan.stack.item_length
    cdef int64_t available = out.block.rows_read * plan.stack.item_length
    cdef int64_t pitch = plan.pitch, dst_pitch = across.byte_strides[DST]
    cdef int64_t count, first, last, i, line
    cdef bint copies = move.transform.bitwise and plan.stack.run.byte_strides[DST] == 1 << size_log2
    cdef char* data[OPERANDS]
    cdef char* tile
    cdef char* dst
    while out.done < stop:
        count = min(left_in_row(&out.columns), stop - out.done)
        tile = out.tile + out.done * pitch
        dst = out.columns.data[DST]
        if plan.columns_adjoin:
            copy_operands(data, out.columns.data)
            data[SRC] = tile
            loops.span(&move.transform, data, plan.stack.run.byte_strides, count * length, worker)
        elif copies and not worker.streams:
            copy_spaced(dst, dst_pitch, tile, pitch, count, length << size_log2)
        elif copies and not (<uintptr_t>dst | dst_pitch | length << size_log2) % LINE and (
            not plan.overlap
        ):
            for i in range(count):
                for line in range((length << size_log2) // LINE):
                    stream_line(dst + i * dst_pitch + line * LINE, tile + i * pitch + line * LINE)
        else:
            for i in range(count):
                first, last = 0, length
                # With an overlap, each column is cut where its own cache lines begin.
                if plan.overlap:
                    if out.block.top:
                        first = bytes_to_line(dst + i * dst_pitch) >> size_log2
                    last += bytes_to_line(dst + i * dst_pitch + (length << size_log2)) >> size_log2
                    last = min(last, available)
                if first >= last:
                    continue
                if copies:
                    stream_bytes(
                        dst + i * dst_pitch + (first << size_log2),
                        tile + i * pitch + (first << size_log2),
                        (last - first) << size_log2,
                        tile + (i + 1) * pitch,
                    )
                    continue
                copy_operands(data, out.columns.data)
                shift(data, across, i)
                data[SRC] = tile + i * pitch
                shift(data, &plan.stack.run, first)
                loops.span(&move.transform, data, plan.stack.run.byte_strides, last - first, worker)
        advance(&out.columns, count)
        out.done += count


cdef void split_channels(char* tile, const Block* block, const BlockPlan* plan) noexcept nogil:
    """Reads a block whose few columns lie packed in the source, such as an image's colours."""
    cdef int64_t size = plan.item_nbytes, width = block.width, row = 0, count
    cdef Cursor rows
    cdef const char* items
    seek(&rows, <char**>block.corner, plan.stack.row_axes, plan.stack.row_ndim, block.top)
    while row < block.rows_read:
        items, count = rows.data[SRC], min(left_in_row(&rows), block.rows_read - row)
        advance(&rows, count)
        prefetch_bytes(rows.data[SRC], count * width * size)
        if size == 1:
            deinterleave_channels(<uint8_t*>tile + row, plan.pitch, items, count, width)
        elif size == 2:
            deinterleave_channels(<uint16_t*>tile + row, plan.pitch, items, count, width)
        elif size == 4:
            deinterleave_channels(<uint32_t*>tile + row, plan.pitch, items, count, width)
        else:
            deinterleave_channels(<uint64_t*>tile + row, plan.pitch, items, count, width)
        row += count


cdef void merge_channels(
    char* tile, char** rows, char** ahead, int64_t start, int64_t stop, const BlockPlan* plan
) noexcept nogil:
    """The reverse: reads a block of a few rows that lie packed in the destination."""
    cdef int64_t size = plan.item_nbytes, row
    for row in range(plan.stack.height):
        prefetch_bytes(ahead[row] + start * size, (stop - start) * size)
    if size == 1:
        interleave_channels(<uint8_t*>tile, rows, start, stop, plan.stack.height)
    elif size == 2:
        interleave_channels(<uint16_t*>tile, rows, start, stop, plan.stack.height)
    elif size == 4:
        interleave_channels(<uint32_t*>tile, rows, start, stop, plan.stack.height)
    else:
        interleave_channels(<uint64_t*>tile, rows, start, stop, plan.stack.height)


cdef void read_block(
    char* tile, const Block* block, char** rows, Outflow* out, Move* move, const Worker* worker
) noexcept nogil:
    """Transposes a block into a tile, and writes out the previous one meanwhile.

    `rows` goes on with the rows of the next block, for prefetching.
    """
    cdef const BlockPlan* plan = <const BlockPlan*>move.walk_plan
    cdef int64_t size = plan.item_nbytes, pitch = plan.pitch, stride = plan.stack.column_stride
    cdef int64_t height = block.rows_read, width = block.width
    cdef bint merges = plan.merges_channels
    cdef bint uses_vectors = plan.has_vector_items and width * size >= 16 and not merges
    cdef int64_t strip = VECTOR // size if uses_vectors else PLAIN_STRIP
    cdef int64_t turn_width = max(TURN // (strip * size), LINE // size, 1)
    cdef int64_t turns = ((height - 1) // strip + 1) * ((width - 1) // turn_width + 1)
    cdef int64_t columns_a_turn = (out.block.width - 1) // turns + 1
    cdef int64_t top = 0, start, stop, row
    cdef char* strip_rows[32]
    cdef char** ahead
    cdef char** beside
    cdef int64_t place[2]
    cdef char* to
    while top < height:
        # A short last strip steps back. A lone one repeats its last row: the surplus lands where
        # the next column is written afterwards, or in the tile's slack.
        if uses_vectors:
            top = max(min(top, height - strip), 0)
        for row in range(strip):
            strip_rows[row] = rows[min(top + row, height - 1)]
        ahead = rows + top + min(strip, height)
        to = tile + top * size
        beside = NULL if plan.prefetches_by_row else ahead
        for row in range(strip if beside != NULL else 0):
            prefetch(ahead[row])
        start = place[0] = place[1] = 0
        while start < width:
            stop = min(start + turn_width, width)
            if beside == NULL:
                prefetch_by_row(ahead, strip, width * size, place, (stop - start) * size * strip)
            if merges:
                merge_channels(tile, strip_rows, ahead, start, stop, plan)
            elif not uses_vectors:
                for row in range(min(strip, height - top)):
                    if stride == size:
                        prefetch_bytes(ahead[row] + start * size, (stop - start) * size)
                    copy_spaced(
                        to + row * size + start * pitch, pitch, strip_rows[row] + start * stride,
                        stride, stop - start, size,
                    )
            elif size == 1:
                transpose_strip(to, pitch, strip_rows, beside, start, stop, 1)
            elif size == 2:
                transpose_strip(to, pitch, strip_rows, beside, start, stop, 2)
            elif size == 4:
                transpose_strip(to, pitch, strip_rows, beside, start, stop, 4)
            else:
                transpose_strip(to, pitch, strip_rows, beside, start, stop, 8)
            write_columns(out, move, min(out.done + columns_a_turn, out.block.width), worker)
            start = stop
        top += strip


cdef void walk_by_blocks(
    Move* move, char** data, int64_t start, int64_t stop, const Worker* worker
) noexcept nogil:
    """A unit is a block."""
    cdef const BlockPlan* plan = <const BlockPlan*>move.walk_plan
    cdef char* rows[2 * MAX_BLOCK_HEIGHT + 64]
    cdef char* corner[OPERANDS]
    cdef char* tile
    cdef Block block, following
    cdef Outflow out
    cdef char** below
    cdef int64_t unit, row
    out.done = out.block.width = 0
    find_block(&block, rows, move, data, start)
    for unit in range(start, stop):
        tile = worker.scratch + (unit & 1) * TILE_NBYTES
        if plan.splits_channels:
            split_channels(tile, &block, plan)
            find_block(&following, rows, move, data, min(unit + 1, move.units - 1))
        else:
            below = rows + block.rows_read
            find_block(&following, below, move, data, min(unit + 1, move.units - 1))
            for row in range(following.rows_read, 2 * 32):
                below[row] = below[row - 1]
            read_block(tile, &block, rows, &out, move, worker)
            for row in range(following.rows_read):
                rows[row] = below[row]
        write_columns(&out, move, out.block.width, worker)

        out.block = block
        out.tile = tile
        out.done = 0
        copy_operands(corner, block.corner)
        shift(corner, &plan.stack.run, block.top * plan.stack.item_length)
        seek(&out.columns, corner, plan.stack.column_axes, plan.stack.column_ndim, block.left)
        block = following
    write_columns(&out, move, out.block.width, worker)


def install():
    loops.walks[BY_BLOCKS] = walk_by_blocks
