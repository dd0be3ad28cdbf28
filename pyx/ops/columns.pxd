from cpython.object cimport PyObject
from libc.stdint cimport int64_t

from ..core.call cimport Call, Place
from ..core.moves cimport Segments
from ..core.views cimport View
from ..index.tables cimport Table
from ..plan.lowering cimport Effect
from ..plan.options cimport Options, result_home
from ..read.leaves cimport Leaf
from ..read.trees cimport Tree

cdef enum:
    NO_AXIS = -1

# The values that are joined into one: the items of a list, or one leaf of each tree in a list.
cdef struct Column:
    const char* argument
    const Place* place
    bint in_tree
    int64_t count
    PyObject** values
    # The sample that each value is part of, if that is not its position; else NULL.
    const int64_t* samples
    # Only so many numbers of each list are wanted; or -1.
    int64_t longest
    # For a ragged or sparse value, the view of its elements.
    View* views
    bint is_structured
    # The first was a CSC matrix. All of those are read as CSR copies.
    bint was_csc
    # That of the first array; NumPy if there is none.
    int home

cdef tuple items_of(Call call, const char* argument, object values)
cdef int column_over(Call call, Column* column, const char* argument, tuple items) except -1
cdef Column* columns_of(
    Call call, const char* argument, tuple trees, Tree* tree, set stops=*
) except NULL
cdef int read_column(Call call, Column* column, bint lengths_vary) except -1
cdef int leaf_at(Call call, const Column* column, int64_t at, Leaf* leaf) except -1
cdef int joined_dtype(
    Call call, const Column* column, const Options* options, const Leaf* out, int free_axis,
    int64_t word, dict attrs,
) except -1
cdef int offsets_along(Call call, const Column* column, int axis, Table* offsets) except -1
cdef int place_items(
    Call call, const Column* column, Segments* segments, const View* dst, int leading_axes,
    const Effect* effect,
) except -1


cdef inline int joined_home(const Column* column, const Options* options) noexcept:
    return result_home(options, column.home)


cdef inline int64_t sample_at(const Column* column, int64_t at) noexcept:
    return at if column.samples == NULL else column.samples[at]
