from cpython.ref cimport PyObject

from ..core.call cimport Call
from ..core.views cimport WEAK, View
from ..plan.options cimport Options
from ..read.leaves cimport Leaf
from ..read.trees cimport Tree

cdef struct Pair:
    Leaf dst, src
    # The aliasing verdicts.
    bint is_skipped, is_staged

# The leaves of a destination and a source, side by side.
cdef struct Pairing:
    Tree tree
    PyObject** sources
    Pair* pairs
    bint stages_scale, stages_shift

# What one call asks for.
cdef struct Request:
    int action
    Options options
    View weight

cdef int read_request(
    Call call, Request* request, int action, object scale, object shift, object casting
) except -1
cdef int pair_up(Call call, Pairing* pairing, object dst, object src) except -1
cdef int read_pairs(Call call, Pairing* pairing) except -1
cdef int check_pairs(Call call, Pairing* pairing, const Request* request) except -1
cdef int find_overlaps(
    Call call, Pairing* pairing, const Request* request, bint is_elementwise
) except -1
cdef int lower_pairs(Call call, const Pairing* pairing, Request* request) except -1


cdef inline bint has_array_operand(const Options* options) noexcept:
    return (options.has_scale and not options.scale_view.flags & WEAK) or (
        options.has_shift and not options.shift_view.flags & WEAK
    )
