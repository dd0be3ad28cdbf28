"""The arrays that attention needs beside a batch: its mask, and its positions."""

from libc.stdint cimport int64_t
from libc.string cimport memset

from ..core.call cimport Call, begin, new_table, scratch
from ..core.dtypes cimport BOOL, INT64
from ..core.moves cimport DST, SRC, Segments, Side
from ..core.views cimport NUMPY, View
from ..index.patterns cimport read_offsets
from ..index.tables cimport Table, index_framework
from ..plan.lowering cimport run_moves
from ..plan.results cimport allocate, deliver
from ..plan.segments cimport add_segments, bring_to_front, fill_with, new_segments
from ..read.leaves cimport Leaf, read_leaf
from .unpadding cimport read_lengths


def mask(padded):
    """`Padded.mask`."""
    cdef Call call = begin("mask")
    cdef Table offsets
    cdef Leaf leaf
    call.ignores_gradients = True
    read_leaf(call, padded, &leaf)
    cdef View result = View(NULL, leaf.shape, NULL, 0, 2, BOOL, 0, leaf.view.framework)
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
    segments.sides[SRC] = Side(NULL, 0, 1)
    fill_with(call, segments, &result, &flag)
    flag.data += 1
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
    cdef View position = View(<char*>counting, NULL, NULL, 1, 0, INT64, 0, NUMPY)
    cdef View result = View(
        NULL, leaf.shape, NULL, 0, 1, INT64, 0, index_framework(leaf.view.framework)
    )
    cdef Segments* segments = new_segments(call, offsets.count - 1, offsets.items)
    segments.sides[SRC] = Side(NULL, 0, sizeof(int64_t))
    array = allocate(call, &result)
    add_segments(call, segments, &result, 1, &position, NULL)
    run_moves(call)
    return array
