"""Runs independent moves on the CPU, split between threads by bytes, not by move."""

from libc.stdint cimport int64_t, uint64_t

from ..core.call cimport scratch
from ..core.dtypes cimport itemsize
from ..core.moves cimport ASSIGN, DST, SRC
from .dispatch cimport BY_BLOCKS, BY_ROWS, Worker, loops
from .threads cimport run_chunks, team_size
from .vectors cimport NON_IEEE_MODES, finish_streaming, float_mode, set_float_mode
from .walks cimport TILE_NBYTES, choose_walk

cdef enum:
    # A call that moves more than this cannot leave its result in the cache anyway.
    SMALLEST_STREAMED_COST = 24 << 20
    # Releasing and retaking the GIL is not worth it for less than a few microseconds.
    SMALLEST_UNLOCKED_COST = 64 << 10
    CHUNKS_A_THREAD = 32
    SMALLEST_CHUNK = 96 << 10
    # What starting a row found through a table costs, in bytes moved.
    ROW_COST = 64

cdef bint treats_all_as_large = False

cdef struct Job:
    Move* moves
    int64_t count
    int64_t chunk_cost
    char* scratch
    bint streams, rehearses


cdef inline int64_t row_count(const Move* move) noexcept nogil:
    """How many times a move's axes are walked."""
    if move.reduction != NULL:
        return move.reduction.offsets[move.reduction.count] + move.reduction.count
    if move.segments == NULL:
        return 1
    if move.segments.filler != NULL:
        return move.segments.count * move.segments.width
    if move.segments.offsets != NULL:
        return move.segments.offsets[move.segments.count]
    return move.segments.count


cdef inline int64_t cost_of(const Move* move) noexcept nogil:
    cdef int64_t dst_size = itemsize(move.transform.dtypes[DST])
    cdef int64_t element = itemsize(move.transform.dtypes[SRC]) + dst_size
    if move.transform.action != ASSIGN:
        element += dst_size
    if move.segments != NULL:
        return row_count(move) * move.size * element + move.segments.count * (ROW_COST // 4)
    if move.reduction != NULL:
        return row_count(move) * (move.size * element + ROW_COST // 4)
    return move.size * element


cdef inline bint is_plain_copy(const Move* move) noexcept nogil:
    return (
        move.transform.bitwise
        and move.ndim == 1
        and move.axes.byte_strides[DST] == move.axes.byte_strides[SRC]
    )


cdef inline int64_t unit_at(const Move* move, int64_t cost_start, int64_t cost) noexcept nogil:
    """The unit of a move at which a point on the job's scale of cost falls."""
    cdef int64_t units = row_count(move) * move.units, unit
    if cost <= cost_start:
        return 0
    if cost >= move.cost_end:
        return units
    unit = min(<int64_t>(<double>(cost - cost_start) / (move.cost_end - cost_start) * units), units)
    # Keep whole cache lines together.
    return unit & -64 if move.walk == BY_ROWS and units > 4096 else unit


cdef void run_chunk(void* job_address, int64_t chunk, int thread) noexcept nogil:
    cdef const Job* job = <const Job*>job_address
    cdef Worker worker = Worker(NULL, job.streams, job.rehearses)
    cdef int64_t low = chunk * job.chunk_cost, high = low + job.chunk_cost
    cdef int64_t index = 0, beyond = job.count, middle, cost_start, start, stop
    cdef Move* move
    if job.scratch != NULL:
        worker.scratch = job.scratch + thread * 2 * TILE_NBYTES
    # `torch.set_flush_denormal` changes the arithmetic of one thread only.
    cdef uint64_t mode = float_mode()
    if mode & NON_IEEE_MODES:
        set_float_mode(mode & ~NON_IEEE_MODES)

    while index < beyond and low:
        middle = (index + beyond) // 2
        if job.moves[middle].cost_end <= low:
            index = middle + 1
        else:
            beyond = middle
    cost_start = job.moves[index - 1].cost_end if index else 0
    while index < job.count and cost_start < high:
        move = &job.moves[index]
        start = unit_at(move, cost_start, low)
        stop = unit_at(move, cost_start, high)
        if start < stop and move.cost_end > cost_start:
            if move.segments != NULL:
                loops.segments(move, move.data, start, stop, &worker)
            elif move.reduction != NULL:
                loops.reduction(move, move.data, start, stop, &worker)
            elif move.ndim == 1 and stop - start == move.size:
                loops.span(&move.transform, move.data, move.axes.byte_strides, move.size, &worker)
            else:
                loops.walks[move.walk](move, move.data, start, stop, &worker)
        cost_start = move.cost_end
        index += 1

    if job.streams:
        finish_streaming()
    if mode & NON_IEEE_MODES:
        set_float_mode(mode)


cdef int run_on_cpu(Call call, Move* moves, int64_t count, bint rehearses) except -1:
    cdef Job job = Job(moves, count, 0, NULL, False, rehearses)
    cdef int64_t cost = 0, effort, index, chunks = 1
    cdef bint needs_tiles = False
    cdef Move* move
    for index in range(count):
        if not rehearses or moves[index].transform.checks_range:
            cost += cost_of(&moves[index])
        moves[index].cost_end = cost
    if cost == 0:
        return 0
    job.streams = cost >= SMALLEST_STREAMED_COST or treats_all_as_large
    effort = cost
    for index in range(count):
        move = &moves[index]
        move.walk = BY_ROWS
        move.units = 1 if move.reduction != NULL else move.size
        if move.ndim > 1 and move.reduction == NULL:
            choose_walk(call, move, job.streams)
            needs_tiles |= move.walk == BY_BLOCKS
        # A byte that changes place or form takes about twice as long.
        if not is_plain_copy(move):
            effort += cost_of(move)

    if treats_all_as_large:
        effort += SMALLEST_STREAMED_COST
    cdef int team = team_size(effort)
    if needs_tiles:
        job.scratch = <char*>scratch(call, team * 2 * TILE_NBYTES)
    if team > 1:
        chunks = min(max(effort // (team * SMALLEST_CHUNK), 1), <int64_t>CHUNKS_A_THREAD) * team
    job.chunk_cost = (cost + chunks - 1) // chunks
    if cost < SMALLEST_UNLOCKED_COST and team == 1:
        run_chunk(&job, 0, 0)
    else:
        with nogil:
            run_chunks(run_chunk, &job, chunks, team)
    return 0


def treat_all_as_large(bint enabled):
    """Makes every call stream its stores and split into many chunks, so small tests cover that."""
    global treats_all_as_large
    treats_all_as_large = enabled
