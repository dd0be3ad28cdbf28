from cpython.ref cimport PyObject
from libc.stdint cimport int64_t

from ..core.call cimport Call, Place

cdef struct Node:
    Place place
    PyObject* value
    int role
    int64_t child_count
    # The following node, depth first; and for a leaf, the following leaf.
    Node* next
    Node* next_leaf

cdef struct Tree:
    Node* root
    Node* first_leaf
    int64_t leaf_count
    # The root is itself a leaf.
    bint is_lone

# What else counts as a leaf.
cdef enum:
    NUMBER_LISTS = 1
    COLLECTIONS = 2

cdef object listed(object value)
cdef int count_tree(Call call, object value) except -1
cdef int check_lists(Call call, object value) except -1
cdef bint is_number_list(Call call, object value) except -1
cdef int flatten_tree(Call call, object value, Tree* tree, int leaves=*, set stops=*) except -1
cdef int match_tree(Call call, const Tree* tree, object other, PyObject** leaves) except -1
cdef object rebuild_tree(const Tree* tree, list leaves)
cdef tuple keys_to(const Place* place)
