"""Runs row reductions: each destination row gets the sum of some source rows, in their order.

The move describes a destination row being written from a sum, and `Reduction.loader` a source
row being brought to the work dtype. There is a unit for each source row and each sum.
"""

from libc.stdint cimport int64_t, uint32_t, uint64_t, uintptr_t
from libc.string cimport memset

from ...core.dtypes cimport FLOAT32, FLOAT64, INT32, component, is_complex, itemsize
from ...core.moves cimport DST, OPERANDS, SCALE, SRC, Move, Reduction, Side, start_of
from ..cursors cimport copy_operands
from ..dispatch cimport BY_ROWS, TILE, Worker, adds_plainly, has_packed_row, loops, work_t
from ..items cimport gather, scatter
from ..vectors cimport (
    LINE,
    ROWS_AHEAD,
    VECTOR,
    Vector,
    add,
    copy_bytes,
    load,
    prefetch,
    prefetch_bytes,
    store,
    write_bytes,
)

cdef enum:
    # A sum of up to this many vectors stays in registers; a wider one goes over its rows again,
    STRIP_VECTORS = 8
    # up to this many bytes.
    WIDEST_STRIPS = 512
    # Between short sums the hardware's prefetcher loses its way, so up to this much of each row
    # is prefetched.
    PREFETCHED = 512
    SHORT_SUM = 8

# What stays the same from one sum to the next.
cdef struct Pass:
    Side source
    char* base
    Move* loader
    const Worker* worker
    int64_t lanes
    # Source rows are used where they lie, or converted by one call.
    bint is_direct, is_packed
    int64_t last_item
    uint64_t largest_index
    bint* strayed
    # Bytes of an upcoming row to prefetch after its first line.
    int64_t prefetched
    # Short rows that need converting go through this tile, which holds items `low` to `high`.
    char* window
    int64_t low, high


cdef inline int64_t checked_index(const Pass* run, int64_t at) noexcept nogil:
    cdef uint64_t index = at if run.source.index == NULL else run.source.index[at]
    if index > run.largest_index:
        run.strayed[0] = True
        return 0
    return index


cdef inline const char* source_row(const Pass* run, int64_t at) noexcept nogil:
    cdef const char* ahead = start_of(&run.source, run.base, min(at + ROWS_AHEAD, run.last_item))
    prefetch(ahead)
    if run.prefetched:
        prefetch_bytes(ahead + LINE, run.prefetched)
    return <const char*>(<uintptr_t>run.base + checked_index(run, at) * run.source.byte_stride)


cdef void load_row(work_t* row, const char* source, const Pass* run) noexcept nogil:
    cdef Move* loader = run.loader
    cdef int dtype = component(loader.transform.dtypes[SRC])
    cdef char* data[OPERANDS]
    cdef int64_t done = 0
    while run.is_packed and done < run.lanes:
        loops.to_work(
            row + done, component(loader.transform.dtypes[DST]), source + done * itemsize(dtype),
            dtype, min(run.lanes - done, <int64_t>TILE),
        )
        done += TILE
    if not run.is_packed:
        copy_operands(data, loader.data)
        data[DST], data[SRC] = <char*>row, <char*>source
        loops.walks[BY_ROWS](loader, data, 0, loader.size, run.worker)


cdef void fill_window(Pass* run, int64_t at) noexcept nogil:
    cdef int64_t items[TILE]
    cdef int64_t index[TILE]
    cdef int dtype = component(run.loader.transform.dtypes[SRC])
    cdef int64_t nbytes = run.lanes * itemsize(dtype), stride = run.source.byte_stride
    cdef int64_t count = min(TILE // run.lanes, run.last_item + 1 - at), i
    for i in range(count):
        index[i] = checked_index(run, at + i)
    gather(<char*>items, run.base, index, stride, count, nbytes)
    loops.to_work(
        run.window, component(run.loader.transform.dtypes[DST]), items, dtype, count * run.lanes
    )
    run.low, run.high = at, at + count


cdef void sum_through_window(work_t* total, Pass* run, int64_t start, int64_t stop) noexcept nogil:
    cdef int64_t lanes = run.lanes, at, i
    cdef const work_t* row
    for at in range(start, stop):
        if not run.low <= at < run.high:
            fill_window(run, at)
        row = <const work_t*>run.window + (at - run.low) * lanes
        if at == start:
            copy_bytes(<char*>total, <const char*>row, lanes * sizeof(work_t))
        else:
            for i in range(lanes):
                total[i] += row[i]


cdef inline void sum_lanes(
    work_t* total, const Pass* run, int64_t start, int64_t stop, int lanes
) noexcept nogil:
    """For a constant number of lanes, too few for a vector."""
    cdef work_t sums[8]
    cdef const work_t* row
    cdef int64_t at
    cdef int i
    for i in range(lanes):
        sums[i] = -(<work_t>0)
    for at in range(start, stop):
        row = <const work_t*>source_row(run, at)
        for i in range(lanes):
            sums[i] += row[i]
    for i in range(lanes):
        total[i] = sums[i]


cdef inline void sum_strip(
    char* total, const Pass* run, int64_t start, int64_t stop, int64_t left, int64_t right,
    int vectors, int size,
) noexcept nogil:
    """Sums bytes `left` to `right` in a constant number of vectors; the last may overlap."""
    cdef Vector sums[STRIP_VECTORS]
    cdef const char* row = source_row(run, start) + left
    cdef const int64_t* index = run.source.index
    cdef uintptr_t base = <uintptr_t>run.base + left, stride = run.source.byte_stride
    cdef uint64_t largest = run.largest_index, position
    cdef int64_t tail = right - left - VECTOR, at = start + 1
    cdef int i
    for i in range(vectors):
        sums[i] = load(row + (i * VECTOR if i + 1 < vectors else tail))
    # `source_row`, without the tests that a long sum away from the table's end does not need.
    cdef int64_t plain_stop = min(stop, run.last_item + 1 - ROWS_AHEAD)
    while at < plain_stop and index != NULL and not run.prefetched:
        position = index[at]
        if position > largest:
            break
        prefetch(<const char*>(base + index[at + ROWS_AHEAD] * stride))
        row = <const char*>(base + position * stride)
        for i in range(vectors):
            sums[i] = add(sums[i], load(row + (i * VECTOR if i + 1 < vectors else tail)), size)
        at += 1
    while at < stop:
        row = source_row(run, at) + left
        for i in range(vectors):
            sums[i] = add(sums[i], load(row + (i * VECTOR if i + 1 < vectors else tail)), size)
        at += 1
    for i in range(vectors):
        store(total + left + (i * VECTOR if i + 1 < vectors else tail), sums[i])


cdef inline void sum_in_strips(
    work_t* total, const Pass* run, int64_t start, int64_t stop
) noexcept nogil:
    cdef int64_t nbytes = run.lanes * sizeof(work_t), left = 0, right
    cdef int size = sizeof(work_t)
    while left < nbytes:
        right = min(left + STRIP_VECTORS * VECTOR, nbytes)
        # Only with a literal count of vectors does the inlined strip keep its sums in registers.
        if right - left > 7 * VECTOR:
            sum_strip(<char*>total, run, start, stop, left, right, 8, size)
        elif right - left > 6 * VECTOR:
            sum_strip(<char*>total, run, start, stop, left, right, 7, size)
        elif right - left > 5 * VECTOR:
            sum_strip(<char*>total, run, start, stop, left, right, 6, size)
        elif right - left > 4 * VECTOR:
            sum_strip(<char*>total, run, start, stop, left, right, 5, size)
        elif right - left > 3 * VECTOR:
            sum_strip(<char*>total, run, start, stop, left, right, 4, size)
        elif right - left > 2 * VECTOR:
            sum_strip(<char*>total, run, start, stop, left, right, 3, size)
        elif right - left > VECTOR:
            sum_strip(<char*>total, run, start, stop, left, right, 2, size)
        else:
            sum_strip(<char*>total, run, start, stop, left, right, 1, size)
        left = right


cdef void sum_in_memory(
    work_t* total, work_t* spare, const Pass* run, int64_t start, int64_t stop
) noexcept nogil:
    cdef int64_t lanes = run.lanes, at = start, i
    cdef const work_t* a
    cdef const work_t* b
    cdef const work_t* c
    cdef const work_t* d
    load_row(total, source_row(run, at), run)
    at += 1
    while run.is_direct and at + 4 <= stop:
        a, b = <const work_t*>source_row(run, at), <const work_t*>source_row(run, at + 1)
        c, d = <const work_t*>source_row(run, at + 2), <const work_t*>source_row(run, at + 3)
        for i in range(lanes):
            total[i] = total[i] + a[i] + b[i] + c[i] + d[i]
        at += 4
    while at < stop:
        a = <const work_t*>source_row(run, at)
        if not run.is_direct:
            load_row(spare, <const char*>a, run)
            a = spare
        for i in range(lanes):
            total[i] += a[i]
        at += 1


cdef inline void sum_rows(
    work_t* total, work_t* spare, Pass* run, int64_t start, int64_t stop
) noexcept nogil:
    cdef int64_t nbytes = run.lanes * sizeof(work_t) if run.is_direct else 0
    if start == stop:
        memset(total, 0, run.lanes * sizeof(work_t))
    elif nbytes == sizeof(work_t):
        sum_lanes(total, run, start, stop, 1)
    elif VECTOR <= nbytes <= WIDEST_STRIPS and (work_t is float or work_t is double):
        sum_in_strips(total, run, start, stop)
    elif nbytes == 2 * sizeof(work_t):
        sum_lanes(total, run, start, stop, 2)
    elif nbytes == 3 * sizeof(work_t):
        sum_lanes(total, run, start, stop, 3)
    elif nbytes == 4 * sizeof(work_t):
        sum_lanes(total, run, start, stop, 4)
    elif nbytes == 5 * sizeof(work_t):
        sum_lanes(total, run, start, stop, 5)
    elif nbytes == 6 * sizeof(work_t):
        sum_lanes(total, run, start, stop, 6)
    elif nbytes == 7 * sizeof(work_t):
        sum_lanes(total, run, start, stop, 7)
    elif run.is_packed and not run.is_direct and run.lanes <= TILE // 4:
        sum_through_window(total, run, start, stop)
    else:
        sum_in_memory(total, spare, run, start, stop)


cdef void write_sums(
    Move* move, char** data, int64_t first, int64_t count, char* sums, const Worker* worker
) noexcept nogil:
    """Writes neighbouring short sums as one span, through a tile if their rows lie apart."""
    cdef const Side* side = &move.reduction.destination
    cdef int64_t nbytes = move.size * move.axes.byte_strides[DST]
    cdef Worker cached = Worker(NULL, False, worker.rehearses)
    cdef int64_t rows[2 * TILE]
    cdef char* span[OPERANDS]
    copy_operands(span, data)
    span[DST], span[SRC] = start_of(side, data[DST], first), sums
    if side.index == NULL:
        loops.span(&move.transform, span, move.axes.byte_strides, count * move.size, worker)
        return
    span[DST] = <char*>rows
    gather(span[DST], data[DST], side.index + first, side.byte_stride, count, nbytes)
    loops.span(&move.transform, span, move.axes.byte_strides, count * move.size, &cached)
    if not worker.rehearses:
        scatter(data[DST], side.index + first, side.byte_stride, span[DST], count, nbytes)


cdef void run_sums(
    work_t* total, Move* move, char** data, int64_t first, int64_t last, Pass* run,
    const Worker* worker,
) noexcept nogil:
    cdef Reduction reduction = move.reduction[0]
    cdef int64_t nbytes = run.lanes * sizeof(work_t), at, start, length, i
    cdef work_t* spare = <work_t*>(<char*>total + ((nbytes + 63) & -64))
    cdef bint copies = move.transform.bitwise and has_packed_row(move)
    cdef bint streams = worker.streams and reduction.destination.index == NULL and nbytes >= 64
    cdef bint in_place = copies and not streams and not (
        (<uintptr_t>data[DST] | reduction.destination.byte_stride) % sizeof(work_t)
    )
    cdef bint adds = adds_plainly(move, data, reduction.destination.byte_stride)
    cdef bint batches = (
        not (in_place or adds)
        and run.lanes <= TILE // 4
        and has_packed_row(move)
        and move.axes.byte_strides[SCALE] == 0
        and (
            reduction.destination.index != NULL
            or reduction.destination.byte_stride == move.size * move.axes.byte_strides[DST]
        )
    )
    cdef work_t batch[TILE]
    cdef int64_t waiting = 0
    cdef work_t* sums = total
    cdef Pass own = run[0]
    cdef work_t divisor, scale = 1
    cdef const char* ahead
    cdef char* row[OPERANDS]
    if adds and move.transform.has_scale:
        loops.to_work(&scale, move.transform.work, data[SCALE], move.transform.dtypes[SCALE], 1)
    copy_operands(row, data)
    row[SRC] = <char*>total + (data[SRC] - reduction.sum_origin)
    for at in range(first, last):
        length = reduction.offsets[at + 1] - reduction.offsets[at]
        if waiting and (length > reduction.longest or (waiting + 1) * own.lanes > TILE):
            write_sums(move, data, at - waiting, waiting, <char*>batch, worker)
            waiting = 0
        if length > reduction.longest:
            continue
        row[DST] = start_of(&reduction.destination, data[DST], at)
        if in_place:
            sums = <work_t*>row[DST]
        elif batches:
            sums = batch + waiting * own.lanes
            waiting += 1
        start = reduction.offsets[at] if reduction.starts == NULL else reduction.starts[at]
        sum_rows(sums, spare, &own, start, start + length)
        if reduction.divisors != NULL and reduction.divisors[at + 1] - reduction.divisors[at] > 1:
            divisor = <work_t>(reduction.divisors[at + 1] - reduction.divisors[at])
            for i in range(run.lanes):
                sums[i] /= divisor
        if in_place or batches:
            continue
        if adds:
            ahead = start_of(&reduction.destination, data[DST], min(at + ROWS_AHEAD, last - 1))
            prefetch_bytes(ahead, min(nbytes, <int64_t>PREFETCHED))
            for i in range(own.lanes):
                (<work_t*>row[DST])[i] += total[i] * scale
            continue
        if copies:
            write_bytes(row[DST], <char*>total, nbytes, streams)
        else:
            loops.walks[BY_ROWS](move, row, 0, move.size, run.worker)
    if waiting:
        write_sums(move, data, last - waiting, waiting, <char*>batch, worker)


cdef inline int64_t first_sum_from(const Reduction* reduction, int64_t unit) noexcept nogil:
    cdef int64_t low = 0, high = reduction.count, middle
    while low < high:
        middle = (low + high) // 2
        if reduction.offsets[middle] + middle < unit:
            low = middle + 1
        else:
            high = middle
    return low


cdef void run_reduction(
    Move* move, char** data, int64_t start, int64_t stop, const Worker* worker
) noexcept nogil:
    cdef const Reduction* reduction = move.reduction
    cdef Move* loader = reduction.loader
    cdef int source = loader.transform.dtypes[SRC], work = loader.transform.dtypes[DST]
    cdef int64_t first = first_sum_from(reduction, start), last = first_sum_from(reduction, stop)
    cdef Worker cached = Worker(NULL, False, worker.rehearses)
    cdef int64_t window[TILE]
    cdef Pass run
    run.window, run.low, run.high = <char*>window, 0, 0
    run.source, run.base, run.loader = reduction.source, loader.data[SRC], loader
    run.worker, run.last_item = &cached, reduction.source_count - 1
    run.lanes = move.size << is_complex(work)
    run.is_packed = (
        has_packed_row(loader)
        and is_complex(source) == is_complex(work)
        and not loader.transform.flags[SRC]
        and reduction.is_aligned
    )
    run.largest_index, run.strayed = reduction.largest_index, &move.reduction.strayed
    run.prefetched = 0
    if run.is_packed and reduction.offsets[reduction.count] < SHORT_SUM * reduction.count:
        run.prefetched = max(min(move.size * itemsize(source), <int64_t>PREFETCHED) - LINE, 0)
    run.is_direct = run.is_packed and source == work
    work = component(work)
    if work == FLOAT32:
        run_sums(<float*>worker.scratch, move, data, first, last, &run, worker)
    elif work == FLOAT64:
        run_sums(<double*>worker.scratch, move, data, first, last, &run, worker)
    elif work == INT32:
        run_sums(<uint32_t*>worker.scratch, move, data, first, last, &run, worker)
    else:
        run_sums(<uint64_t*>worker.scratch, move, data, first, last, &run, worker)


def install():
    loops.reduction = run_reduction
