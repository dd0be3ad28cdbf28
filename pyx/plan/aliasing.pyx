"""Finds the views of a call that share memory.

Sorting by address leaves small clusters whose byte ranges meet. Interleaved views, such as the
columns of a matrix, are then told apart by folding their addresses onto one row and sorting again.
"""

from libc.stdint cimport int64_t, uint64_t
from libc.stdlib cimport llabs
from libc.string cimport memcmp, memset

import numpy as np

from ..core.call cimport begin, locate, new_table, path_of
from ..core.dtypes cimport itemsize
from ..core.views cimport JAX, NUMPY, READ_ONLY, WEAK, framework_of, is_contiguous, same_view
from ..index.sorting cimport sort_by_key
from ..read.arrays cimport read_array
from ..read.autograd cimport bump_versions, mark_written
from .results cimport share

# Uses in order of address: parallel arrays of their lowest addresses and their indices.
cdef struct Cluster:
    int64_t* starts
    int64_t* members
    int64_t count


cdef object as_ndarray(Call call, const View* view):
    cdef View plain = view[0]
    # Only its addresses are used, so it may be on a GPU.
    plain.flags, plain.home = READ_ONLY, NUMPY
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
    for _ in range(view.ndim):
        if np.shares_memory(array[:1], array[1:]):
            return True
        array = array[0, ...]
    return False


cdef int check_writable(Call call, const View* view) except -1:
    if framework_of(view.home) == JAX:
        raise call.error(ValueError, "a JAX array is immutable, so it cannot be a destination")
    if view.flags & READ_ONLY:
        raise call.error(ValueError, "the destination is read-only")
    if view.size > 1 and not is_contiguous(view) and overlaps_itself(call, view):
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
    const Use* uses, Cluster cluster, int64_t period
) noexcept:
    """The greatest common divisor of each view's largest stride that `period` has not folded."""
    cdef int64_t common = 0, largest, index
    cdef const View* view
    cdef int axis
    for index in range(cluster.count):
        view = uses[cluster.members[index]].view
        largest = 0
        for axis in range(view.ndim):
            if view.shape[axis] > 1 and (period == 0 or view.byte_strides[axis] % period):
                largest = max(largest, llabs(view.byte_strides[axis]))
        while largest:
            common, largest = largest, common % largest
    return common


cdef bint fold(const Use* uses, Cluster cluster, int64_t period) noexcept:
    """Takes a cluster's addresses modulo `period`, unless a view would wrap around."""
    cdef int64_t origin = cluster.starts[0], index
    for index in range(cluster.count):
        if (cluster.starts[index] - origin) % period + reach(
            uses[cluster.members[index]].view, period
        ) > period:
            return False
    for index in range(cluster.count):
        cluster.starts[index] = (cluster.starts[index] - origin) % period
    return True


cdef bint same_source(const View* a, const View* b) noexcept:
    if a.flags & b.flags & WEAK:
        return a.dtype == b.dtype and memcmp(a.data, b.data, itemsize(a.dtype)) == 0
    return same_view(a, b)


cdef int settle_writes(Call call, Use* earlier, Use* later, int on_repeat) except -1:
    if same_view(earlier.view, later.view):
        if on_repeat == LAST_WINS or (
            on_repeat == ONCE_IF_SAME_SOURCE and same_source(earlier.source, later.source)
        ):
            earlier.verdict = SKIPPED
            return 0
        problem = "it is the same array as {}, but has another source (see assign's keep_ties)"
    elif np.shares_memory(as_ndarray(call, earlier.view), as_ndarray(call, later.view)):
        problem = "it shares elements with {}"
    else:
        return 0
    call.place = later.place
    raise call.error(ValueError, problem.format(call.argument.decode() + path_of(earlier.place)))


cdef int settle(
    Call call, Use* uses, Cluster cluster, int64_t period, int on_repeat
) except -1:
    """Gives the verdicts for a cluster that cannot be taken apart."""
    cdef int64_t written_until = -1, next_write = <int64_t>1 << 62, end, index, other
    cdef Use* use
    cdef Use* rival
    for index in range(cluster.count):
        use = &uses[cluster.members[index]]
        end = cluster.starts[index] + reach(use.view, period)
        if use.source == NULL:
            if cluster.starts[index] < written_until:
                use.verdict = STAGED
            continue
        written_until = max(written_until, end)
        other = index + 1
        while other < cluster.count and cluster.starts[other] < end and use.verdict != SKIPPED:
            rival = &uses[cluster.members[other]]
            if rival.source != NULL and rival.verdict != SKIPPED:
                settle_writes(call, min(use, rival), max(use, rival), on_repeat)
            other += 1
    for index in range(cluster.count - 1, -1, -1):
        use = &uses[cluster.members[index]]
        if use.source != NULL:
            next_write = cluster.starts[index]
        elif cluster.starts[index] + reach(use.view, period) > next_write:
            use.verdict = STAGED
    return 0


cdef int sweep(Call call, Use* uses, Cluster whole, int64_t period, int on_repeat) except -1:
    cdef Cluster cluster
    cdef const Use* use
    cdef int64_t start = 0, stop, end, finer
    cdef bint writes
    sort_by_key(call, whole.starts, whole.members, whole.count)
    while start < whole.count:
        end = whole.starts[start] + 1
        writes = False
        stop = start
        while stop < whole.count and whole.starts[stop] < end:
            use = &uses[whole.members[stop]]
            end = max(end, whole.starts[stop] + reach(use.view, period))
            writes |= use.source != NULL
            stop += 1
        if writes and stop - start > 1:
            cluster = Cluster(whole.starts + start, whole.members + start, stop - start)
            finer = common_period(uses, cluster, period)
            # Addresses that are already folded can only be folded by a divisor of that period.
            if finer and period % finer == 0 and fold(uses, cluster, finer):
                sweep(call, uses, cluster, finer, on_repeat)
            else:
                settle(call, uses, cluster, period, on_repeat)
        start = stop
    return 0


cdef inline bint are_apart(const View* a, const View* b) noexcept:
    cdef int64_t distance = lowest_address(b) - lowest_address(a)
    return distance >= reach(a, 0) or -distance >= reach(b, 0)


cdef int resolve_aliasing(Call call, Use* uses, int64_t count, int on_repeat) except -1:
    """Gives each use its verdict, or raises if two writes collide. No view may be empty."""
    if count == 2 and are_apart(uses[0].view, uses[1].view):
        uses[0].verdict = uses[1].verdict = PROCEEDS
        return 0
    cdef int64_t* tables = new_table(call, 2 * count)
    cdef Cluster whole = Cluster(tables, tables + count, count)
    cdef int64_t index
    for index in range(count):
        uses[index].verdict = PROCEEDS
        whole.starts[index] = lowest_address(uses[index].view)
        whole.members[index] = index
    return sweep(call, uses, whole, 0, on_repeat)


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


def may_overlap(source, destination):
    """Whether writing to one dense value could change another."""
    cdef Call call = begin("")
    cdef View read, written
    cdef Use uses[2]
    call.ignores_gradients = True
    read_array(call, source, &read)
    read_array(call, destination, &written)
    if read.size == 0 or written.size == 0:
        return False
    uses[0] = Use(&read, NULL, NULL, PROCEEDS)
    uses[1] = Use(&written, &read, NULL, PROCEEDS)
    resolve_aliasing(call, uses, 2, REFUSED)
    return uses[0].verdict == STAGED


def note_write(destination, str operator):
    """Checks a dense value that a kernel is about to write, and tells its framework."""
    cdef Call call = begin(operator)
    cdef View view
    locate(call, "out")
    read_array(call, destination, &view)
    check_writable(call, &view)
    mark_written(call, destination, &view)
    bump_versions(call)
