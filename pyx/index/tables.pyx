"""Reads, checks and scans tables of indices, lengths and offsets."""

cimport cython
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcmp, memcpy

from ..core.call cimport begin, hold, locate, new_table
from ..core.dtypes cimport INT32, INT64, is_integer, numpy_dtype
from ..core.moves cimport Move
from ..core.views cimport (
    ENCODING,
    HOST,
    NO_FRAMEWORK,
    as_tuple,
    device_of,
    is_contiguous,
    is_plain,
    nbytes,
    same_view,
)
from ..gpu.indices cimport are_within
from ..plan.lowering cimport describe_move, lay_out_scratch
from ..plan.results cimport allocate
from ..plan.running cimport run_now
from ..read.arrays cimport read_array
from ..read.homes cimport parse_device, parse_framework
from ..read.numbers cimport read_numbers, read_scalar
from ..read.roles cimport NUMBER, SEQUENCE, type_info

cdef enum:
    # Up to this many entries, the executor costs more to start than it saves.
    SHORT_TABLE = 4096


@cython.internal
cdef class Span:
    """Lends a table to a typed memoryview."""

    cdef Table table
    cdef Py_ssize_t layout[2]

    def __getbuffer__(self, Py_buffer* buffer, int _flags):
        self.layout[0], self.layout[1] = self.table.count, sizeof(int64_t)
        buffer.obj = self
        buffer.buf = self.table.items
        buffer.len = self.table.count * sizeof(int64_t)
        buffer.itemsize = sizeof(int64_t)
        buffer.readonly = False
        buffer.ndim = 1
        buffer.format = "q"
        buffer.shape = &self.layout[0]
        buffer.strides = &self.layout[1]
        buffer.suboffsets = buffer.internal = NULL


cdef int64_t[::1] items_of(Table table):
    cdef Span span = Span.__new__(Span)
    span.table = table
    return span


cdef int read_integers(Call call, object value, View* view) except -1:
    """Reads an array, a list or a range of integers, of any shape."""
    cdef int role = type_info(value).role
    if role == NUMBER:
        read_scalar(call, value, view)
    elif role == SEQUENCE or type(value) is range:
        read_numbers(call, value, view)
    else:
        read_array(call, value, view)
    if view.size and not is_integer(view.dtype):
        raise call.error(TypeError, f"expected integers, got {numpy_dtype(view.dtype)}")
    return 0


cdef int convert_now(Call call, const View* dst, const View* src) except -1:
    # Not checked: an unsigned value past int64 turns negative, which every table refuses.
    cdef Move move
    if src.size <= SHORT_TABLE and src.dtype == dst.dtype and not src.flags & ENCODING:
        if is_contiguous(src) and src.size and not (device_of(src) or device_of(dst)):
            memcpy(dst.data, src.data, nbytes(src))
            return 0
    describe_move(call, &move, dst, src, NULL)
    move.transform.checks_range = False
    return run_now(call, &move, 1)


cdef int copy_table(Call call, const View* view, Table* table) except -1:
    """Copies a view's integers in row-major order."""
    cdef View copy = view[0]
    lay_out_scratch(call, &copy, INT64, HOST)
    table[0] = Table(<int64_t*>copy.data, view.size)
    return convert_now(call, &copy, view)


cdef int read_vector(Call call, object value, View* view) except -1:
    read_integers(call, value, view)
    if view.ndim != 1:
        raise call.error(
            ValueError, f"expected one axis, got shape {as_tuple(view.shape, view.ndim)}"
        )
    return 0


cdef int read_table(Call call, object value, Table* table) except -1:
    cdef View view
    read_vector(call, value, &view)
    return copy_table(call, &view, table)


@cython.boundscheck(False)
cdef int check_indices(Call call, Table table, int64_t bound) except -1:
    cdef const int64_t[::1] indices = items_of(table)
    cdef uint64_t signs = 0
    cdef int64_t at
    for at in range(table.count):
        signs |= <uint64_t>indices[at] | (<uint64_t>bound - 1 - indices[at])
    if <int64_t>signs >= 0:
        return 0
    for at in range(table.count):
        if not 0 <= indices[at] < bound:
            raise call.error(
                IndexError, f"index {indices[at]} at position {at} is outside [0, {bound})"
            )


@cython.boundscheck(False)
cdef int check_offsets(Call call, Table table, int64_t total) except -1:
    cdef const int64_t[::1] offsets = items_of(table)
    cdef uint64_t signs = 0
    cdef int64_t at
    if table.count == 0 or offsets[0] != 0:
        found = offsets[0] if table.count else "none"
        raise call.error(ValueError, f"offsets must start at 0, got {found} at position 0")
    for at in range(1, table.count):
        signs |= <uint64_t>offsets[at] | (<uint64_t>offsets[at] - offsets[at - 1])
    for at in range(1, table.count if <int64_t>signs < 0 else 0):
        if offsets[at] < offsets[at - 1]:
            raise call.error(
                ValueError,
                f"offsets must never fall, got {offsets[at]} at position {at} "
                f"after {offsets[at - 1]}",
            )
    at = table.count - 1
    if offsets[at] != total:
        raise call.error(
            ValueError, f"offsets must end at {total}, got {offsets[at]} at position {at}"
        )
    return 0


@cython.boundscheck(False)
cdef int check_lengths(Call call, Table table, int64_t width) except -1:
    cdef const int64_t[::1] lengths = items_of(table)
    cdef int64_t at
    for at in range(table.count):
        if not 0 <= lengths[at] <= width:
            raise call.error(
                ValueError, f"length {lengths[at]} at position {at} is outside [0, {width}]"
            )
    return 0


@cython.boundscheck(False)
cdef int scan_lengths(Call call, Table table, Table* result) except -1:
    """Checks lengths, and gives their running totals, from 0."""
    result[0] = Table(new_table(call, table.count + 1), table.count + 1)
    cdef const int64_t[::1] lengths = items_of(table)
    cdef int64_t[::1] offsets = items_of(result[0])
    cdef uint64_t total = 0
    cdef int64_t at
    offsets[0] = 0
    for at in range(table.count):
        total += lengths[at]
        if lengths[at] < 0:
            raise call.error(ValueError, f"length {lengths[at]} at position {at} is negative")
        if <int64_t>total < 0:
            raise call.error(OverflowError, "the lengths add up to more than 64 bits hold")
        offsets[at + 1] = total
    return 0


cdef Side checked_side(
    Call call, const View* indices, int64_t bound, int device, bint is_private
) except *:
    """A side, without its stride, for indices that must be below `bound`.

    They stay on the GPU if both they and the `device` that will use them are. There they are
    copied only if they must be private or converted, and not checked under `validate=False`.
    """
    cdef View plain = indices[0]
    cdef Table table
    if device and device_of(indices) and indices.size and bound:
        if is_private or indices.dtype != INT64 or not is_plain(indices):
            lay_out_scratch(call, &plain, INT64, device)
            convert_now(call, &plain, indices)
        if call.skips_validation or are_within(call, <int64_t*>plain.data, plain.size, bound):
            return Side(<int64_t*>plain.data, 0, 0, bound)
    copy_table(call, indices, &table)
    check_indices(call, table, bound)
    return Side(table.items, 0, 0, 0)


cdef object copy_indices(Call call, const View* view, int dtype, int home):
    """A new array of a view's integers, to go with data of the given home."""
    cdef View result = view[0]
    result.dtype, result.home = dtype, index_home(home)
    array = allocate(call, &result)
    convert_now(call, &result, view)
    return array


cdef object publish(Call call, Table table, int dtype, int home, int device=HOST):
    """The same for a table, which is on `device`."""
    cdef int64_t stride = sizeof(int64_t)
    cdef View view = View(
        <char*>table.items, &table.count, &stride, table.count, 1, INT64, 0, device
    )
    return copy_indices(call, &view, dtype, home)


cdef bint same_integers(Call call, object a, object b) except -1:
    cdef View views[2]
    cdef Table tables[2]
    read_vector(call, a, &views[0])
    read_vector(call, b, &views[1])
    if same_view(&views[0], &views[1]):
        return True
    if views[0].size != views[1].size:
        return False
    copy_table(call, &views[0], &tables[0])
    copy_table(call, &views[1], &tables[1])
    return memcmp(tables[0].items, tables[1].items, tables[0].count * sizeof(int64_t)) == 0


cdef class IndexReader:
    """Checks the index arrays that a ragged or sparse value is made from.

    Each method returns an array to keep: the one given, if it is already of the right kind.
    """

    cdef Call call
    cdef int home

    def __init__(self, str operator, str framework, str device):
        self.call = begin(operator)
        self.home = parse_framework(self.call, framework)
        if device != "cpu":
            self.home |= parse_device(self.call, device, NO_FRAMEWORK)
        self.home = index_home(self.home)

    cdef object read(self, object value, str argument, View* view, bint keeps_int32):
        locate(self.call, <bytes>hold(self.call, argument.encode()))
        read_vector(self.call, value, view)
        cdef int dtype = INT32 if keeps_int32 and view.dtype == INT32 else INT64
        if (
            view.dtype == dtype
            and view.home == self.home
            and hasattr(value, "shape")
            and not isinstance(value, memoryview)
            and not view.flags & ENCODING
            and is_contiguous(view)
        ):
            return value
        return copy_indices(self.call, view, dtype, self.home)

    cdef object read_table(self, object value, str argument, Table* table, bint keeps_int32):
        cdef View view
        array = self.read(value, argument, &view, keeps_int32)
        copy_table(self.call, &view, table)
        return array

    def indices(self, value, str argument, int64_t bound, bint keeps_int32=False):
        cdef View view
        array = self.read(value, argument, &view, keeps_int32)
        checked_side(self.call, &view, bound, device_of(&view), False)
        return array

    def offsets(self, value, str argument, int64_t total, bint keeps_int32=False):
        cdef Table table
        array = self.read_table(value, argument, &table, keeps_int32)
        check_offsets(self.call, table, total)
        return array

    def lengths(self, value, str argument, int64_t longest):
        cdef Table table
        array = self.read_table(value, argument, &table, False)
        check_lengths(self.call, table, longest)
        return array

    def offsets_from_lengths(self, value, str argument, int64_t total):
        cdef Table lengths, offsets
        locate(self.call, <bytes>hold(self.call, argument.encode()))
        read_table(self.call, value, &lengths)
        scan_lengths(self.call, lengths, &offsets)
        if offsets.items[lengths.count] != total:
            raise self.call.error(
                ValueError, f"lengths must add up to {total}, got {offsets.items[lengths.count]}"
            )
        return publish(self.call, offsets, INT64, self.home)
