"""Runs independent moves on a GPU, with one launch for each kernel that they need."""

from libc.string cimport memcpy, memset

from ..core.dtypes cimport component, itemsize
from ..core.integers cimport ceil_divide
from ..core.moves cimport ABSENT, DST, OPERANDS, SRC, Axis, Reduction, Segments, Side
from ..core.views cimport MAX_RANK
from .indices cimport keep_last
from .lanes cimport Lane, copy_to_gpu, gpu_scratch, lane_of
from .parcels cimport (
    CONVERT_ROWS,
    COPY_ROWS,
    SUM_BLOCKS,
    SUM_ROWS,
    Parcel,
    pack_table,
    pack_task,
    send,
)
from .staging cimport SMALL_BLOCK, Block
from .structs cimport (
    FILL,
    SEGMENTS,
    SINGLE_ROWS,
    SUMS,
    SUM_BLOCK,
    THREADS,
    UNITS_A_PASS,
    UNIT_NBYTES,
    Rows,
    Sums,
    TableRef,
    TaskSide,
)
from .tasks cimport Draft, describe_task, form_of, limit_run, nbytes_with, set_unit_axes
from .tiles cimport pack_tiles

cdef enum:
    # Each move that checks its range has two words in one small block.
    MOVES_A_PARCEL = SMALL_BLOCK // 16
    # A block makes further passes, which spreads the cost of finding its task, only while the
    # task still has several blocks for each multiprocessor.
    BLOCKS_TO_FILL_A_GPU = 2048
    MAX_PASSES = 4


cdef int pack_units(
    Call call, Parcel* parcel, Draft* draft, const Move* move, int64_t form_nbytes
) except -1:
    cdef int64_t blocks = ceil_divide(draft.task.units, UNITS_A_PASS)
    draft.task.passes = max(min(blocks // BLOCKS_TO_FILL_A_GPU, <int64_t>MAX_PASSES), 1)
    return pack_task(
        call, parcel, COPY_ROWS if move.transform.bitwise else CONVERT_ROWS,
        ceil_divide(blocks, draft.task.passes), &draft.task, nbytes_with(draft, form_nbytes),
    )


cdef int pack_strided(Call call, Parcel* parcel, Draft* draft, const Move* move) except -1:
    cdef Axis first = move.axes[0]
    cdef int64_t size = draft.task.sizes[DST], head
    cdef int operand
    if move.ndim > 1:
        if pack_tiles(call, parcel, draft, move):
            return 0
        set_unit_axes(draft, move.axes, move.ndim)
        return pack_units(call, parcel, draft, move, 0)
    # The leaves of a flat buffer start anywhere. After a short head, their stores are whole words.
    head = -<size_t>move.data[DST] % (draft.task.run * size) // size
    if head and move.size > UNITS_A_PASS:
        first.extent = head
        set_unit_axes(draft, &first, 1)
        pack_units(call, parcel, draft, move, 0)
        for operand in range(OPERANDS):
            draft.task.data[operand] += head * first.byte_strides[operand]
        first.extent = move.size - head
    set_unit_axes(draft, &first, 1)
    return pack_units(call, parcel, draft, move, 0)


cdef TaskSide pack_side(Call call, Parcel* parcel, const Side* side, int64_t count) except *:
    cdef TaskSide packed
    packed.byte_stride, packed.byte_step = side.byte_stride, side.byte_step
    packed.bound = side.gpu_bound
    if side.gpu_bound:
        packed.index = <TableRef>side.index
    else:
        packed.index = pack_table(call, parcel, side.index, count)
    return packed


cdef int pack_rows(
    Call call, Parcel* parcel, Draft* draft, const Move* move, const Segments* segments, int form
) except -1:
    cdef int64_t count = segments.count, row_count = count
    cdef int operand
    if form != SINGLE_ROWS:
        row_count = segments.offsets[count]
        row_count = count * segments.width - row_count if form == FILL else row_count
    set_unit_axes(draft, move.axes, move.ndim)
    draft.task.form = form
    draft.task.units *= row_count
    cdef Rows* rows = <Rows*>form_of(draft)
    memset(rows, 0, sizeof(Rows))
    rows.count, rows.width, rows.right_aligned = count, segments.width, segments.right_aligned
    rows.offsets = pack_table(call, parcel, segments.offsets, count + 1)
    for operand in range(1 if form == FILL else OPERANDS):
        rows.sides[operand] = pack_side(call, parcel, &segments.sides[operand], count)
    cdef Side dst = segments.sides[DST]
    if segments.may_repeat and not draft.task.rehearses:
        if not dst.gpu_bound:
            dst.index = <int64_t*>copy_to_gpu(call, dst.index, count * sizeof(int64_t))
        rows.sides[DST].index = <TableRef>keep_last(call, dst.index, count, dst.gpu_bound or ABSENT)
    return pack_units(call, parcel, draft, move, sizeof(Rows))


cdef bint may_have_long_sums(const Reduction* reduction) noexcept:
    cdef int64_t at
    if reduction.has_gpu_offsets:
        return reduction.source_count > SUM_BLOCK
    for at in range(reduction.count):
        if reduction.offsets[at + 1] - reduction.offsets[at] > SUM_BLOCK:
            return True
    return False


cdef int pack_sums(Call call, Parcel* parcel, Draft* draft, const Move* move) except -1:
    """The destination's rows are contiguous, as the sums are."""
    cdef const Reduction* reduction = move.reduction
    cdef const Move* loader = reduction.loader
    cdef int total = loader.transform.dtypes[DST], axis
    cdef int64_t count = reduction.count, places
    cdef Axis axes[MAX_RANK]
    memcpy(axes, loader.axes, loader.ndim * sizeof(Axis))
    for axis in range(loader.ndim):
        axes[axis].byte_strides[DST] //= itemsize(total)
        axes[axis].byte_strides[DST] *= draft.task.sizes[DST]
    draft.task.form, draft.task.data[SRC] = SUMS, loader.data[SRC]
    limit_run(&draft.task, loader.transform.dtypes[SRC], component(total))
    set_unit_axes(draft, axes, loader.ndim)

    cdef Sums* sums = <Sums*>form_of(draft)
    sums.source = pack_side(call, parcel, &reduction.source, reduction.source_count)
    sums.destination = pack_side(call, parcel, &reduction.destination, count)
    sums.offsets, sums.divisors = <TableRef>reduction.offsets, <TableRef>reduction.divisors
    if not reduction.has_gpu_offsets:
        sums.offsets = pack_table(call, parcel, reduction.offsets, count + 1)
        sums.divisors = pack_table(call, parcel, reduction.divisors, count + 1)
    sums.count, sums.source_count, sums.row_units = count, reduction.source_count, draft.task.units
    sums.source_dtype, sums.source_flags = loader.transform.dtypes[SRC], loader.transform.flags[SRC]
    sums.partials = NULL
    draft.task.units *= count
    cdef int64_t nbytes = nbytes_with(draft, sizeof(Sums))
    if may_have_long_sums(reduction):
        places = 2 * ceil_divide(reduction.source_count, SUM_BLOCK) * sums.row_units
        sums.partials = gpu_scratch(call, places * UNIT_NBYTES)
        pack_task(call, parcel, SUM_BLOCKS, ceil_divide(places, THREADS), &draft.task, nbytes)
    return pack_task(
        call, parcel, SUM_ROWS, ceil_divide(draft.task.units, THREADS), &draft.task, nbytes
    )


cdef int pack_move(
    Call call, Parcel* parcel, const Move* move, int64_t* misfit, bint rehearses
) except -1:
    cdef const Segments* segments = move.segments
    cdef Draft draft
    describe_task(call, &draft, move)
    draft.task.misfit, draft.task.rehearses = misfit, rehearses
    if move.reduction != NULL:
        return pack_sums(call, parcel, &draft, move)
    if segments == NULL:
        return pack_strided(call, parcel, &draft, move)
    pack_rows(call, parcel, &draft, move, segments, SEGMENTS if segments.offsets else SINGLE_ROWS)
    if segments.filler != NULL and not rehearses:
        describe_task(call, &draft, segments.filler)
        pack_rows(call, parcel, &draft, segments.filler, segments, FILL)
    return 0


cdef int run_parcel(Call call, Lane lane, Move* moves, int64_t count, bint rehearses) except -1:
    cdef Block answers = None
    cdef int64_t* misfit
    cdef Parcel parcel
    cdef int64_t at
    memset(&parcel, 0, sizeof(Parcel))
    try:
        for at in range(count):
            misfit = NULL
            if moves[at].transform.checks_range:
                answers = answers or lane.take_block(SMALL_BLOCK)
                misfit = <int64_t*>answers.data + 2 * at
                misfit[0] = False
            if moves[at].size and (misfit != NULL or not rehearses):
                pack_move(call, &parcel, &moves[at], misfit, rehearses)
        send(call, &parcel)
        if answers is None:
            return 0
        lane.wait()
        for at in range(count):
            misfit = <int64_t*>answers.data + 2 * at
            if moves[at].transform.checks_range and misfit[0]:
                moves[at].transform.overflowed, moves[at].transform.misfit = True, misfit[1]
    finally:
        if answers is not None:
            answers.release(lane.stream)
    return 0


cdef int run_on_gpu(Call call, Move* moves, int64_t count, bint rehearses) except -1:
    """It waits only if integers are narrowed, to hear whether they fit."""
    cdef Lane lane = lane_of(call)
    cdef int64_t start
    with lane:
        for start in range(0, count, <int64_t>MOVES_A_PARCEL):
            run_parcel(
                call, lane, moves + start, min(count - start, <int64_t>MOVES_A_PARCEL), rehearses
            )
    return 0
