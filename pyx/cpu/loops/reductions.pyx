"""Runs row reductions: each destination row gets the sum of some source rows, in their order.

The move describes a destination row being written from a sum, and `Reduction.loader` a source
row being brought to the work dtype. There is a unit for each source row and each sum.
"""

from libc.stdint cimport int64_t, uint16_t, uint32_t, uint64_t, uintptr_t
from libc.string cimport memcpy, memset

from ...core.dtypes cimport (
    BFLOAT16,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    INT32,
    NO_DTYPE,
    component,
    is_complex,
    itemsize,
)
from ...core.moves cimport (
    ASSIGN,
    DST,
    OPERANDS,
    SCALE,
    SRC,
    Move,
    Reduction,
    Side,
    move_nbytes,
    start_of,
)
from ..cursors cimport copy_operands
from ..dispatch cimport BY_ROWS, TILE, Worker, adds_plainly, has_packed_row, loops, work_t
from ..items cimport gather, scatter
from ..vectors cimport (
    LINE,
    ROWS_AHEAD,
    VECTOR,
    Vector,
    copy_bytes,
    prefetch,
    prefetch_bytes,
    write_bytes,
)

cdef extern from "sums.h" nogil:
    enum:
        DOUBLES "TM_DOUBLES"
        FLOATS "TM_FLOATS"
        BFLOATS "TM_BFLOATS"
        HALVES "TM_HALVES"
    const bint HAS_MASKS "TM_HAS_MASKS"
    const bint HAS_HALVES "TM_HAS_HALVES"
    Vector load_sum "tm_load_sum"(const char*, int, int)
    void store_sum "tm_store_sum"(char*, int, Vector)
    Vector add "tm_add"(Vector, Vector, int)

cdef enum:
    # A sum of up to this many vectors stays in registers. A wider one goes over its rows again,
    STRIP_VECTORS = 8
    # and from this many bytes, over so few at a time that the hardware prefetches them all.
    WIDEST_STRIPS = 768
    ROWS_A_SWEEP = 16
    # Between short sums the hardware's prefetcher loses its way, so up to this much of each row
    # is prefetched, unless the whole table fits the cache.
    PREFETCHED = 512
    SHORT_SUM = 8
    LARGEST_CACHED = 16 << 20

# What stays the same from one sum to the next.
cdef struct Pass:
    Side source
    char* base
    Move* loader
    const Worker* worker
    int64_t lanes
    # Source rows are used where they lie, or converted by one call.
    bint is_direct, is_packed
    # The dtype of the lanes of packed rows; else NO_DTYPE.
    int loaded
    int64_t last_item
    uint64_t largest_index
    bint* strayed
    # Bytes of an upcoming row to prefetch after its first line.
    int64_t prefetched
    # Short rows that need converting go through this tile, which holds items `low` to `high`.
    char* window
    int64_t low, high

# Items `start` to `stop`, and bytes `left` to `right` of their sum, which may have been begun.
cdef struct Strip:
    int64_t start, stop, left, right
    bint resumes


cdef inline int64_t checked_index(const Pass* run, int64_t at) noexcept nogil:
    cdef uint64_t index = at if run.source.index == NULL else run.source.index[at]
    if index > run.largest_index:
        run.strayed[0] = True
        return 0
    return index


cdef inline const char* source_row(const Pass* run, int64_t at, int64_t skipped) noexcept nogil:
    cdef char* base = run.base + skipped
    cdef const char* ahead = start_of(&run.source, base, min(at + ROWS_AHEAD, run.last_item))
    prefetch(ahead)
    if run.prefetched and not skipped:
        prefetch_bytes(ahead + LINE, run.prefetched)
    return <const char*>(<uintptr_t>base + checked_index(run, at) * run.source.byte_stride)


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
    work_t* total, const Pass* run, int64_t start, int64_t stop, int lanes, bint is_bfloat16
) noexcept nogil:
    """For a constant number of lanes, too few for a vector."""
    cdef work_t sums[8]
    cdef const char* row
    cdef uint32_t bits
    cdef float widened
    cdef int64_t at
    cdef int i
    for i in range(lanes):
        sums[i] = -(<work_t>0)
    for at in range(start, stop):
        row = source_row(run, at, 0)
        for i in range(lanes):
            if work_t is float and is_bfloat16:
                bits = <uint32_t>(<const uint16_t*>row)[i] << 16
                memcpy(&widened, &bits, 4)
                sums[i] += widened
            else:
                sums[i] += (<const work_t*>row)[i]
    for i in range(lanes):
        total[i] = sums[i]


cdef inline void sum_few_lanes(
    work_t* total, const Pass* run, int64_t start, int64_t stop, bint is_bfloat16
) noexcept nogil:
    if run.lanes == 1:
        sum_lanes(total, run, start, stop, 1, is_bfloat16)
    elif run.lanes == 2:
        sum_lanes(total, run, start, stop, 2, is_bfloat16)
    elif run.lanes == 3:
        sum_lanes(total, run, start, stop, 3, is_bfloat16)
    elif run.lanes == 4:
        sum_lanes(total, run, start, stop, 4, is_bfloat16)
    elif run.lanes == 5:
        sum_lanes(total, run, start, stop, 5, is_bfloat16)
    elif run.lanes == 6:
        sum_lanes(total, run, start, stop, 6, is_bfloat16)
    else:
        sum_lanes(total, run, start, stop, 7, is_bfloat16)


cdef inline void add_row(
    Vector* sums, const char* row, int64_t tail, int tail_nbytes, int vectors, int kind,
    bint is_first,
) noexcept nogil:
    """`tail` is where in the sum the last vector starts. Without masks, it may overlap."""
    cdef Vector part
    cdef int i
    for i in range(vectors):
        part = load_sum(
            row + ((i * VECTOR if i + 1 < vectors else tail) >> (kind > FLOATS)),
            VECTOR if i + 1 < vectors else tail_nbytes, kind,
        )
        sums[i] = part if is_first else add(sums[i], part, kind)


cdef inline void sum_strip(
    char* total, const Pass* run, Strip strip, int vectors, int kind
) noexcept nogil:
    """For a constant kind and number of vectors."""
    cdef Vector sums[STRIP_VECTORS]
    cdef const int64_t* index = run.source.index
    cdef int64_t skipped = strip.left >> (kind > FLOATS), width = strip.right - strip.left
    cdef int64_t tail = (vectors - 1) * VECTOR if HAS_MASKS else width - VECTOR, at = strip.start
    cdef uintptr_t base = <uintptr_t>run.base + skipped, stride = run.source.byte_stride
    cdef uint64_t largest = run.largest_index, position
    cdef int rest = width - tail, i
    total += strip.left
    if strip.resumes:
        add_row(sums, total, tail, rest, vectors, FLOATS, True)
    else:
        add_row(sums, source_row(run, at, skipped), tail, rest, vectors, kind, True)
        at += 1
    # `source_row`, without the tests that a long sum away from the table's end does not need.
    cdef int64_t plain_stop = min(strip.stop, run.last_item + 1 - ROWS_AHEAD)
    while at < plain_stop and index != NULL and not run.prefetched:
        position = index[at]
        if position > largest:
            break
        prefetch(<const char*>(base + index[at + ROWS_AHEAD] * stride))
        add_row(sums, <const char*>(base + position * stride), tail, rest, vectors, kind, False)
        at += 1
    while at < strip.stop:
        add_row(sums, source_row(run, at, skipped), tail, rest, vectors, kind, False)
        at += 1
    for i in range(vectors - 1):
        store_sum(total + i * VECTOR, VECTOR, sums[i])
    store_sum(total + tail, rest, sums[vectors - 1])


cdef inline void sum_in_strips(
    char* total, const Pass* run, int64_t start, int64_t stop, int kind
) noexcept nogil:
    cdef int64_t nbytes = run.lanes * (8 if kind == DOUBLES else 4), width
    cdef Strip strip = Strip(start, start, 0, 0, False)
    while strip.stop < stop:
        strip.start, strip.right, strip.resumes = strip.stop, 0, strip.stop > start
        strip.stop = stop if nbytes <= WIDEST_STRIPS else min(strip.start + ROWS_A_SWEEP, stop)
        while strip.right < nbytes:
            width = nbytes - strip.right
            # Strips may not overlap each other, so none is left narrower than a vector.
            if width > STRIP_VECTORS * VECTOR:
                width = (STRIP_VECTORS - (width < (STRIP_VECTORS + 1) * VECTOR)) * VECTOR
            strip.left, strip.right = strip.right, strip.right + width
            # Only with a literal count of vectors does the strip keep its sums in registers.
            if width <= VECTOR:
                sum_strip(total, run, strip, 1, kind)
            elif width <= 2 * VECTOR:
                sum_strip(total, run, strip, 2, kind)
            elif width <= 3 * VECTOR:
                sum_strip(total, run, strip, 3, kind)
            elif width <= 4 * VECTOR:
                sum_strip(total, run, strip, 4, kind)
            elif width <= 5 * VECTOR:
                sum_strip(total, run, strip, 5, kind)
            elif width <= 6 * VECTOR:
                sum_strip(total, run, strip, 6, kind)
            elif width <= 7 * VECTOR:
                sum_strip(total, run, strip, 7, kind)
            else:
                sum_strip(total, run, strip, 8, kind)


cdef void sum_in_memory(
    work_t* total, work_t* spare, const Pass* run, int64_t start, int64_t stop
) noexcept nogil:
    cdef int64_t lanes = run.lanes, at, i
    cdef const work_t* row
    load_row(total, source_row(run, start, 0), run)
    for at in range(start + 1, stop):
        row = <const work_t*>source_row(run, at, 0)
        if not run.is_direct:
            load_row(spare, <const char*>row, run)
            row = spare
        for i in range(lanes):
            total[i] += row[i]


cdef inline void sum_rows(
    work_t* total, work_t* spare, Pass* run, int64_t start, int64_t stop
) noexcept nogil:
    cdef bint fills_vector = run.lanes * <int64_t>sizeof(work_t) >= VECTOR or (
        HAS_MASKS and not (run.lanes == 1 and run.is_direct)
    )
    if start == stop:
        memset(total, 0, run.lanes * sizeof(work_t))
    elif work_t is float and fills_vector and run.loaded == FLOAT32:
        sum_in_strips(<char*>total, run, start, stop, FLOATS)
    elif work_t is double and fills_vector and run.loaded == FLOAT64:
        sum_in_strips(<char*>total, run, start, stop, DOUBLES)
    elif work_t is float and fills_vector and run.loaded == BFLOAT16:
        sum_in_strips(<char*>total, run, start, stop, BFLOATS)
    elif work_t is float and fills_vector and run.loaded == FLOAT16 and HAS_HALVES:
        sum_in_strips(<char*>total, run, start, stop, HALVES)
    elif run.is_direct and run.lanes < 8:
        sum_few_lanes(total, run, start, stop, False)
    elif work_t is float and run.loaded == BFLOAT16:
        sum_few_lanes(total, run, start, stop, True)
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
    # A sum of one row, in the dtype that it came in, is that row.
    cdef bint passes_through = (
        run.is_packed
        and reduction.divisors == NULL
        and has_packed_row(move)
        and move.transform.dtypes[DST] == run.loader.transform.dtypes[SRC] >= FLOAT16
        and move.transform.action == ASSIGN
        and not (move.transform.has_scale or move.transform.flags[DST])
    )
    cdef int64_t row_nbytes = move_nbytes(move)
    cdef work_t batch[TILE]
    cdef int64_t waiting = 0
    cdef work_t* sums = total
    cdef const work_t* found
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
        start = reduction.offsets[at] if reduction.starts == NULL else reduction.starts[at]
        if length == 1 and passes_through and not batches:
            write_bytes(row[DST], source_row(&own, start, 0), row_nbytes, streams)
            continue
        if in_place:
            sums = <work_t*>row[DST]
        elif batches:
            sums = batch + waiting * own.lanes
            waiting += 1
        if length == 1 and own.is_direct and reduction.divisors == NULL and adds:
            found = <const work_t*>source_row(&own, start, 0)
        else:
            found = sums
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
                (<work_t*>row[DST])[i] += found[i] * scale
            continue
        if copies:
            write_bytes(row[DST], <const char*>found, nbytes, streams)
        elif move.ndim == 1:
            loops.span(&move.transform, row, move.axes.byte_strides, move.size, run.worker)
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
    cdef bint is_cached = reduction.largest_index < <uint64_t>LARGEST_CACHED // (run.lanes * 4)
    if run.is_packed and not is_cached and (
        reduction.offsets[reduction.count] < SHORT_SUM * reduction.count
    ):
        run.prefetched = max(min(move.size * itemsize(source), <int64_t>PREFETCHED) - LINE, 0)
    run.is_direct = run.is_packed and source == work
    run.loaded = component(source) if run.is_packed else NO_DTYPE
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
