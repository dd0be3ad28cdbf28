"""`Tuple`: a fixed-length sequence whose elements are a tagged union."""

import operator

cimport cython
cimport numpy as cnp
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from cpython.object cimport PyObject, PyTypeObject
from libc.stdint cimport int32_t, int64_t

import numpy as np

from tensormove.registry.desc import VarDesc
from tensormove.values.collections import pin_item, share_item
from tensormove.values.pickling import out_of_band

from ..core.call cimport Call, begin, locate
from ..core.views cimport View
from ..read.arrays cimport try_read_array, type_name
from ..read.roles cimport DENSE, RAGGED, TypeInfo, type_info

from ..read.leaves import describe_value

cdef extern from "numpy/arrayscalars.h":
    """
    #define tm_scalar_int32(x) PyArrayScalar_VAL(x, Int32)
    #define tm_scalar_float32(x) PyArrayScalar_VAL(x, Float32)
    """
    int32_t scalar_int32 "tm_scalar_int32"(object)
    float scalar_float32 "tm_scalar_float32"(object)

cnp.import_array()

cdef enum Tag:
    INT32, INT64, FLOAT32, FLOAT64, STR, TENSOR, LOD_TENSOR

cdef enum:
    INLINE_ELEMENTS = 4

cdef union Payload:
    int32_t int32
    int64_t int64
    float float32
    double float64
    # Owned by the tuple's `objects`, where the garbage collector can see it.
    PyObject* reference

cdef struct Element:
    Tag tag
    Payload payload

cdef tuple TYPE_NAMES = ("int32", "int64", "float32", "float64", "str", "tensor", "lod_tensor")
cdef object numpy_int32 = np.int32, numpy_float32 = np.float32


cdef Tag tag_of_other(object item, Py_ssize_t position) except *:
    cdef TypeInfo info = type_info(item)
    cdef Call call = begin("Tuple")
    cdef View view
    if isinstance(item, str):
        return STR
    if isinstance(item, float):
        return FLOAT64
    if isinstance(item, (int, np.int64, np.longlong)) and not isinstance(item, bool):
        return INT64
    if info.role == RAGGED:
        return LOD_TENSOR
    locate(call, "items", NULL, position)
    call.ignores_gradients = True
    if info.role == DENSE and try_read_array(call, item, info, &view):
        return TENSOR
    raise call.error(TypeError, f"expected one of {', '.join(TYPE_NAMES)}; got {type_name(item)}")


@cython.final
@cython.freelist(16)
cdef class Tuple:
    """A fixed-length sequence of int32, int64, float32, float64, str, tensor or lod_tensor.

    `descs` optionally describes each element; by default they describe themselves.
    """

    cdef Element* elements
    cdef Py_ssize_t length
    cdef Element inline_elements[INLINE_ELEMENTS]
    cdef list objects
    cdef list given_descs

    _tensormove_role = "collection"

    def __init__(self, items, descs=None):
        if self.elements != NULL:
            raise TypeError("Tuple: it is initialised already")
        self.fill(tuple(items))
        if descs is None:
            return
        descs = list(descs)
        if len(descs) != self.length:
            raise ValueError(f"Tuple: expected {self.length} descs, got {len(descs)}")
        if not all([desc is None or isinstance(desc, VarDesc) for desc in descs]):
            raise TypeError(f"Tuple: expected each desc to be a VarDesc, got {descs}")
        self.given_descs = descs

    def __dealloc__(self):
        if self.elements != self.inline_elements:
            PyMem_Free(self.elements)

    cdef int fill(self, tuple items) except -1:
        cdef Py_ssize_t count = len(items), position
        self.elements = self.inline_elements
        if count > INLINE_ELEMENTS:
            self.elements = <Element*>PyMem_Malloc(count * sizeof(Element))
            if self.elements == NULL:
                raise MemoryError()
        for position in range(count):
            self.store(position, items[position], count)
        self.length = count
        return 0

    cdef inline int store(self, Py_ssize_t position, object item, Py_ssize_t count) except -1:
        cdef Element element
        if type(item) is int:
            element.tag = INT64
        elif type(item) is float:
            element.tag = FLOAT64
        elif type(item) is numpy_int32:
            element.tag = INT32
        elif type(item) is numpy_float32:
            element.tag = FLOAT32
        else:
            element.tag = STR if type(item) is str else tag_of_other(item, position)

        if element.tag == INT64:
            try:
                element.payload.int64 = item
            except OverflowError:
                raise OverflowError(
                    f"Tuple: items[{position}]: {item} does not fit in int64"
                ) from None
        elif element.tag == FLOAT64:
            element.payload.float64 = item
        elif element.tag == INT32:
            element.payload.int32 = scalar_int32(item)
        elif element.tag == FLOAT32:
            element.payload.float32 = scalar_float32(item)
        else:
            element.payload.reference = <PyObject*>item
            if self.objects is None:
                self.objects = [None] * count
        self.elements[position] = element
        if self.objects is not None:
            self.objects[position] = item if element.tag >= STR else None
        return 0

    cdef object load(self, Py_ssize_t position):
        cdef Element element = self.elements[position]
        if element.tag == INT64:
            return element.payload.int64
        if element.tag == FLOAT64:
            return element.payload.float64
        if element.tag == INT32:
            return numpy_int32(element.payload.int32)
        if element.tag == FLOAT32:
            return numpy_float32(element.payload.float32)
        return <object>element.payload.reference

    cdef Py_ssize_t position_of(self, object index) except -1:
        position = operator.index(index)
        if not -self.length <= position < self.length:
            raise IndexError(f"Tuple: index {position} is outside a tuple of {self.length}")
        return position % self.length

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        return self.load(self.position_of(index))

    def __setitem__(self, index, item):
        cdef Py_ssize_t position = self.position_of(index)
        self.store(position, item, self.length)
        if self.given_descs is not None:
            self.given_descs[position] = None

    def __iter__(self):
        return iter(self._children())

    @property
    def types(self):
        """The name of each element's alternative."""
        return tuple([TYPE_NAMES[self.elements[at].tag] for at in range(self.length)])

    @property
    def descs(self):
        """A `VarDesc` for each element. A scalar's is that of a 0-d tensor."""
        descs = self.given_descs or [None] * self.length
        return tuple([descs[at] or self.describe(at) for at in range(self.length)])

    cdef object describe(self, Py_ssize_t position):
        cdef Tag tag = self.elements[position].tag
        if tag > STR:
            return describe_value(self.load(position), "Tuple")
        return VarDesc("tensor", (), TYPE_NAMES[tag] if tag < STR else None)

    def is_same_type(self, Tuple other not None, /):
        """Whether two tuples have the same length and the same alternative in each place."""
        cdef Py_ssize_t at
        if self.length != other.length:
            return False
        for at in range(self.length):
            if self.elements[at].tag != other.elements[at].tag:
                return False
        return True

    def _children(self):
        return [self.load(at) for at in range(self.length)]

    def _with_children(self, children):
        cdef Tuple result = Tuple(children)
        if self.given_descs is not None:
            # A given description lapses where the element has changed in kind, shape or dtype.
            result.given_descs = [
                desc if self.describe(at) == result.describe(at) else None
                for at, desc in enumerate(self.given_descs)
            ]
        return result

    cdef list map_arrays(self, function):
        return [
            function(self.load(at)) if self.elements[at].tag > STR else self.load(at)
            for at in range(self.length)
        ]

    def pin_memory(self):
        return Tuple(self.map_arrays(pin_item), self.given_descs)

    def share_memory(self):
        for position, item in enumerate(self.map_arrays(share_item)):
            self.store(position, item, self.length)
        return self

    def __reduce__(self):
        return Tuple, (self._children(), self.given_descs)

    def __reduce_ex__(self, protocol):
        return out_of_band(self.__reduce__(), protocol)

    def __repr__(self):
        shown = [
            str(self.describe(at)) if self.elements[at].tag > STR else repr(self.load(at))
            for at in range(self.length)
        ]
        return f"Tuple({', '.join(shown)})"


# Pickles name a class by its module, and only the package itself is promised to stay.
(<PyTypeObject*>Tuple).tp_name = "tensormove.Tuple"


def make_tuple(*items):
    """A `Tuple` of the arguments."""
    cdef Tuple result = Tuple.__new__(Tuple)
    result.fill(items)
    return result
