from libc.stdint cimport int64_t

from ..core.call cimport Call
from ..core.views cimport View
from ..read.leaves cimport Leaf
from ..read.trees cimport Tree
from .aliasing cimport Use
from .options cimport Options

# The `out=` of a call: one array for each leaf of its result.
cdef struct Outputs:
    # NULL if there is no `out=`.
    Leaf* leaves
    Use* uses
    int64_t use_count, use_capacity

cdef int read_outputs(Call call, Outputs* outputs, object out, const Tree* tree) except -1
cdef int will_read(Call call, Outputs* outputs, View* views, int64_t count) except -1
cdef int protect_sources(Call call, Outputs* outputs, Options* options) except -1
cdef object result_in(Call call, View* result, const Leaf* out)
cdef int64_t out_word(const Leaf* out) noexcept
cdef dict with_out(Call call, dict inputs, const Leaf* out)
cdef View with_rows(Call call, const View* like, int64_t count, int dtype, int home) except *
cdef View stack_of(Call call, const View* row, int64_t count) except *
cdef object finish_tree(Call call, const Tree* tree, list results, list were_csc, object out)
cdef object new_structured(object cls, object elements, tuple structure, tuple settings)


cdef inline const Leaf* output_at(const Outputs* outputs, int64_t index) noexcept:
    return NULL if outputs.leaves == NULL else outputs.leaves + index
