"""Runs independent moves on the CPU, split between threads by bytes, not by move."""

from libc.stdint cimport int64_t, uint64_t

from ..core.call cimport scratch
from ..core.dtypes cimport itemsize
from ..core.moves cimport ASSIGN, DST, SRC, is_plain_copy
from .dispatch cimport BY_BLOCKS, BY_ROWS, Worker, loops
from .threads cimport run_chunks, team_size
from .vectors cimport (
    LINE,
    NON_IEEE_MODES,
    bytes_to_line,
    finish_streaming,
    float_mode,
    set_float_mode,
)
from .walks cimport TILE_NBYTES, choose_walk

cdef enum:
    # A call that moves more than this cannot leave its result in the cache anyway.
    SMALLEST_STREAMED_COST = 24 << 20
    # It streams a growing share of its chunks, so that cache and memory share the work.
    COST_OF_AN_EIGHTH = 4 << 20
    # Releasing and retaking the GIL is not worth it for less than a few microseconds.
    SMALLEST_UNLOCKED_COST = 64 << 10
    CHUNKS_A_THREAD = 32
    SMALLEST_CHUNK = 256 << 10
    # What starting a row found through a table costs, in bytes moved.
    ROW_COST = 16
    # Every thread of a scatter reads the whole index, so cheaper rows are not worth sharing.
    SHORTEST_SHARED_ROW = 96

cdef bint treats_all_as_large = False

cdef struct Job:
    Move* moves
    int64_t count
    int64_t chunk_cost
    char* scratch
    int64_t scratch_nbytes
    int64_t streamed_eighths
    bint rehearses


cdef inline bint is_scatter(const Move* move) noexcept nogil:
    return move.segments != NULL and move.segments.may_repeat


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
        return row_count(move) * move.size * element + move.segments.count * ROW_COST
    if move.reduction != NULL:
        element = itemsize(move.reduction.loader.transform.dtypes[SRC])
        return row_count(move) * (move.size * element + ROW_COST) + (
            move.reduction.count * move.size * (dst_size - element)
        )
    return move.size * element


cdef inline int64_t sum_nbytes(const Move* move) noexcept nogil:
    return (move.size * itemsize(move.transform.dtypes[SRC]) + LINE - 1) & -LINE


cdef inline int64_t unit_at(const Move* move, int64_t cost_start, int64_t cost) noexcept nogil:
    """The unit of a move at which a point on the job's scale of cost falls."""
    cdef int64_t units = move.units if is_scatter(move) else row_count(move) * move.units, unit
    if cost <= cost_start:
        return 0
    if cost >= move.cost_end:
        return units
    unit = min(<int64_t>(<double>(cost - cost_start) / (move.cost_end - cost_start) * units), units)
    # Keep whole cache lines together.
    return unit & -64 if move.walk == BY_ROWS and units > 4096 else unit


cdef void run_chunk(void* job_address, int64_t chunk, int thread) noexcept nogil:
    cdef const Job* job = <const Job*>job_address
    cdef Worker worker = Worker(NULL, chunk % 8 < job.streamed_eighths, job.rehearses)
    cdef int64_t low = chunk * job.chunk_cost, high = low + job.chunk_cost
    cdef int64_t index = 0, beyond = job.count, middle, cost_start, start, stop
    cdef Move* move
    if job.scratch != NULL:
        worker.scratch = job.scratch + thread * job.scratch_nbytes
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
            if is_scatter(move):
                loops.scatter(move, move.data, start, stop, &worker)
            elif move.segments != NULL:
                loops.segments(move, move.data, start, stop, &worker)
            elif move.reduction != NULL:
                loops.reduction(move, move.data, start, stop, &worker)
            elif move.ndim == 1 and stop - start == move.size:
                loops.span(&move.transform, move.data, move.axes.byte_strides, move.size, &worker)
            else:
                loops.walks[move.walk](move, move.data, start, stop, &worker)
        cost_start = move.cost_end
        index += 1

    if worker.streams:
        finish_streaming()
    if mode & NON_IEEE_MODES:
        set_float_mode(mode)


cdef int run_on_cpu(Call call, Move* moves, int64_t count, bint rehearses) except -1:
    cdef Job job = Job(moves, count, 0, NULL, 0, 0, rehearses)
    cdef int64_t cost = 0, effort, index, chunks = 1
    cdef bint has_scatters = False
    cdef Move* move
    for index in range(count):
        if not rehearses or moves[index].transform.checks_range:
            cost += cost_of(&moves[index])
        moves[index].cost_end = cost
    if cost == 0:
        return 0
    cdef bint streams = cost >= SMALLEST_STREAMED_COST or treats_all_as_large
    if streams:
        job.streamed_eighths = 1 + (cost - SMALLEST_STREAMED_COST) // COST_OF_AN_EIGHTH
        job.streamed_eighths = 6 if treats_all_as_large else job.streamed_eighths
    effort = cost
    for index in range(count):
        move = &moves[index]
        move.walk = BY_ROWS
        move.units = move.size
        if move.reduction != NULL:
            move.units = 1
            job.scratch_nbytes = max(job.scratch_nbytes, 2 * sum_nbytes(move))
        elif move.ndim > 1 and not is_scatter(move):
            choose_walk(call, move, streams)
            if move.walk == BY_BLOCKS:
                job.scratch_nbytes = max(job.scratch_nbytes, <int64_t>(2 * TILE_NBYTES))
        has_scatters |= is_scatter(move)
        # A byte that changes place or form takes about twice as long.
        if not is_plain_copy(move):
            effort += cost_of(move)

    if treats_all_as_large:
        effort += SMALLEST_STREAMED_COST
    cdef int team = team_size(effort)
    if job.scratch_nbytes:
        job.scratch = <char*>scratch(call, team * job.scratch_nbytes + LINE)
        job.scratch += bytes_to_line(job.scratch)
    for index in range(count if has_scatters else 0):
        move = &moves[index]
        if is_scatter(move):
            move.units = team if cost_of(move) >= SHORTEST_SHARED_ROW * row_count(move) else 1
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
