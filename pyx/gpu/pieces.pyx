"""Cuts moves between the host and a GPU into pieces that fill staging blocks.

A piece is two moves. One gathers the source's elements into the block, on the source's device; the
other finishes the job from the block's copy on the destination's.
"""

from libc.stdlib cimport llabs
from libc.string cimport memcpy, memset

from ..core.call cimport new_table, scratch
from ..core.dtypes cimport itemsize
from ..core.moves cimport (
    ABSENT,
    ASSIGN,
    DST,
    OPERANDS,
    SRC,
    Axis,
    Segments,
    Side,
    Transform,
    start_of,
)
from ..core.views cimport GPU, HOST, MAX_RANK, View
from ..plan.lowering cimport describe_move
from ..plan.segments cimport new_segments
from .staging cimport LARGE_BLOCK

cdef enum:
    PIECE_ALIGNMENT = 64
    # Segments in one piece, which bounds its tables.
    MAX_SEGMENTS = 1 << 16

cdef int64_t block_nbytes = LARGE_BLOCK


cdef inline bint converts_first(const Transform* transform) noexcept:
    """Whether to convert before crossing: fewer bytes cross, and the host checks its own ranges."""
    return not (transform.action != ASSIGN or transform.has_scale or transform.has_shift) and (
        transform.checks_range or itemsize(transform.dtypes[DST]) < itemsize(transform.dtypes[SRC])
    )


cdef inline int staged_dtype(const Transform* transform) noexcept:
    return transform.dtypes[DST if converts_first(transform) else SRC]


cdef Axis* copy_axes(Call call, const Move* move) except NULL:
    cdef void* axes = scratch(call, move.ndim * sizeof(Axis))
    return <Axis*>memcpy(axes, move.axes, move.ndim * sizeof(Axis))


cdef Segments* copy_segments(Call call, const Segments* segments) except NULL:
    return <Segments*>memcpy(scratch(call, sizeof(Segments)), segments, sizeof(Segments))


cdef Move slice_of(Call call, const Move* move, int64_t start, int64_t count) except *:
    """A range of a move's outermost axis."""
    cdef Move part = move[0]
    cdef int operand
    part.axes = copy_axes(call, move)
    cdef Axis* outer = &part.axes[part.ndim - 1]
    for operand in range(OPERANDS):
        part.data[operand] += start * outer.byte_strides[operand]
    part.size, outer.extent = part.size // outer.extent * count, count
    part.ndim -= count == 1 and part.ndim > 1
    return part


cdef int split(
    Call call, const Move* piece, int64_t offset, bint uploads, Move* gather, Move* finish
) except -1:
    """Stages a piece's rows end to end, each in the order that it has on the host."""
    cdef int64_t shape[MAX_RANK]
    cdef int64_t strides[2][MAX_RANK]
    cdef int order[MAX_RANK]
    cdef int dtype = staged_dtype(&piece.transform), ndim = piece.ndim, axis, at
    cdef int64_t row_nbytes = itemsize(dtype)
    for axis in range(ndim):
        at = axis
        while at and uploads and llabs(piece.axes[order[at - 1]].byte_strides[SRC]) > llabs(
            piece.axes[axis].byte_strides[SRC]
        ):
            order[at] = order[at - 1]
            at -= 1
        order[at] = axis
    finish[0] = piece[0]
    finish.axes, finish.data[SRC] = copy_axes(call, piece), <char*>offset
    finish.gpu_operands ^= 1 << SRC
    for at in range(ndim):
        axis = ndim - 1 - at
        shape[axis] = piece.axes[order[at]].extent
        strides[SRC][axis] = piece.axes[order[at]].byte_strides[SRC]
        strides[DST][axis] = finish.axes[order[at]].byte_strides[SRC] = row_nbytes
        row_nbytes *= shape[axis]

    cdef int device = HOST if uploads else GPU
    cdef View staged = View(
        <char*>offset, &shape[0], &strides[DST][0], piece.size, ndim, dtype, 0, device
    )
    cdef View source = staged
    source.data, source.byte_strides = piece.data[SRC], strides[SRC]
    source.dtype = piece.transform.dtypes[SRC]
    describe_move(call, gather, &staged, &source, NULL)
    if converts_first(&piece.transform):
        gather.transform = piece.transform
        memset(&finish.transform, 0, sizeof(Transform))
        finish.transform.dtypes[DST] = finish.transform.dtypes[SRC] = dtype
        finish.transform.bitwise = True

    if piece.segments == NULL:
        return 0
    cdef Side rows = Side(piece.segments.offsets, row_nbytes, row_nbytes, 0)
    finish.segments = copy_segments(call, piece.segments)
    finish.segments.sides[SRC] = rows
    gather.segments = new_segments(call, piece.segments.count, piece.segments.offsets)
    gather.segments.sides[DST], gather.segments.sides[SRC] = rows, piece.segments.sides[SRC]
    return 0


cdef class Cutter:
    cdef int flush(self) except -1:
        """Runs the pieces, and starts afresh."""
        raise NotImplementedError

    cdef int cut(self, const Move* move) except -1:
        """Any fill is left out."""
        cdef int64_t row_nbytes = move.size * itemsize(staged_dtype(&move.transform))
        cdef int64_t extent = move.axes[move.ndim - 1].extent, start = 0, step
        cdef Move part
        if row_nbytes > block_nbytes:
            step = max(block_nbytes // (row_nbytes // extent), 1)
            while start < extent:
                part = slice_of(self.call, move, start, min(step, extent - start))
                self.cut(&part)
                start += step
            return 0
        if move.segments == NULL:
            self.room_for(row_nbytes)
            return self.add_piece(move, row_nbytes)
        if move.segments.offsets == NULL and not move.segments.has_absent:
            return self.cut_single_rows(move, row_nbytes)
        return self.cut_segments(move, row_nbytes)

    cdef int cut_single_rows(self, const Move* move, int64_t row_nbytes) except -1:
        """No block holds two ranges of one move, so a repeated row's writes stay in order."""
        cdef Segments rest = move.segments[0]
        cdef Move piece = move[0]
        cdef int64_t done = 0
        cdef int operand
        piece.segments = &rest
        while done < move.segments.count:
            rest.count = min(self.room_for(row_nbytes), move.segments.count - done)
            self.add_piece(&piece, rest.count * row_nbytes)
            done += rest.count
            for operand in range(OPERANDS):
                if rest.sides[operand].index != NULL:
                    rest.sides[operand].index += rest.count
                else:
                    piece.data[operand] += rest.count * rest.sides[operand].byte_stride
        return 0

    cdef int cut_segments(self, const Move* move, int64_t row_nbytes) except -1:
        """Lists where each segment starts, so that a long one can be cut anywhere."""
        cdef const Segments* whole = move.segments
        cdef int64_t at = 0, done = 0, room, limit, length, skipped
        cdef int64_t* tables
        cdef Segments part
        cdef Move piece = move[0]
        cdef int operand
        piece.segments = &part
        while at < whole.count:
            room, limit = self.room_for(row_nbytes), min(whole.count - at, <int64_t>MAX_SEGMENTS)
            limit = min(limit, room)
            tables = new_table(self.call, (OPERANDS + 1) * limit + 1)
            memset(&part, 0, sizeof(Segments))
            part.offsets, part.right_aligned, tables[0] = tables, -1, 0
            for operand in range(OPERANDS):
                if move.data[operand] != NULL or operand == SRC:
                    part.sides[operand] = Side(
                        tables + 1 + (operand + 1) * limit, 1, whole.sides[operand].byte_step, 0
                    )
            while at < whole.count and part.count < limit and tables[part.count] < room:
                length = 1 if whole.offsets == NULL else whole.offsets[at + 1] - whole.offsets[at]
                if whole.has_absent and whole.sides[SRC].index[at] == ABSENT:
                    length = 0
                for operand in range(OPERANDS if length else 0):
                    skipped = done + (whole.width - length if whole.right_aligned == operand else 0)
                    tables[1 + (operand + 1) * limit + part.count] = (
                        <int64_t>start_of(&whole.sides[operand], NULL, at)
                        + skipped * whole.sides[operand].byte_step
                    )
                if length:
                    tables[part.count + 1] = min(tables[part.count] + length - done, room)
                    done += tables[part.count + 1] - tables[part.count]
                    part.count += 1
                if done == length:
                    at, done = at + 1, 0
            if part.count:
                self.add_piece(&piece, tables[part.count] * row_nbytes)
        return 0

    cdef int64_t room_for(self, int64_t row_nbytes) except -1:
        """How many rows the block can take, which is at least one."""
        if self.nbytes + row_nbytes > block_nbytes:
            self.flush()
        return (block_nbytes - self.nbytes) // row_nbytes

    cdef int add_piece(self, const Move* piece, int64_t nbytes) except -1:
        cdef int64_t[2] capacities = [self.capacity, self.capacity]
        if self.count == self.capacity:
            self.gathers = <Move*>self.call.grow(self.gathers, &capacities[0], sizeof(Move))
            self.finishes = <Move*>self.call.grow(self.finishes, &capacities[1], sizeof(Move))
            self.origins = <Move**>self.call.grow(self.origins, &self.capacity, sizeof(Move*))
        split(
            self.call, piece, self.nbytes, self.uploads, &self.gathers[self.count],
            &self.finishes[self.count],
        )
        self.origins[self.count] = self.origin
        self.count += 1
        self.nbytes += (nbytes + PIECE_ALIGNMENT - 1) & -PIECE_ALIGNMENT
        return 0


def limit_pieces(nbytes):
    """Fills blocks only this far, or with None all the way, so that small tests are cut too."""
    global block_nbytes
    block_nbytes = LARGE_BLOCK if nbytes is None else min(nbytes, LARGE_BLOCK) & -PIECE_ALIGNMENT
