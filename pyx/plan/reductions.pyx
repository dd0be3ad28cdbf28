"""Lowers sums of rows, and writes to rows that may repeat."""

from libc.stdint cimport INT64_MAX

from ..core.call cimport new_table, scratch
from ..core.dtypes cimport (
    COMPLEX64,
    FLOAT32,
    FLOAT64,
    INT32,
    INT64,
    UINT64,
    component,
    is_complex,
    is_inexact,
    itemsize,
    may_not_fit,
    needs_float64,
)
from ..core.integers cimport ceil_divide
from ..core.moves cimport ADD, DST, SRC, Reduction, Segments, start_of
from ..core.views cimport GPU, WEAK, device_of, is_contiguous, is_one_element, nbytes, trailing
from ..index.groups cimport group_by_key, group_side
from .lowering cimport add_move, describe_move, lay_out, lay_out_scratch
from .outputs cimport stack_of
from .running cimport run_moves_since
from .segments cimport broadcast, new_segments

cdef enum:
    # Longer sums are made of the sums of blocks, so that threads can share them and still agree.
    BLOCK = 1024


cdef bint has_strayed(const Move* moves, int64_t count) noexcept:
    cdef int64_t at
    for at in range(count):
        if moves[at].reduction != NULL and moves[at].reduction.strayed:
            return True
    return False


cdef int sum_dtype(int dst, int src) noexcept:
    """The dtype that rows are summed in."""
    if not is_inexact(dst) and not is_inexact(src):
        if src == UINT64:
            return UINT64
        return INT32 if dst == src and itemsize(dst) <= 4 else INT64
    cdef int real = FLOAT64 if needs_float64(dst) or needs_float64(src) else FLOAT32
    return real + (COMPLEX64 - FLOAT32) if is_complex(src) else real


cdef int add_reduction(
    Call call, Sums sums, const int64_t* starts, int64_t source_count, int64_t longest,
    const View* dst_row, const View* src_row, const View* total, const Effect* effect,
) except -1:
    cdef Reduction* reduction = <Reduction*>scratch(call, sizeof(Reduction))
    cdef int64_t addresses = <int64_t>src_row.data, at
    if (
        sums.src.index == NULL or sums.src.byte_stride != 1 or sums.unchecked_bound
        or sums.src.gpu_bound
    ):
        addresses |= sums.src.byte_stride
    else:
        for at in range(source_count):
            addresses |= sums.src.index[at]
    reduction[0] = Reduction(
        sums.count, sums.offsets, sums.gpu_source_count != 0, starts, source_count, longest,
        sums.src, sums.dst, sums.divisors, <Move*>scratch(call, sizeof(Move)), total.data,
        addresses % itemsize(component(src_row.dtype)) == 0,
        sums.unchecked_bound - 1, False,
    )
    describe_move(call, reduction.loader, total, src_row, NULL)
    reduction.loader.transform.checks_range = False
    cdef Move* move = add_move(call, dst_row, total, effect)
    move.reduction = reduction
    # Integer sums wrap, so only a result narrower than its source can overflow.
    move.transform.checks_range &= may_not_fit(dst_row.dtype, src_row.dtype)
    return 0


cdef Sums empty_sums(Call call, int64_t capacity, bint divides) except *:
    """Room for a list of sums whose destinations are byte offsets."""
    cdef Sums sums = Sums(
        0, new_table(call, capacity + 1), Side(NULL, 1, 0, 0), Side(NULL, 0, 0, 0), NULL, 0, 0
    )
    (<int64_t*>sums.offsets)[0] = 0
    sums.dst.index = new_table(call, capacity)
    if divides:
        sums.divisors = new_table(call, capacity + 1)
        (<int64_t*>sums.divisors)[0] = 0
    return sums


cdef inline void append(Sums* sums, int64_t length, int64_t dst, int64_t divisor) noexcept:
    (<int64_t*>sums.offsets)[sums.count + 1] = sums.offsets[sums.count] + length
    (<int64_t*>sums.dst.index)[sums.count] = dst
    if sums.divisors != NULL:
        (<int64_t*>sums.divisors)[sums.count + 1] = sums.divisors[sums.count] + divisor
    sums.count += 1


cdef Sums sums_of(const Groups* groups, Side dst, int64_t src_byte_stride) noexcept:
    """A sum for each group, of the source's rows that are its members."""
    # Members are ours, and so always in range.
    cdef Side src = Side(
        groups.members, src_byte_stride, 0, INT64_MAX if groups.gpu_member_count else 0
    )
    return Sums(groups.count, groups.offsets, dst, src, NULL, 0, groups.gpu_member_count)


cdef int add_sums(
    Call call, Sums sums, const View* dst_row, const View* src_row, const Effect* effect
) except -1:
    """Adds the moves that write each sum once. They take the call's phase and the next."""
    if sums.count == 0 or dst_row.size == 0:
        return 0
    cdef bint is_weak = src_row.flags & WEAK and is_inexact(dst_row.dtype)
    cdef int dtype = sum_dtype(dst_row.dtype, dst_row.dtype if is_weak else src_row.dtype)
    cdef int device = device_of(src_row)
    # A GPU writes its sums from registers, which it can only do to rows laid out as they are.
    if device == device_of(dst_row) and (device != GPU or (
        is_contiguous(dst_row)
        and (effect == NULL or effect.scale == NULL or is_one_element(effect.scale))
    )):
        return add_direct_sums(call, sums, dst_row, src_row, dtype, effect)

    cdef View totals = stack_of(call, dst_row, sums.count)
    lay_out_scratch(call, &totals, dtype, device)
    cdef View total = trailing(&totals, 1)
    cdef Segments* rows = new_segments(call, sums.count, NULL)
    cdef int64_t first = call.move_count, at
    rows.sides[DST], rows.sides[SRC] = sums.dst, Side(NULL, nbytes(&total), 0, 0)
    sums.dst = rows.sides[SRC]
    add_direct_sums(call, sums, &total, src_row, dtype, NULL)
    for at in range(first, call.move_count):
        call.moves[at].transform.checks_range = False
    run_moves_since(call, first)
    cdef Move* move = add_move(call, dst_row, &total, effect)
    move.segments = rows
    move.transform.checks_range &= may_not_fit(dst_row.dtype, src_row.dtype)
    return 0


cdef int add_direct_sums(
    Call call, Sums sums, const View* dst_row, const View* src_row, int dtype, const Effect* effect
) except -1:
    cdef int64_t rows = sums.gpu_source_count or sums.offsets[sums.count]
    cdef int64_t block_count = 0, length, start, target, at
    cdef View total = dst_row[0], source
    # Integers need no blocks to agree, and in one phase their range can be checked beforehand.
    # The GPU's executor makes its own blocks.
    cdef bint has_blocks = not (may_not_fit(dst_row.dtype, src_row.dtype) or device_of(dst_row))
    total.dtype = dtype
    lay_out(call, &total)
    # The executor gives each thread a sum of its own; this one stands in for them.
    total.data = <char*>&total
    broadcast(call, src_row, dst_row, &source)
    for at in range(sums.count if has_blocks else 0):
        length = sums.offsets[at + 1] - sums.offsets[at]
        block_count += ceil_divide(length, BLOCK) if length > BLOCK else 0
    add_reduction(
        call, sums, NULL, rows, BLOCK if has_blocks else rows, dst_row, &source, &total, effect
    )
    if block_count == 0:
        return 0

    cdef bint divides = sums.divisors != NULL
    cdef Sums longer = empty_sums(call, block_count, divides)
    cdef Sums blocks = empty_sums(call, block_count, False)
    cdef int64_t* block_starts = new_table(call, block_count)
    cdef View partial = total
    partial.data = <char*>scratch(call, block_count * nbytes(&total))
    for at in range(sums.count):
        start, length = sums.offsets[at], sums.offsets[at + 1] - sums.offsets[at]
        if length <= BLOCK:
            continue
        target = <int64_t>start_of(&sums.dst, NULL, at)
        append(
            &longer, ceil_divide(length, BLOCK), target,
            sums.divisors[at + 1] - sums.divisors[at] if divides else 1,
        )
        while length > 0:
            block_starts[blocks.count] = start
            append(&blocks, min(length, <int64_t>BLOCK), blocks.count * nbytes(&total), 1)
            start, length = start + BLOCK, length - BLOCK
    blocks.src, blocks.unchecked_bound = sums.src, sums.unchecked_bound
    longer.src = Side(NULL, nbytes(&total), 0, 0)
    add_reduction(call, blocks, block_starts, rows, BLOCK, &partial, &source, &total, NULL)
    call.phase += 1
    add_reduction(call, longer, NULL, block_count, block_count, dst_row, &partial, &total, effect)
    call.moves[call.move_count - 1].transform.checks_range = False
    call.phase -= 1
    return 0


cdef bint is_ascending(const int64_t* index, int64_t count) noexcept:
    cdef int64_t falls = 0, at
    for at in range(1, count):
        falls |= index[at] - index[at - 1] - 1
    return falls >= 0


cdef int add_in_order(
    Call call, Side dst, const View* dst_row, Side src, const View* src_row, int64_t count,
    const Effect* effect, bint is_unique=False,
) except -1:
    """Applies source rows one by one to indexed rows, which may repeat."""
    cdef Segments* segments = new_segments(call, count, NULL)
    segments.sides[DST], segments.sides[SRC] = dst, src
    # A GPU has no order to keep, so it would first look for each row's last source.
    if device_of(dst_row) == GPU:
        is_unique = is_unique or count < 2 or (not dst.gpu_bound and is_ascending(dst.index, count))
    # The CPU's loops for rows that may repeat are also its fastest for adding rows.
    segments.may_repeat = not is_unique or (effect.action == ADD and device_of(dst_row) != GPU)
    if count and dst_row.size:
        add_move(call, dst_row, src_row, effect).segments = segments
    return 0


cdef int add_summed(
    Call call, Side dst, const View* dst_row, Side src, const View* src_row, int64_t count,
    const Effect* effect,
) except -1:
    """Assigns or adds to each indexed row the sum of the source rows that name it.

    Both are on one device. If the index is on the GPU, the source's rows are evenly spaced.
    """
    cdef int64_t lowest = 0, at
    cdef Groups groups
    if dst.gpu_bound:
        group_side(call, &groups, dst, NULL, count, False)
        dst.index = groups.keys
        return add_sums(call, sums_of(&groups, dst, src.byte_stride), dst_row, src_row, effect)
    # Wrapping integers give the same total in any order.
    cdef bint order_is_free = effect.action == ADD and dst_row.dtype == src_row.dtype and not (
        is_inexact(dst_row.dtype) or effect.scale != NULL or device_of(dst_row)
    )
    if order_is_free or is_ascending(dst.index, count):
        return add_in_order(call, dst, dst_row, src, src_row, count, effect)
    cdef int64_t* keys = new_table(call, count)
    for at in range(count):
        keys[at] = dst.index[at]
        lowest |= keys[at]
    # Byte offsets into a reversed view are negative, and the sort takes no such keys.
    if lowest < 0:
        for at in range(count):
            lowest = min(lowest, keys[at])
        for at in range(count):
            keys[at] -= lowest
    group_by_key(call, &groups, keys, NULL, count)
    for at in range(groups.count if lowest < 0 else 0):
        groups.keys[at] += lowest
    for at in range(count if src.index != NULL else 0):
        groups.members[at] = src.index[groups.members[at]]
    dst.index = groups.keys
    return add_sums(call, sums_of(&groups, dst, src.byte_stride), dst_row, src_row, effect)
