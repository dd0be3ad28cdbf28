"""Finds the views of a call that share memory.

Sorting by address leaves small clusters whose byte ranges meet. Interleaved views, such as the
columns of a matrix, are then told apart by folding their addresses onto one row and sorting again.
"""

from libc.stdint cimport int64_t, uint64_t
from libc.stdlib cimport llabs
from libc.string cimport memcmp, memset

import numpy as np

from ..core.call cimport new_table, path_of, scratch
from ..core.dtypes cimport itemsize
from ..core.views cimport JAX, NUMPY, READ_ONLY, WEAK, same_view
from ..index.sorting cimport Entry, sort_entries
from .lowering cimport stage
from .results cimport share


cdef object as_ndarray(Call call, const View* view):
    cdef View plain = view[0]
    plain.flags = READ_ONLY
    return share(call, &plain, None, NUMPY)


cdef bint overlaps_itself(Call call, const View* view) except -1:
    cdef int64_t inner, stride
    cdef int axis, other
    # It does not if each axis steps over all that the smaller strides reach.
    for axis in range(view.ndim):
        if view.shape[axis] == 1:
            continue
        inner = itemsize(view.dtype)
        stride = llabs(view.byte_strides[axis])
        for other in range(view.ndim):
            if other != axis and llabs(view.byte_strides[other]) <= stride:
                inner += (view.shape[other] - 1) * llabs(view.byte_strides[other])
        if stride < inner:
            break
    else:
        return False
    # Two indices first differ on some axis, and only their difference matters.
    array = as_ndarray(call, view)
    for axis in range(view.ndim):
        if np.shares_memory(array[:1], array[1:]):
            return True
        array = array[0, ...]
    return False


cdef int check_writable(Call call, const View* view) except -1:
    if view.framework == JAX:
        raise call.error(ValueError, "a JAX array is immutable, so it cannot be a destination")
    if view.flags & READ_ONLY:
        raise call.error(ValueError, "the destination is read-only")
    if view.size > 1 and overlaps_itself(call, view):
        raise call.error(ValueError, "the destination overlaps itself, as a broadcast view does")
    return 0


cdef inline int64_t lowest_address(const View* view) noexcept:
    cdef int64_t address = <int64_t>view.data
    cdef int axis
    for axis in range(view.ndim):
        address += min(view.byte_strides[axis], 0) * (view.shape[axis] - 1)
    return address


cdef inline int64_t reach(const View* view, int64_t period) noexcept:
    """The bytes that a view spans, leaving out the axes that step by whole periods, if any."""
    cdef int64_t nbytes = itemsize(view.dtype)
    cdef int axis
    for axis in range(view.ndim):
        if period == 0 or view.byte_strides[axis] % period:
            nbytes += llabs(view.byte_strides[axis]) * (view.shape[axis] - 1)
    return nbytes


cdef int64_t common_period(
    const Use* uses, const Entry* cluster, int64_t count, int64_t period
) noexcept:
    """The greatest common divisor of each view's largest stride that `period` has not folded."""
    cdef int64_t common = 0, largest, index
    cdef const View* view
    cdef int axis
    for index in range(count):
        view = uses[cluster[index].value].view
        largest = 0
        for axis in range(view.ndim):
            if view.shape[axis] > 1 and (period == 0 or view.byte_strides[axis] % period):
                largest = max(largest, llabs(view.byte_strides[axis]))
        while largest:
            common, largest = largest, common % largest
    return common


cdef bint fold(const Use* uses, Entry* cluster, int64_t count, int64_t period) noexcept:
    """Takes a cluster's addresses modulo `period`, unless a view would wrap around."""
    cdef int64_t origin = cluster[0].key, index
    for index in range(count):
        if (cluster[index].key - origin) % period + reach(
            uses[cluster[index].value].view, period
        ) > period:
            return False
    for index in range(count):
        cluster[index].key = (cluster[index].key - origin) % period
    return True


cdef bint same_source(const View* a, const View* b) noexcept:
    if a.flags & b.flags & WEAK:
        return a.dtype == b.dtype and memcmp(a.data, b.data, itemsize(a.dtype)) == 0
    return same_view(a, b)


cdef int settle_writes(Call call, Use* earlier, Use* later, bint last_write_wins) except -1:
    if same_view(earlier.view, later.view):
        if last_write_wins or same_source(earlier.source, later.source):
            earlier.verdict = SKIPPED
            return 0
        problem = "it is the same array as dst{}, but has another source"
    elif np.shares_memory(as_ndarray(call, earlier.view), as_ndarray(call, later.view)):
        problem = "it shares elements with dst{}"
    else:
        return 0
    call.place = later.place
    raise call.error(ValueError, problem.format(path_of(earlier.place)))


cdef int settle(
    Call call, Use* uses, const Entry* cluster, int64_t count, int64_t period, bint last_write_wins
) except -1:
    """Gives the verdicts for a cluster that cannot be taken apart."""
    cdef int64_t written_until = -1, next_write = <int64_t>1 << 62, end, index, other
    cdef Use* use
    cdef Use* rival
    for index in range(count):
        use = &uses[cluster[index].value]
        end = cluster[index].key + reach(use.view, period)
        if use.source == NULL:
            if cluster[index].key < written_until:
                use.verdict = STAGED
            continue
        written_until = max(written_until, end)
        other = index + 1
        while other < count and cluster[other].key < end and use.verdict != SKIPPED:
            rival = &uses[cluster[other].value]
            if rival.source != NULL and rival.verdict != SKIPPED:
                settle_writes(call, min(use, rival), max(use, rival), last_write_wins)
            other += 1
    for index in range(count - 1, -1, -1):
        use = &uses[cluster[index].value]
        if use.source != NULL:
            next_write = cluster[index].key
        elif cluster[index].key + reach(use.view, period) > next_write:
            use.verdict = STAGED
    return 0


cdef int sweep(
    Call call, Use* uses, Entry* entries, int64_t count, int64_t period, bint last_write_wins
) except -1:
    cdef int64_t start = 0, stop, end, finer
    cdef bint writes
    sort_entries(call, entries, count)
    while start < count:
        end = entries[start].key + 1
        writes = False
        stop = start
        while stop < count and entries[stop].key < end:
            end = max(end, entries[stop].key + reach(uses[entries[stop].value].view, period))
            writes |= uses[entries[stop].value].source != NULL
            stop += 1
        if writes and stop - start > 1:
            finer = common_period(uses, entries + start, stop - start, period)
            # Addresses that are already folded can only be folded by a divisor of that period.
            if finer and period % finer == 0 and fold(uses, entries + start, stop - start, finer):
                sweep(call, uses, entries + start, stop - start, finer, last_write_wins)
            else:
                settle(call, uses, entries + start, stop - start, period, last_write_wins)
        start = stop
    return 0


cdef int resolve_aliasing(Call call, Use* uses, int64_t count, bint last_write_wins) except -1:
    """Gives each use its verdict, or raises if two writes collide. No view may be empty."""
    cdef Entry* entries = <Entry*>scratch(call, count * sizeof(Entry))
    cdef int64_t index
    for index in range(count):
        uses[index].verdict = PROCEEDS
        entries[index] = Entry(lowest_address(uses[index].view), index)
    return sweep(call, uses, entries, count, 0, last_write_wins)


cdef int stage_if_overlapping(Call call, View* source, const View* dst) except -1:
    cdef Use uses[2]
    if source.size and dst.size:
        uses[0] = Use(dst, source, NULL, PROCEEDS)
        uses[1] = Use(source, NULL, NULL, PROCEEDS)
        resolve_aliasing(call, uses, 2, False)
        if uses[1].verdict == STAGED:
            stage(call, source, source.dtype)
    return 0


cdef int64_t* find_ties(Call call, const View** views, int64_t count) except NULL:
    """For each view, the index of the first that is the same. NULL and empty views never tie."""
    cdef int64_t* first = new_table(call, count)
    cdef int64_t slots = 2 * count + 1, index, slot
    cdef int64_t* table = new_table(call, slots)
    cdef uint64_t mixed
    memset(table, -1, slots * sizeof(int64_t))
    for index in range(count):
        first[index] = index
        if views[index] == NULL or views[index].size == 0:
            continue
        mixed = (<uint64_t>views[index].data + views[index].size) * 0x9E3779B97F4A7C15ULL
        slot = (mixed >> 20) % slots
        while table[slot] >= 0 and not same_view(views[table[slot]], views[index]):
            slot = (slot + 1) % slots
        if table[slot] < 0:
            table[slot] = index
        first[index] = table[slot]
    return first
