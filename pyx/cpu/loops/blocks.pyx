"""The walk of a strided move whose operands are contiguous along different axes.

The move is seen as a matrix, cut into blocks and those into narrow panels (see `BlockPlan`). A
panel is transposed into a tile a strip of rows at a time, and in between the previous panel's tile
is written out, so that reads and writes are both always in flight.
"""

from libc.stdint cimport int64_t, uint8_t, uint16_t, uint32_t, uint64_t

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
    stream_part_of_line,
    transpose,
)
from ..walks cimport MAX_BLOCK_HEIGHT, TILE_NBYTES, BlockPlan

cdef enum:
    # Rows in a strip of items that the vector tiles do not handle.
    PLAIN_STRIP = 4
    LONGEST_STRIP = 32
    MAX_RUNS = 256
    LONGEST_RUN = 8 * LINE

cdef struct Block:
    # Its place in the matrix, and the operands at the matrix's corner.
    int64_t top, left, height, width
    char* corner[OPERANDS]
    # With the overlap, which reaches into the block below.
    int64_t rows_read

# Some columns of a block: a table of its rows, and a range of bytes in each.
cdef struct Panel:
    char** rows
    int64_t row_count, offset, nbytes

# Whole cache lines to stream from a tile.
cdef struct Lines:
    char* dst
    const char* src
    int64_t nbytes

# A transposed panel on its way out, in `count` steps: its columns, or else its runs of lines.
cdef struct Outflow:
    Block block
    char* tile
    Cursor columns
    int64_t done, count
    Lines* lines


cdef void find_block(
    Block* block, char** rows, const Move* move, char** data, int64_t unit
) noexcept nogil:
    """Describes a unit's block, and lists where its source rows start."""
    cdef const BlockPlan* plan = <const BlockPlan*>move.walk_plan
    cdef int64_t band = unit // plan.blocks_down, row = 0, count, i
    cdef int64_t bottom = (unit % plan.blocks_down + 1) * plan.block_height - plan.lift
    cdef int64_t stride = plan.stack.row_axes[0].byte_strides[SRC]
    cdef Cursor cursor
    block.left = band % plan.blocks_across * plan.block_width
    block.width = min(plan.block_width, plan.stack.width - block.left)
    block.top = max(bottom - plan.block_height, 0)
    block.height = min(bottom, plan.stack.height) - block.top
    block.rows_read = min(bottom + plan.overlap, plan.stack.height) - block.top
    seek(&cursor, data, plan.stack.outer_axes, plan.stack.outer_ndim, band // plan.blocks_across)
    copy_operands(block.corner, cursor.data)
    seek(&cursor, block.corner, plan.stack.row_axes, plan.stack.row_ndim, block.top)
    while row < block.rows_read and not plan.splits_channels:
        count = min(left_in_row(&cursor), block.rows_read - row)
        for i in range(count):
            rows[row + i] = cursor.data[SRC] + i * stride + block.left * plan.stack.column_stride
        advance(&cursor, count)
        row += count
    for i in range(row, LONGEST_STRIP if row else 0):
        rows[i] = rows[row - 1]


cdef inline void prefetch_strip(const Panel* panel, int64_t top, int count) noexcept nogil:
    """Rows may start within a line. The panel to the left has then fetched that one."""
    cdef char** rows = panel.rows + max(min(top, panel.row_count - count), 0)
    cdef int64_t at = panel.offset + LINE - 1, last = panel.offset + panel.nbytes - 1
    cdef int row
    if panel.offset == 0 and panel.nbytes:
        for row in range(count):
            prefetch(rows[row])
    while at < last + LINE:
        for row in range(count):
            prefetch(rows[row] + min(at, last))
        at += LINE


cdef inline void interleave(item_t* tile, const Panel* panel, int height) noexcept nogil:
    cdef const item_t* first = <const item_t*>(panel.rows[0] + panel.offset)
    cdef const item_t* second = <const item_t*>(panel.rows[1] + panel.offset)
    cdef const item_t* third = <const item_t*>(panel.rows[2] + panel.offset)
    cdef const item_t* fourth = <const item_t*>(panel.rows[3] + panel.offset)
    cdef int64_t column
    for column in range(panel.nbytes // <int64_t>sizeof(item_t)):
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


cdef void interleave_channels(item_t* tile, const Panel* panel) noexcept nogil:
    # The compiler turns a constant count of channels into shuffles.
    if panel.row_count == 2:
        interleave(tile, panel, 2)
    elif panel.row_count == 3:
        interleave(tile, panel, 3)
    else:
        interleave(tile, panel, 4)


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


cdef inline (int64_t, int64_t) own_bytes(
    const Block* block, const char* column, const BlockPlan* plan, int64_t item_nbytes
) noexcept nogil:
    """With an overlap, each column of the destination is cut where its own cache lines begin."""
    cdef int64_t nbytes = block.height * item_nbytes
    if not plan.overlap:
        return 0, nbytes
    return (
        bytes_to_line(column) if block.top else 0,
        min(nbytes + bytes_to_line(column + nbytes), block.rows_read * item_nbytes),
    )


cdef inline void add_lines(Outflow* out, char* dst, const char* src, int64_t nbytes) noexcept nogil:
    """Lists the whole lines of some bytes, and writes the rest now."""
    cdef int64_t done = min(bytes_to_line(dst), nbytes), count
    if done:
        stream_part_of_line(dst, src, done)
    while nbytes - done >= LINE and out.count < MAX_RUNS:
        count = min((nbytes - done) & -LINE, <int64_t>LONGEST_RUN)
        out.lines[out.count] = Lines(dst + done, src + done, count)
        out.count += 1
        done += count
    if done < nbytes:
        stream_bytes(dst + done, src + done, nbytes - done, NULL)


cdef void list_lines(Outflow* out, int64_t width, const BlockPlan* plan) noexcept nogil:
    cdef int64_t pitch = plan.pitch, dst_pitch = plan.stack.column_axes.byte_strides[DST]
    cdef int64_t nbytes = out.block.height * plan.item_nbytes, count, first, last, i
    cdef const char* tile = out.tile
    cdef char* dst
    cdef Lines* lines
    # Away from the matrix's edges, every column is as many whole lines.
    cdef bint is_regular = plan.starts_alike and bytes_to_line(out.columns.data[DST]) == 0
    if plan.overlap:
        is_regular = out.block.top > 0 and out.block.rows_read == out.block.height + plan.overlap
    is_regular &= nbytes % LINE == 0 and width <= MAX_RUNS
    out.count = 0
    while width:
        count, dst = min(left_in_row(&out.columns), width), out.columns.data[DST]
        if plan.columns_adjoin:
            add_lines(out, dst, tile, count * pitch)
        elif is_regular:
            lines = out.lines + out.count
            for i in range(count):
                first = bytes_to_line(dst + i * dst_pitch)
                lines[i] = Lines(dst + i * dst_pitch + first, tile + i * pitch + first, nbytes)
            out.count += count
        else:
            for i in range(count):
                first, last = own_bytes(&out.block, dst + i * dst_pitch, plan, plan.item_nbytes)
                if first < last:
                    add_lines(
                        out, dst + i * dst_pitch + first, tile + i * pitch + first, last - first
                    )
        advance(&out.columns, count)
        tile += count * pitch
        width -= count


cdef void write_columns(
    Outflow* out, Move* move, int64_t stop, const Worker* worker
) noexcept nogil:
    cdef const BlockPlan* plan = <const BlockPlan*>move.walk_plan
    cdef const Axis* across = plan.stack.column_axes
    cdef const int64_t* strides = &plan.stack.run.byte_strides[0]
    cdef int size_log2 = itemsize_log2(move.transform.dtypes[DST])
    cdef int64_t length = out.block.height * plan.stack.item_length, count, first, last, i
    cdef char* data[OPERANDS]
    while out.done < stop:
        count = min(left_in_row(&out.columns), stop - out.done)
        copy_operands(data, out.columns.data)
        data[SRC] = out.tile + out.done * plan.pitch
        if plan.columns_adjoin:
            loops.span(&move.transform, data, strides, count * length, worker)
        elif plan.copies_columns:
            copy_spaced(
                data[DST], across.byte_strides[DST], data[SRC], plan.pitch, count,
                length << size_log2,
            )
        else:
            for i in range(count):
                copy_operands(data, out.columns.data)
                shift(data, across, i)
                data[SRC] = out.tile + (out.done + i) * plan.pitch
                first, last = own_bytes(
                    &out.block, data[DST], plan, plan.stack.item_length << size_log2
                )
                first, last = first >> size_log2, last >> size_log2
                shift(data, &plan.stack.run, first)
                if first < last:
                    loops.span(&move.transform, data, strides, last - first, worker)
        advance(&out.columns, count)
        out.done += count


cdef inline void flow(Outflow* out, Move* move, int64_t steps, const Worker* worker) noexcept nogil:
    cdef int64_t stop = min(out.done + steps, out.count), step, at
    cdef Lines lines
    if out.lines == NULL:
        write_columns(out, move, stop, worker)
        return
    for step in range(out.done, stop):
        lines, at = out.lines[step], 0
        while at < lines.nbytes:
            stream_line(lines.dst + at, lines.src + at)
            at += LINE
    out.done = stop


cdef void start_outflow(Outflow* out, const Block* block, const BlockPlan* plan) noexcept nogil:
    cdef char* corner[OPERANDS]
    out.block = block[0]
    copy_operands(corner, <char**>block.corner)
    shift(corner, &plan.stack.run, block.top * plan.stack.item_length)
    seek(&out.columns, corner, plan.stack.column_axes, plan.stack.column_ndim, block.left)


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


cdef void merge_channels(char* tile, const Panel* panel, int64_t size) noexcept nogil:
    """The reverse: reads a panel of a few rows that lie packed in the destination."""
    if size == 1:
        interleave_channels(<uint8_t*>tile, panel)
    elif size == 2:
        interleave_channels(<uint16_t*>tile, panel)
    elif size == 4:
        interleave_channels(<uint32_t*>tile, panel)
    else:
        interleave_channels(<uint64_t*>tile, panel)


cdef inline void transpose_panel(
    char* tile, int64_t pitch, Panel panel, Panel ahead, Outflow* out, Move* move,
    const Worker* worker, int size,
) noexcept nogil:
    """For a constant `size`, and a panel at least 16 bytes wide."""
    cdef int strip = VECTOR // size
    cdef int64_t step = 16 // size * pitch
    cdef int64_t steps_a_strip = (out.count * strip - 1) // panel.row_count + 1
    cdef int64_t stop = panel.offset + panel.nbytes, top = 0, at, row, _
    cdef char* rows[LONGEST_STRIP]
    cdef char* to
    while top < panel.row_count:
        # A short last strip steps back. A lone one repeats its last row: the surplus lands where
        # the next column is written afterwards, or in the tile's slack.
        top = max(min(top, panel.row_count - strip), 0)
        prefetch_strip(&ahead, top, strip)
        for row in range(strip):
            rows[row] = panel.rows[top + row]
        to, at = tile + top * size, panel.offset
        while at + LINE <= stop:
            for _ in range(LINE // 16):
                transpose(to, pitch, rows, at, size)
                to, at = to + step, at + 16
        while at < stop:
            at = min(at, stop - 16)
            transpose(
                tile + top * size + (at - panel.offset) // size * pitch, pitch, rows, at, size
            )
            at += 16
        flow(out, move, steps_a_strip, worker)
        top += strip


cdef void gather_panel(
    char* tile, const Panel* panel, int64_t width, const Panel* ahead, Outflow* out, Move* move,
    const Worker* worker,
) noexcept nogil:
    """The same for items that the vector tiles do not handle."""
    cdef const BlockPlan* plan = <const BlockPlan*>move.walk_plan
    cdef int64_t size = plan.item_nbytes, stride = plan.stack.column_stride, row
    cdef int64_t steps_a_strip = (out.count * PLAIN_STRIP - 1) // panel.row_count + 1
    for row in range(panel.row_count):
        if row < ahead.row_count and 0 < stride <= max(size, <int64_t>LINE):
            prefetch_bytes(ahead.rows[row] + ahead.offset, ahead.nbytes)
        copy_spaced(
            tile + row * size, plan.pitch, panel.rows[row] + panel.offset, stride, width, size
        )
        if row % PLAIN_STRIP == 0:
            flow(out, move, steps_a_strip, worker)


cdef void read_panel(
    char* tile, int64_t pitch, const Panel* panel, int64_t width, const Panel* ahead, Outflow* out,
    Move* move, const Worker* worker,
) noexcept nogil:
    """Transposes a panel into a tile. Meanwhile it prefetches one, and writes out another."""
    cdef const BlockPlan* plan = <const BlockPlan*>move.walk_plan
    if plan.merges_channels:
        prefetch_strip(ahead, 0, panel.row_count)
        merge_channels(tile, panel, plan.item_nbytes)
    elif not plan.has_vector_items or panel.nbytes < 16:
        gather_panel(tile, panel, width, ahead, out, move, worker)
    elif plan.item_nbytes == 1:
        transpose_panel(tile, pitch, panel[0], ahead[0], out, move, worker, 1)
    elif plan.item_nbytes == 2:
        transpose_panel(tile, pitch, panel[0], ahead[0], out, move, worker, 2)
    elif plan.item_nbytes == 4:
        transpose_panel(tile, pitch, panel[0], ahead[0], out, move, worker, 4)
    else:
        transpose_panel(tile, pitch, panel[0], ahead[0], out, move, worker, 8)


cdef inline int64_t find_panel(
    Panel* panel, const Block* block, char** rows, int64_t left, const BlockPlan* plan
) noexcept nogil:
    """Returns its width. The last panel takes in any columns too few for a vector."""
    cdef int64_t width = max(block.width - left, 0), stride = plan.stack.column_stride
    if (width - plan.panel_width) * plan.item_nbytes >= 16:
        width = plan.panel_width
    panel[0] = Panel(rows, block.rows_read, left * stride, width * stride)
    return width


cdef void walk_by_blocks(
    Move* move, char** data, int64_t start, int64_t stop, const Worker* worker
) noexcept nogil:
    """A unit is a block."""
    cdef const BlockPlan* plan = <const BlockPlan*>move.walk_plan
    cdef char* tables[2][MAX_BLOCK_HEIGHT]
    cdef char* tile = worker.scratch
    cdef char* other_tile = tile + TILE_NBYTES
    cdef char** rows = tables[0]
    cdef char** next_rows = tables[1]
    cdef Block block, following
    cdef Panel panel, ahead
    cdef Outflow out
    cdef int64_t pitch = plan.stack.column_axes.byte_strides[DST], unit, left, width, beyond
    cdef bint is_direct
    cdef char* dst
    cdef Lines lines[MAX_RUNS]
    out.done = out.count = 0
    out.lines = &lines[0] if plan.streams and plan.copies_columns else NULL
    find_block(&block, rows, move, data, start)
    for unit in range(start, stop):
        find_block(&following, next_rows, move, data, min(unit + 1, move.units - 1))
        left = beyond = 0
        is_direct = plan.needs_no_tile and min(
            block.height, block.width
        ) * plan.item_nbytes >= VECTOR
        while left < block.width:
            width = find_panel(&panel, &block, rows, left, plan)
            if not find_panel(&ahead, &block, rows, left + plan.lookahead, plan):
                beyond += find_panel(&ahead, &following, next_rows, beyond, plan)
            if plan.splits_channels:
                split_channels(tile, &block, plan)
            elif is_direct:
                dst = block.corner[DST] + block.top * plan.item_nbytes + (block.left + left) * pitch
                read_panel(dst, pitch, &panel, width, &ahead, &out, move, worker)
                left += width
                continue
            else:
                read_panel(tile, plan.pitch, &panel, width, &ahead, &out, move, worker)
            flow(&out, move, out.count, worker)
            if left == 0:
                start_outflow(&out, &block, plan)
            out.tile, out.done, out.count = tile, 0, width
            if out.lines != NULL:
                list_lines(&out, width, plan)
            tile, other_tile = other_tile, tile
            left += width
        block, rows, next_rows = following, next_rows, rows
    flow(&out, move, out.count, worker)


def install():
    loops.walks[BY_BLOCKS] = walk_by_blocks
