from libc.stdint cimport int64_t

from ..core.call cimport Call, new_table
from ..core.moves cimport Side
from ..core.views cimport View
from ..read.leaves cimport Leaf
from .tables cimport Table

# The `index` argument: one table for each leading axis that it addresses, broadcast together.
cdef struct Index:
    # One array on the GPU is left there, as `gpu_view`, until something needs its table.
    Table* tables
    int64_t* bounds
    View* gpu_view
    # That array's side, as it was last checked.
    Side* gpu_side
    int axes
    # The first array, with the broadcast shape.
    Leaf leaf

# Some outermost sequences of a ragged value.
cdef struct Selection:
    # The offsets of a batch of just those, one table for each level.
    Table* levels
    int depth
    # For each sequence, its first row in the source and in that batch; `offsets` ends the last.
    int64_t* starts
    int64_t* offsets

cdef int read_index(Call call, object value, Index* index) except -1
cdef int check_bounds(Call call, const Index* index, const int64_t* extents) except -1
cdef int indexed_side(Call call, Side* side, const Index* index, const View* view) except -1
cdef int select(Call call, Selection* selection, tuple levels, int64_t rows, Table chosen) except -1
cdef tuple publish_levels(Call call, const Table* levels, int depth, int home)


cdef inline int shape_picked(Call call, View* rows, const View* row, const Index* index) except -1:
    """Sets only the shape of the rows that an index picks: the index's, then a row's."""
    cdef int axis
    rows.ndim = index.leaf.ndim + row.ndim
    rows.shape = new_table(call, rows.ndim)
    for axis in range(index.leaf.ndim):
        rows.shape[axis] = index.leaf.shape[axis]
    for axis in range(row.ndim):
        rows.shape[index.leaf.ndim + axis] = row.shape[axis]
    return 0
