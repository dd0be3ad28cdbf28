"""Reads a leaf of any kind: dense, ragged, padded, sparse, or a plain Python value."""

from libc.stdint cimport int64_t

import numpy as np

from tensormove import frameworks
from tensormove.registry.desc import VarDesc

from ..core.call cimport begin, hold, locate, new_table
from ..core.dtypes cimport FLOAT32, NO_DTYPE, numpy_dtype, parse_dtype
from ..core.views cimport IMPLIED, READ_ONLY, as_tuple, framework_of
from .arrays cimport read_array, try_read_array, type_name
from .homes cimport device_name
from .nesting cimport array_of
from .numbers cimport read_number
from .roles cimport (
    DENSE,
    NUMBER,
    PADDED,
    RAGGED,
    SPARSE_MATRIX,
    TypeInfo,
    is_container,
    type_info,
)

# The kind of `VarDesc` for each role that has data.
cdef tuple KINDS = ("tensor", "lod_tensor", "tensor", "selected_rows", "sparse_matrix")
cdef float one = 1


cdef int read_structured(Call call, object value, Leaf* leaf) except -1:
    cdef int axis
    elements = value._elements
    leaf.elements = hold(call, elements)
    if elements is None:
        # A pattern's ones, as a broadcast view.
        read_array(call, <object>hold(call, value.indices), &leaf.view)
        leaf.view.data = <char*>&one
        leaf.view.dtype = FLOAT32
        leaf.view.flags = READ_ONLY | IMPLIED
        leaf.view.byte_strides[0] = 0
    else:
        read_array(call, elements, &leaf.view)
    if leaf.view.ndim < (2 if leaf.role == PADDED else 1):
        raise call.error(ValueError, "its data has lost an axis since it was made")
    leaf.shape, leaf.ndim = leaf.view.shape, leaf.view.ndim
    if leaf.role == RAGGED:
        leaf.lod_level = len(value._structure)
    elif leaf.role != PADDED:
        shape = value.shape
        leaf.ndim = len(shape)
        leaf.shape = new_table(call, leaf.ndim)
        for axis in range(leaf.ndim):
            leaf.shape[axis] = shape[axis]
    return 0


cdef int read_leaf(Call call, object value, Leaf* leaf) except -1:
    """Reads the value at the call's current place. The caller keeps it alive."""
    cdef TypeInfo info = type_info(value)
    leaf.value = leaf.elements = <PyObject*>value
    leaf.place = call.place
    leaf.role = info.role
    leaf.lod_level = 0
    if info.role == DENSE and try_read_array(call, value, info, &leaf.view):
        leaf.shape, leaf.ndim = leaf.view.shape, leaf.view.ndim
    elif info.role == DENSE or info.role == FOREIGN:
        try:
            value = frameworks.wrap(value)
        except (TypeError, ValueError, IndexError) as error:
            raise call.relocated(error) from None
        read_leaf(call, <object>hold(call, value), leaf)
    elif info.role <= SPARSE_MATRIX:
        read_structured(call, value, leaf)
    elif is_container(info.role):
        raise call.error(TypeError, f"expected a single value, got {type_name(value)}")
    return 0


cdef int read_argument(Call call, const char* argument, object value, Leaf* leaf) except -1:
    """Reads an argument that is one value with data. A list is read as an array."""
    locate(call, argument)
    if type(value) is list:
        try:
            value = <object>hold(call, array_of(value))
        except ValueError as error:
            raise call.relocated(error) from None
        if value.dtype == object:
            raise call.error(TypeError, "expected one value, got a list of more than numbers")
    read_leaf(call, value, leaf)
    return require_unpadded_data(call, argument, leaf)


cdef int require_unpadded_data(
    Call call, const char* argument, const Leaf* leaf, int64_t sample=-1
) except -1:
    """For the operators that work on rows, which a number or a padded batch does not have."""
    if has_data(leaf) and leaf.role != PADDED:
        return 0
    locate(call, argument, leaf.place, sample)
    advice = "; use its .data or .unpad()" if leaf.role == PADDED else ""
    raise call.error(TypeError, f"expected an array, got {kind_name(leaf)}{advice}")


cdef bint as_csr(Call call, Leaf* leaf) except -1:
    """Replaces a CSC matrix with a CSR copy, and says whether it did."""
    if leaf.role != SPARSE_MATRIX or (<object>leaf.value).format == "csr":
        return False
    call.place = leaf.place
    read_leaf(call, <object>hold(call, (<object>leaf.value).to_format("csr")), leaf)
    return True


cdef str desc_kind(const Leaf* leaf):
    return KINDS[leaf.role]


cdef object describe_leaf(const Leaf* leaf):
    return VarDesc(
        desc_kind(leaf),
        as_tuple(leaf.shape, leaf.ndim),
        numpy_dtype(leaf.view.dtype),
        leaf.lod_level,
    )


cdef str kind_name(const Leaf* leaf):
    return "a dense array" if leaf.role == DENSE else type_name(<object>leaf.value)


def describe_value(value, str operator, target=None, str name=""):
    """The description of a leaf; None for text. A number is typed to suit the `target` dtype."""
    cdef Call call = begin(operator)
    cdef Leaf leaf
    encoded = name.encode()
    locate(call, encoded)
    call.ignores_gradients = True
    read_leaf(call, value, &leaf)
    if leaf.role == NUMBER and target is None and isinstance(value, np.generic):
        return VarDesc("tensor", (), value.dtype)
    if leaf.role == NUMBER:
        read_number(call, value, NO_DTYPE if target is None else parse_dtype(target), &leaf.view)
        return VarDesc("tensor", (), numpy_dtype(leaf.view.dtype))
    return describe_leaf(&leaf) if has_data(&leaf) else None


def layout_of(value, str operator, str argument):
    """A dense value's shape, dtype, byte strides, address, framework and device."""
    cdef Call call = begin(operator)
    cdef View view
    name = argument.encode()
    locate(call, name)
    call.ignores_gradients = True
    read_array(call, value, &view)
    return (
        as_tuple(view.shape, view.ndim),
        numpy_dtype(view.dtype),
        as_tuple(view.byte_strides, view.ndim),
        <size_t>view.data,
        frameworks.NAMES[framework_of(view.home)],
        device_name(call, &view),
    )
