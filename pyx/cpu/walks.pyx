"""Chooses how the CPU walks a strided move, and plans that walk."""

from libc.stdint cimport int64_t, uintptr_t

from ..core.call cimport new_table, scratch
from ..core.dtypes cimport itemsize
from ..core.integers cimport ceil_divide
from ..core.matrices cimport continues_run, find_matrices
from ..core.moves cimport ASSIGN, DST, SRC, start_of
from .dispatch cimport BY_BLOCKS, BY_ROWS, BY_TABLE, TILE
from .vectors cimport LINE

cdef enum:
    # Below this many elements, planning costs more than any walk saves.
    SMALLEST_PLANNED = 32
    # Below this many elements a row, the cost of starting a span dominates.
    SHORTEST_COPIED_ROW = 12
    SHORTEST_COMPUTED_ROW = 48
    SHORTEST_PACKED_ROW = 64
    # From this many bytes, a contiguous row is long enough to fetch on its own.
    LONGEST_ITEM = 1024
    SMALLEST_MATRIX = 128
    BEYOND_L2 = 512 << 10

# Shapes of blocks and panels, from timing permutations of 50 to 200 MB on a Zen 5.
cdef enum:
    # Bytes of each of a block's columns, where they are streamed and where they are cached,
    STREAMED_COLUMN = 512
    CACHED_COLUMN = 128
    # and where an item is a run of elements.
    COLUMN_OF_RUNS = 2048
    MOST_COPIED_ROWS = 256
    # Elements of each column when it is converted too, and for a few packed channels.
    COMPUTED_COLUMN = 256
    CHANNEL_COLUMN = 1024
    # Bytes of each of a block's rows. The destination's pages that it touches must fit the TLB.
    STREAMED_ROW = 4096
    CACHED_ROW = 512
    SMALLEST_BLOCK = 16 << 10
    # Two panels, and what is being prefetched, stay in the first-level cache.
    PANEL_NBYTES = 8 << 10
    LOOKAHEAD_NBYTES = 12 << 10
    # Columns this far apart compete for the same few sets of that cache.
    CONFLICTING_PITCH = 1024


cdef int64_t usual_height(const BlockPlan* plan, const Move* move) noexcept:
    cdef int64_t size = plan.item_nbytes, height
    if plan.splits_channels:
        return CHANNEL_COLUMN
    if not move.transform.bitwise:
        height = max((COMPUTED_COLUMN << plan.streams) // plan.stack.item_length, 8)
    elif not plan.has_vector_items:
        height = max(COLUMN_OF_RUNS // size, 4)
    else:
        height = (STREAMED_COLUMN if plan.streams else CACHED_COLUMN) // size
    if move.transform.bitwise:
        height = min(height, <int64_t>MOST_COPIED_ROWS)
    while 2 * height * plan.stack.width * size <= SMALLEST_BLOCK and 2 * height <= CHANNEL_COLUMN:
        height *= 2
    return height


cdef void size_blocks(BlockPlan* plan, const Move* move) noexcept:
    cdef int64_t size = plan.item_nbytes, height = plan.stack.height
    cdef int64_t dst_size = plan.stack.item_length * itemsize(move.transform.dtypes[DST])
    cdef int64_t to_line = -<uintptr_t>move.data[DST] % LINE, pitches = 0
    cdef int axis
    for axis in range(plan.stack.column_ndim + plan.stack.outer_ndim):
        pitches |= plan.stack.column_axes[axis].byte_strides[DST]
    plan.starts_alike = pitches % LINE == 0 and LINE % dst_size == 0 == to_line % dst_size

    plan.block_height = usual_height(plan, move)
    plan.lift = plan.overlap = 0
    if height * size <= STREAMED_COLUMN or height <= plan.block_height:
        plan.block_height = height
    elif plan.streams and plan.starts_alike:
        plan.lift = (LINE - to_line) % LINE // dst_size
    elif plan.streams and dst_size <= 2 * LINE:
        plan.overlap = ceil_divide(LINE, dst_size)
    plan.blocks_down = ceil_divide(height + plan.lift, plan.block_height)
    plan.columns_adjoin = plan.blocks_down == 1 and continues_run(
        plan.stack.column_axes, &plan.stack.run, height * plan.stack.item_length
    )
    plan.pitch = (plan.block_height + plan.overlap) * size
    if not plan.columns_adjoin:
        # An odd number of lines, so that the columns spread over the cache's sets.
        plan.pitch = (ceil_divide(plan.pitch, LINE) | 1) * LINE

    cdef int64_t line_width = ceil_divide(LINE, size)
    plan.panel_width = max(PANEL_NBYTES // (plan.pitch * line_width), 1) * line_width
    cdef int64_t ahead = ceil_divide(LOOKAHEAD_NBYTES, plan.panel_width * plan.pitch)
    cdef int64_t row_nbytes = STREAMED_ROW if plan.streams else CACHED_ROW
    plan.lookahead = ahead * plan.panel_width
    plan.block_width = plan.panel_width * max(row_nbytes // (plan.panel_width * size), 2 * ahead)
    plan.blocks_across = ceil_divide(plan.stack.width, plan.block_width)


cdef bint plan_blocks(Call call, Move* move, int first, bint streams) except -1:
    """Plans a walk by blocks, whose items are the axes before `first`, if that pays."""
    cdef int64_t strides = <int64_t>move.data[SRC], at
    cdef BlockPlan* plan = <BlockPlan*>scratch(call, sizeof(BlockPlan))
    cdef int axis
    if not find_matrices(call, &plan.stack, move, first):
        return False
    if plan.stack.height * plan.stack.width * plan.stack.item_length < SMALLEST_MATRIX:
        return False

    plan.item_nbytes = plan.stack.item_length * itemsize(move.transform.dtypes[SRC])
    cdef int64_t size = plan.item_nbytes
    for axis in range(first, move.ndim):
        strides |= move.axes[axis].byte_strides[SRC]
    if move.segments != NULL:
        strides |= move.segments.sides[SRC].byte_step
        for at in range(move.segments.count):
            strides |= <int64_t>start_of(&move.segments.sides[SRC], NULL, at)
    plan.has_vector_items = plan.stack.column_stride == size and size in (1, 2, 4, 8)
    # Only the channel loops read items through typed pointers.
    cdef bint is_aligned = plan.has_vector_items and strides % size == 0
    plan.splits_channels = (
        is_aligned
        and plan.stack.width <= 4
        and plan.stack.row_axes[0].extent >= 16
        and plan.stack.row_axes[0].byte_strides[SRC] == plan.stack.width * size
    )
    cdef bint is_packed = plan.stack.run.byte_strides[DST] == itemsize(move.transform.dtypes[DST])
    plan.streams = streams != 0 and is_packed and move.transform.action == ASSIGN
    plan.copies_columns = is_packed and move.transform.bitwise
    size_blocks(plan, move)
    plan.merges_channels = is_aligned and plan.columns_adjoin and plan.stack.height <= 4
    plan.needs_no_tile = (
        plan.copies_columns
        and plan.has_vector_items
        and not (plan.streams or plan.merges_channels)
        and plan.stack.column_ndim == 1
        and plan.stack.column_axes.byte_strides[DST] % CONFLICTING_PITCH != 0
    )
    cdef int64_t written_together = plan.stack.height * plan.stack.item_length
    if plan.columns_adjoin:
        written_together *= plan.stack.column_axes.extent
    if written_together < shortest_row(move):
        return False
    move.walk = BY_BLOCKS
    move.walk_plan = plan
    move.units = move.size // (plan.stack.height * plan.stack.width * plan.stack.item_length)
    move.units *= plan.blocks_down * plan.blocks_across
    return True


cdef int list_pieces(Call call, TablePlan* plan, const Move* move, int ndim, int operand) except -1:
    """Tabulates where an operand's part of a group lies, over the first `ndim` axes."""
    cdef const Axis* axes = move.axes
    cdef int64_t filled = 1, i
    cdef int axis
    plan.byte_offsets[operand] = NULL
    for axis in range(ndim):
        if axes[axis].byte_strides[operand] != axes[0].byte_strides[operand] * filled:
            break
        filled *= axes[axis].extent
    else:
        return 0
    cdef bint by_rows = axes[0].byte_strides[operand] == itemsize(move.transform.dtypes[operand])
    plan.piece_lengths[operand] = axes[0].extent if by_rows else 1
    cdef int64_t count = plan.group_size // plan.piece_lengths[operand]
    cdef int64_t* offsets = new_table(call, count)
    offsets[0] = 0
    filled = 1
    for axis in range(by_rows, ndim):
        for i in range(filled, min(filled * axes[axis].extent, count)):
            offsets[i] = offsets[i - filled] + axes[axis].byte_strides[operand]
        filled *= axes[axis].extent
    plan.byte_offsets[operand] = offsets
    return 0


cdef int plan_table(Call call, Move* move) except -1:
    cdef TablePlan* plan = <TablePlan*>scratch(call, sizeof(TablePlan))
    cdef int64_t inner = 1, extent, rows
    cdef int cut = 0, axis, operand
    while cut < move.ndim - 1 and inner * move.axes[cut].extent <= TILE:
        inner *= move.axes[cut].extent
        cut += 1
    extent = move.axes[cut].extent
    rows = min(TILE // inner, extent)
    plan.group_size = inner * rows
    plan.last_size = inner * ((extent - 1) % rows + 1)
    plan.outer_ndim = move.ndim - cut
    plan.outer_axes = <Axis*>scratch(call, plan.outer_ndim * sizeof(Axis))
    for axis in range(plan.outer_ndim):
        plan.outer_axes[axis] = move.axes[cut + axis]
    plan.outer_axes[0].extent = ceil_divide(extent, rows)
    for operand in range(OPERANDS):
        plan.outer_axes[0].byte_strides[operand] *= rows
        list_pieces(call, plan, move, cut + 1, operand)
    move.walk = BY_TABLE
    move.walk_plan = plan
    move.units = move.size // (inner * extent) * plan.outer_axes[0].extent
    return 0


cdef inline int64_t shortest_row(const Move* move) noexcept:
    return SHORTEST_COPIED_ROW if move.transform.bitwise else SHORTEST_COMPUTED_ROW


cdef int choose_walk(Call call, Move* move, bint streams) except -1:
    move.walk = BY_ROWS
    move.units = move.size
    if move.ndim == 1 or (move.size < SMALLEST_PLANNED and move.segments == NULL):
        return 0
    cdef const Axis* row = &move.axes[0]
    cdef int64_t row_nbytes = row.extent * itemsize(move.transform.dtypes[SRC])
    cdef bint is_large = move.size * itemsize(move.transform.dtypes[SRC]) > BEYOND_L2
    cdef bint is_packed = (
        row.byte_strides[SRC] == itemsize(move.transform.dtypes[SRC])
        and row.byte_strides[DST] == itemsize(move.transform.dtypes[DST])
    )
    if not is_packed:
        if plan_blocks(call, move, 0, streams):
            return 0
    elif move.ndim > 2 and (
        row_nbytes <= 8 or row_nbytes < (LONGEST_ITEM if streams else LINE * is_large)
    ):
        if plan_blocks(call, move, 1, streams):
            return 0
    if is_packed and move.transform.bitwise and move.axes[1].extent >= 8:
        return 0
    # A table that is used only once costs as much to make as it saves.
    if move.transform.bitwise and move.segments == NULL and move.size <= TILE and row.extent > 4:
        return 0
    if row.extent < (SHORTEST_PACKED_ROW if is_packed else shortest_row(move)):
        plan_table(call, move)
    return 0
