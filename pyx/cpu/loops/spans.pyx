"""Applies a transform to evenly spaced elements: load a tile, compute, store it.

An operand that is already contiguous and of the work dtype is used where it lies, so the common
cases make one pass. A complex number is two neighbouring lanes of a tile.
"""

from libc.stdint cimport int64_t, uint8_t, uint16_t, uint32_t, uint64_t, uintptr_t

from ...core.dtypes cimport (
    BOOL,
    FLOAT32,
    FLOAT64,
    INT32,
    INT64,
    UINT64,
    component,
    is_complex,
    is_signed,
    itemsize,
    itemsize_log2,
)
from ...core.moves cimport ADD, ASSIGN, DST, ROUND_TO_ODD, SCALE, SHIFT, SRC, Transform
from ...core.views cimport CONJUGATED, NEGATED, SWAPPED
from ..dispatch cimport TILE, Worker, loops, work_t
from ..items cimport copy_spaced, item_t
from ..vectors cimport (
    LINE,
    Pattern,
    bytes_to_line,
    copy_bytes,
    fill_bytes,
    make_pattern,
    prefetch_bytes,
    stream_bytes,
)

cdef extern from * nogil:
    uint16_t swap16 "__builtin_bswap16"(uint16_t)
    uint32_t swap32 "__builtin_bswap32"(uint32_t)
    uint64_t swap64 "__builtin_bswap64"(uint64_t)

cdef enum:
    # Streaming a shorter span would leave mostly partial lines.
    SHORTEST_STREAM = 256
    PREFETCH_DISTANCE = 2048


cdef void swap_bytes(void* items, int64_t size, int64_t count) noexcept nogil:
    cdef int64_t i
    if size == 2:
        for i in range(count):
            (<uint16_t*>items)[i] = swap16((<uint16_t*>items)[i])
    elif size == 4:
        for i in range(count):
            (<uint32_t*>items)[i] = swap32((<uint32_t*>items)[i])
    elif size == 8:
        for i in range(count):
            (<uint64_t*>items)[i] = swap64((<uint64_t*>items)[i])


cdef void round_integers_to_odd(uint64_t* items, bint signed, int64_t count) noexcept nogil:
    cdef uint64_t lost = 0x7FF, magnitude
    cdef int64_t i
    for i in range(count):
        magnitude = -items[i] if signed and <int64_t>items[i] < 0 else items[i]
        if magnitude >> 53:
            items[i] = (items[i] | ((items[i] & lost) + lost)) & ~lost


cdef void flip_signs(work_t* tile, int flags, int dtype, int64_t count) noexcept nogil:
    cdef int64_t i
    if flags & NEGATED:
        for i in range(count):
            tile[i] = -tile[i]
    if flags & CONJUGATED and is_complex(dtype):
        for i in range(1, count, 2):
            tile[i] = -tile[i]


cdef inline bint is_plain(
    const Transform* transform, int operand, const char* data, int64_t stride
) noexcept nogil:
    """Whether an operand is contiguous, aligned and stored as its value."""
    cdef int dtype = transform.dtypes[operand]
    return (
        stride == itemsize(dtype)
        and not transform.flags[operand]
        and not <uintptr_t>data & (itemsize(component(dtype)) - 1)
    )


cdef const work_t* fetch(
    work_t* tile, const Transform* transform, int operand, const char* data, int64_t stride,
    int64_t count,
) noexcept nogil:
    """An operand's elements in the work dtype, with the destination's number of lanes."""
    cdef uint64_t packed[TILE]
    cdef int dtype = transform.dtypes[operand], flags = transform.flags[operand]
    cdef int part = component(dtype)
    cdef int64_t parts = count << is_complex(dtype), i
    cdef bint lanes_match = is_complex(dtype) == is_complex(transform.dtypes[DST])
    if not is_plain(transform, operand, data, stride):
        copy_spaced(<char*>packed, itemsize(dtype), data, stride, count, itemsize(dtype))
        if flags & SWAPPED:
            swap_bytes(packed, itemsize(part), parts)
        if flags & ROUND_TO_ODD:
            round_integers_to_odd(packed, is_signed(dtype), count)
        data = <char*>packed
    elif part == transform.work and lanes_match:
        return <const work_t*>data
    loops.to_work(tile, transform.work, data, part, parts)
    if flags:
        flip_signs(tile, flags, dtype, parts)
    if lanes_match:
        return tile
    if not is_complex(dtype):
        for i in range(count - 1, -1, -1):
            tile[2 * i] = tile[i]
            # A real factor applies to both parts.
            tile[2 * i + 1] = tile[i] if operand == SCALE else 0
    elif transform.dtypes[DST] == BOOL:
        for i in range(count):
            tile[i] = tile[2 * i] != 0 or tile[2 * i + 1] != 0
    else:
        for i in range(count):
            tile[i] = tile[2 * i]
    return tile


cdef void deposit(
    char* data, int64_t stride, const Transform* transform, const work_t* values, work_t* tile,
    int64_t count, bint streams,
) noexcept nogil:
    """Stores work values in the destination. `tile` is spare room, and may be `values`."""
    cdef uint64_t packed[TILE]
    cdef int dtype = transform.dtypes[DST], flags = transform.flags[DST]
    cdef int part = component(dtype)
    cdef int64_t parts = count << is_complex(dtype), size = itemsize(dtype)
    cdef const char* items = <const char*>values
    if not streams and is_plain(transform, DST, data, stride):
        loops.from_work(data, part, values, transform.work, parts)
        return
    if flags & (NEGATED | CONJUGATED):
        copy_bytes(<char*>tile, items, parts * sizeof(work_t))
        flip_signs(tile, flags, dtype, parts)
        items = <const char*>tile
    if part != transform.work or flags & SWAPPED:
        loops.from_work(packed, part, items, transform.work, parts)
        if flags & SWAPPED:
            swap_bytes(packed, itemsize(part), parts)
        items = <const char*>packed
    if streams:
        stream_bytes(data, items, count * size, NULL)
    else:
        copy_spaced(data, stride, items, size, count, size)


cdef void check_range(
    Transform* transform, const work_t* values, int src, int64_t count
) noexcept nogil:
    """Checks values of the dtype `src` against the destination's."""
    cdef int dst = transform.dtypes[DST]
    cdef int dst_bits = 8 * itemsize(dst) - is_signed(dst)
    cdef int src_bits = 8 * itemsize(src) - is_signed(src)
    cdef work_t lift, outside, seen = 0
    cdef int64_t i
    if work_t is uint32_t or work_t is uint64_t:
        # Lifting the smallest value that fits to zero makes any misfit show in the high bits.
        lift = <work_t>1 << dst_bits if is_signed(dst) and is_signed(src) else 0
        outside = <work_t>-1 << (min(dst_bits, src_bits) + (lift != 0))
        for i in range(count):
            seen |= values[i] + lift
        if not seen & outside:
            return
        for i in range(count):
            if (values[i] + lift) & outside:
                transform.misfit = values[i]
                if work_t is uint32_t and is_signed(src):
                    transform.misfit = <int>values[i]
                transform.overflowed = True
                return


cdef inline void combine_with_scalars(
    int action, work_t* out, const work_t* src, work_t scale, work_t shift, int64_t lanes
) noexcept nogil:
    cdef int64_t i
    if action == ASSIGN:
        for i in range(lanes):
            out[i] = src[i] * scale + shift
    elif action == ADD:
        for i in range(lanes):
            out[i] = out[i] + src[i] * scale
    else:
        for i in range(lanes):
            out[i] = out[i] + scale * (src[i] - out[i])


cdef inline void combine_with_tiles(
    int action, work_t* out, const work_t* src, const work_t* scale, const work_t* shift,
    int64_t lanes, bint scale_is_complex,
) noexcept nogil:
    cdef const work_t* addend = shift if action == ASSIGN else out
    cdef work_t real, imaginary
    cdef int64_t i
    if scale_is_complex:
        for i in range(0, lanes, 2):
            real = src[i] * scale[i] - src[i + 1] * scale[i + 1]
            imaginary = src[i] * scale[i + 1] + src[i + 1] * scale[i]
            out[i] = real + addend[i]
            out[i + 1] = imaginary + addend[i + 1]
    elif action == ASSIGN:
        for i in range(lanes):
            out[i] = src[i] * scale[i] + shift[i]
    else:
        for i in range(lanes):
            out[i] = out[i] + src[i] * scale[i]


cdef inline void repeat(work_t* tile, int period, int64_t lanes) noexcept nogil:
    cdef work_t even = tile[0], odd = tile[period - 1]
    cdef int64_t i
    for i in range((lanes + 1) // 2):
        tile[2 * i] = even
        tile[2 * i + 1] = odd


cdef void compute_span(
    work_t* _work, Transform* transform, char** data, const int64_t* strides, int64_t count,
    const Worker* worker,
) noexcept nogil:
    cdef work_t src_tile[TILE]
    cdef work_t out_tile[TILE]
    cdef work_t scale_tile[TILE]
    cdef work_t shift_tile[TILE]
    cdef const work_t* values
    cdef const work_t* scale = scale_tile
    cdef const work_t* shift = shift_tile
    cdef work_t* out
    cdef char* dst
    cdef const char* src
    cdef int action = transform.action, dtype = transform.dtypes[DST]
    cdef int width = 1 + is_complex(dtype)
    cdef int64_t done = 0, step, tile_count = TILE
    cdef bint computes = action != ASSIGN or transform.has_scale or transform.has_shift
    cdef bint checks_result = transform.checks_range and computes and action == ASSIGN
    cdef bint streams = (
        worker.streams
        and action == ASSIGN
        and strides[DST] == itemsize(dtype)
        and count * strides[DST] >= SHORTEST_STREAM
    )
    cdef bint in_place = (
        not streams
        and component(dtype) == transform.work
        and is_plain(transform, DST, data[DST], strides[DST])
    )
    cdef bint scale_varies = transform.has_scale and strides[SCALE] != 0
    cdef bint shift_varies = transform.has_shift and strides[SHIFT] != 0
    cdef bint scale_is_complex = transform.has_scale and is_complex(transform.dtypes[SCALE])
    cdef bint uses_tiles = (
        scale_varies or shift_varies or scale_is_complex or (width == 2 and transform.has_shift)
    )
    if width == 2 or is_complex(transform.dtypes[SRC]):
        tile_count = TILE // 2

    # Multiplying by one and adding negative zero change no value.
    scale_tile[0] = scale_tile[1] = 1
    shift_tile[0] = shift_tile[1] = -(<work_t>0)
    if transform.has_scale and not scale_varies:
        fetch(scale_tile, transform, SCALE, data[SCALE], 0, 1)
    if transform.has_shift and not shift_varies:
        fetch(shift_tile, transform, SHIFT, data[SHIFT], 0, 1)
    if uses_tiles and not scale_varies:
        repeat(scale_tile, width, min(count, tile_count) * width)
    if uses_tiles and not shift_varies:
        repeat(shift_tile, width, min(count, tile_count) * width)

    if strides[SRC] == 0:
        fetch(src_tile, transform, SRC, data[SRC], 0, min(count, tile_count))

    while done < count:
        dst = data[DST] + done * strides[DST]
        src = data[SRC] + done * strides[SRC]
        step = min(tile_count, count - done)
        if streams and step < count - done:
            # End the tile on a cache line, so that the following ones write whole lines.
            step -= (-bytes_to_line(dst) & 63) >> itemsize_log2(dtype)
        if worker.streams and 0 < strides[SRC] <= LINE // 4:
            prefetch_bytes(src + PREFETCH_DISTANCE, step * strides[SRC])
        done += step

        out = <work_t*>dst if in_place and not worker.rehearses else out_tile
        if strides[SRC] == 0:
            values = src_tile
        elif not computes and in_place and not is_complex(transform.dtypes[SRC]):
            values = fetch(out, transform, SRC, src, strides[SRC], step)
        else:
            values = fetch(src_tile, transform, SRC, src, strides[SRC], step)
        if transform.checks_range and not checks_result:
            check_range(transform, values, transform.dtypes[SRC], step)
        if worker.rehearses and not checks_result:
            continue

        if computes:
            if action != ASSIGN and not in_place:
                out = <work_t*>fetch(out_tile, transform, DST, dst, strides[DST], step)
            if scale_varies:
                scale = fetch(
                    scale_tile, transform, SCALE, data[SCALE] + (done - step) * strides[SCALE],
                    strides[SCALE], step,
                )
            if shift_varies:
                shift = fetch(
                    shift_tile, transform, SHIFT, data[SHIFT] + (done - step) * strides[SHIFT],
                    strides[SHIFT], step,
                )
            if uses_tiles:
                combine_with_tiles(
                    action, out, values, scale, shift, step * width, scale_is_complex
                )
            else:
                combine_with_scalars(action, out, values, scale[0], shift[0], step * width)
            values = out
        if checks_result:
            check_range(
                transform, values, UINT64 if transform.dtypes[SRC] == UINT64 else INT64, step
            )
        if not worker.rehearses and (not in_place or values != out):
            deposit(dst, strides[DST], transform, values, out_tile, step, streams)


cdef inline void copy_span(
    char** data, const int64_t* strides, int64_t count, int64_t size, bint streams
) noexcept nogil:
    cdef Pattern pattern
    streams = streams and count * size >= SHORTEST_STREAM
    if strides[DST] == size and strides[SRC] == size:
        if streams:
            stream_bytes(data[DST], data[SRC], count * size, data[SRC] + PREFETCH_DISTANCE)
        else:
            copy_bytes(data[DST], data[SRC], count * size)
    elif strides[DST] == size and strides[SRC] == 0 and count > 8:
        make_pattern(&pattern, data[SRC], size)
        fill_bytes(data[DST], &pattern, count * size, streams)
    else:
        copy_spaced(data[DST], strides[DST], data[SRC], strides[SRC], count, size)


cdef inline void add_items(item_t* dst, const char* src, int64_t count) noexcept nogil:
    cdef int64_t i
    for i in range(count):
        dst[i] += (<const item_t*>src)[i]


cdef inline bint adds_small_integers(
    const Transform* transform, char** data, const int64_t* strides
) noexcept nogil:
    """These need no widening, since their sums wrap."""
    cdef int dtype = transform.dtypes[DST]
    return (
        transform.action == ADD
        and not transform.has_scale
        and dtype == transform.dtypes[SRC] != BOOL
        and itemsize(dtype) < 4
        and is_plain(transform, DST, data[DST], strides[DST])
        and is_plain(transform, SRC, data[SRC], strides[SRC])
    )


cdef inline bint combines_in_place(
    work_t* _work, const Transform* transform, char** data, const int64_t* strides, int64_t count
) noexcept nogil:
    """Runs the usual update, which needs no tile and so none of `compute_span`'s set-up."""
    cdef work_t scale = 1
    if not (
        transform.action != ASSIGN
        and transform.dtypes[DST] == transform.work == transform.dtypes[SRC]
        and is_plain(transform, DST, data[DST], strides[DST])
        and is_plain(transform, SRC, data[SRC], strides[SRC])
        and not transform.flags[SCALE]
    ):
        return False
    if transform.has_scale:
        if strides[SCALE] or transform.dtypes[SCALE] != FLOAT64 or <uintptr_t>data[SCALE] % 8:
            return False
        scale = <work_t>(<const double*>data[SCALE])[0]
    combine_with_scalars(transform.action, <work_t*>data[DST], <work_t*>data[SRC], scale, 0, count)
    return True


cdef inline bint converts_at_once(
    const Transform* transform, char** data, const int64_t* strides, int64_t count,
    const Worker* worker,
) noexcept nogil:
    """Likewise for a short, plain conversion to or from the work dtype."""
    cdef int dst = transform.dtypes[DST], src = transform.dtypes[SRC], work = transform.work
    if (
        count > TILE
        or worker.rehearses
        or transform.action != ASSIGN
        or transform.has_scale | transform.has_shift | transform.checks_range
        or is_complex(dst) | is_complex(src)
        or (worker.streams and count * strides[DST] >= SHORTEST_STREAM)
        or not is_plain(transform, DST, data[DST], strides[DST])
        or not is_plain(transform, SRC, data[SRC], strides[SRC])
    ):
        return False
    if src == work:
        loops.from_work(data[DST], dst, data[SRC], work, count)
    elif dst == work:
        loops.to_work(data[DST], work, data[SRC], src, count)
    return src == work or dst == work


cdef void run_span(
    Transform* transform, char** data, const int64_t* strides, int64_t count, const Worker* worker
) noexcept nogil:
    if transform.bitwise:
        copy_span(data, strides, count, itemsize(transform.dtypes[DST]), worker.streams)
    elif converts_at_once(transform, data, strides, count, worker):
        return
    elif transform.work == FLOAT32:
        if not combines_in_place(<float*>NULL, transform, data, strides, count):
            compute_span(<float*>NULL, transform, data, strides, count, worker)
    elif transform.work == FLOAT64:
        if not combines_in_place(<double*>NULL, transform, data, strides, count):
            compute_span(<double*>NULL, transform, data, strides, count, worker)
    elif adds_small_integers(transform, data, strides):
        if strides[DST] == 1:
            add_items(<uint8_t*>data[DST], data[SRC], count)
        else:
            add_items(<uint16_t*>data[DST], data[SRC], count)
    elif transform.work == INT32:
        compute_span(<uint32_t*>NULL, transform, data, strides, count, worker)
    else:
        compute_span(<uint64_t*>NULL, transform, data, strides, count, worker)


def install():
    loops.span = run_span
