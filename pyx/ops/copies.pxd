from libc.stdint cimport int64_t

from ..core.call cimport Call
from ..plan.lowering cimport Effect
from ..plan.options cimport Options
from ..read.leaves cimport Leaf
from ..read.trees cimport Tree

cdef Leaf* read_leaves(Call call, const char* argument, const Tree* tree) except NULL
cdef int copied_dtype(
    Call call, const char* argument, const Leaf* leaf, const Options* options, bint in_tree
) except -1
cdef tuple copy_structure(Call call, tuple structure, int home)
cdef object with_elements(Call call, const Leaf* leaf, object elements, int home)
cdef const int64_t* ties_among(Call call, const Leaf* leaves, int64_t count) except NULL


cdef inline bint stays_pattern(const Leaf* leaf, int dtype, const Effect* effect):
    """Whether a matrix without values needs none afterwards either."""
    return <object>leaf.elements is None and dtype == leaf.view.dtype and (
        effect.scale == NULL and effect.shift == NULL
    )
