from cpython.ref cimport PyObject
from libc.stdint cimport int64_t

from ..core.call cimport Call, Place
from ..core.views cimport View
from .roles cimport FOREIGN

cdef struct Leaf:
    PyObject* value
    const Place* place
    int role
    int lod_level
    # The rest is set only for a leaf with data.
    # The dense value that holds its elements (None for a sparse matrix of ones), and its view.
    PyObject* elements
    View view
    # The shape that it stands for, which for sparse values is not the view's.
    int64_t* shape
    int ndim

cdef int read_leaf(Call call, object value, Leaf* leaf) except -1
cdef int read_argument(Call call, const char* argument, object value, Leaf* leaf) except -1
cdef int require_unpadded_data(
    Call call, const char* argument, const Leaf* leaf, int64_t sample=*
) except -1
cdef bint as_csr(Call call, Leaf* leaf) except -1
cdef object describe_leaf(const Leaf* leaf)
cdef str desc_kind(const Leaf* leaf)
cdef str kind_name(const Leaf* leaf)


cdef inline bint has_data(const Leaf* leaf) noexcept:
    return leaf.role < FOREIGN
