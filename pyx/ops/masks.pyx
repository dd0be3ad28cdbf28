"""The arrays that attention needs beside a batch: its mask, and its positions."""

from libc.stdint cimport int64_t
from libc.string cimport memset

from ..core.call cimport Call, begin, new_table, scratch
from ..core.dtypes cimport BOOL, INT64, itemsize
from ..core.moves cimport DST, SRC, Segments, Side
from ..core.views cimport NUMPY, View, trailing
from ..index.patterns cimport read_offsets
from ..index.tables cimport Table, index_home
from ..plan.lowering cimport beside
from ..plan.results cimport allocate, deliver
from ..plan.running cimport run_moves
from ..plan.segments cimport add_segments, bring_to_front, fill_with, new_segments
from ..read.leaves cimport Leaf, read_leaf
from .unpadding cimport read_lengths


cdef View on_device_of(
    Call call, char* items, int64_t count, int dtype, const View* result
) except *:
    """The first of some items on the host, where the result's device can read them all."""
    cdef int64_t stride = itemsize(dtype)
    cdef View view = View(items, &count, &stride, count, 1, dtype, 0, NUMPY)
    return trailing(beside(call, &view, result), 1)


def mask(padded):
    """`Padded.mask`."""
    cdef Call call = begin("mask")
    cdef Table offsets
    cdef Leaf leaf
    call.ignores_gradients = True
    read_leaf(call, padded, &leaf)
    cdef View result = View(NULL, leaf.shape, NULL, 0, 2, BOOL, 0, leaf.view.home)
    array = allocate(call, &result)
    bring_to_front(call, &result, padded.time_major)
    read_lengths(call, padded.lengths, &result, &offsets)
    # One false, and then a whole sequence of trues.
    cdef char* flags = <char*>scratch(call, result.shape[1] + 1)
    memset(flags, 1, result.shape[1] + 1)
    flags[0] = 0
    cdef View flag = View(flags, NULL, NULL, 1, 0, BOOL, 0, NUMPY)
    cdef Segments* segments = new_segments(call, offsets.count - 1, offsets.items)
    segments.right_aligned = DST if padded.side == "left" else -1
    segments.sides[SRC] = Side(NULL, 0, 1, 0)
    fill_with(call, segments, &result, &flag)
    flag = on_device_of(call, flags + 1, result.shape[1], BOOL, &result)
    add_segments(call, segments, &result, 2, &flag, NULL)
    run_moves(call)
    return deliver(call, array)


def positions(ragged):
    """`LoDTensor.positions`."""
    cdef Call call = begin("positions")
    cdef int64_t longest = 0, at
    cdef Table offsets
    cdef Leaf leaf
    call.ignores_gradients = True
    read_leaf(call, ragged, &leaf)
    read_offsets(call, &leaf, &offsets)
    for at in range(1, offsets.count):
        longest = max(longest, offsets.items[at] - offsets.items[at - 1])
    cdef int64_t* counting = new_table(call, longest)
    for at in range(longest):
        counting[at] = at
    cdef View result = View(
        NULL, leaf.shape, NULL, 0, 1, INT64, 0, index_home(leaf.view.home)
    )
    cdef Segments* segments = new_segments(call, offsets.count - 1, offsets.items)
    cdef View position = on_device_of(call, <char*>counting, longest, INT64, &result)
    segments.sides[SRC] = Side(NULL, 0, sizeof(int64_t), 0)
    array = allocate(call, &result)
    add_segments(call, segments, &result, 1, &position, NULL)
    run_moves(call)
    return array
