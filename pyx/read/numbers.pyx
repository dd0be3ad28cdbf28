"""Reads Python data as NumPy would, into the call's scratch memory."""

cimport numpy as cnp
from cpython.float cimport PyFloat_AS_DOUBLE
from cpython.object cimport PyObject
from cpython.sequence cimport PySequence_Fast_GET_SIZE, PySequence_Fast_ITEMS
from libc.stdint cimport int64_t

import numpy as np

from tensormove.errors import GradientError

from ..core.call cimport hold, new_table, reserve_axes, scratch
from ..core.dtypes cimport FLOAT64, INT64, NO_DTYPE, from_type_number
from ..core.views cimport NUMPY, UNTYPED
from .arrays cimport read_array
from .leaves cimport read_number
from .nesting cimport array_of
from .roles cimport DENSE, type_info

cdef extern from "Python.h":
    bint PyLong_CheckExact(PyObject*)
    bint PyFloat_CheckExact(PyObject*)

cdef extern from "numpy/arrayobject.h":
    cnp.dtype PyArray_DescrFromScalar(object)
    void PyArray_ScalarAsCtype(object, void*)

cnp.import_array()

cdef object numpy_scalar = np.generic


cdef bint read_plain_list(Call call, object numbers, View* view) except -1:
    """The quick way, for a flat list of only ints or only floats."""
    cdef int64_t count = PySequence_Fast_GET_SIZE(numbers), at = 0
    cdef int64_t* items = new_table(call, count)
    cdef PyObject** objects = PySequence_Fast_ITEMS(numbers)
    view.dtype = FLOAT64 if count and PyFloat_CheckExact(objects[0]) else INT64
    if view.dtype == FLOAT64:
        while at < count and PyFloat_CheckExact(objects[at]):
            (<double*>items)[at] = PyFloat_AS_DOUBLE(<object>objects[at])
            at += 1
    else:
        try:
            while at < count and PyLong_CheckExact(objects[at]):
                items[at] = <object>objects[at]
                at += 1
        except OverflowError:
            return False
    reserve_axes(call, view, 1)
    view.data = <char*>items
    view.shape[0] = view.size = count
    view.byte_strides[0] = sizeof(int64_t)
    view.flags, view.home = UNTYPED, NUMPY
    return at == count


cdef int read_numbers(Call call, object numbers, View* view) except -1:
    """Reads a list, a tuple or a range of numbers, nested to any depth."""
    if isinstance(numbers, (list, tuple)) and read_plain_list(call, numbers, view):
        return 0
    if len(numbers) and type_info(numbers[0]).role == DENSE:
        from tensormove import stack

        try:
            return read_array(call, <object>hold(call, stack(numbers)), view)
        except GradientError:
            raise
        except (ValueError, TypeError) as error:
            raise call.relocated(error) from None
    try:
        array = array_of(numbers)
    except (ValueError, TypeError, RuntimeError) as error:
        raise call.relocated(error) from None
    # NumPy would turn integers beyond 64 bits into objects, or round them beside negative ones.
    if array.dtype == object or (array.dtype == float and array.size and abs(array).max() >= 2**63):
        if all([type(item) is int for item in np.asarray(numbers, object).flat]):
            raise call.error(OverflowError, "its integers do not all fit in 64 bits")
    read_array(call, <object>hold(call, array if array.size else array.astype(np.int64)), view)
    if array.dtype in (bool, int, float, complex):
        view.flags |= UNTYPED
    return 0


cdef object as_value(Call call, list numbers):
    """A list of numbers as an array, or if its rows are uneven as a `LoDTensor`; kept alive."""
    try:
        if len({len(row) for row in numbers if type(row) is list}) > 1:
            from tensormove import pack

            return <object>hold(call, pack(numbers))
        return <object>hold(call, array_of(numbers, None if numbers else np.int64))
    except (ValueError, TypeError) as error:
        raise call.relocated(error) from None


cdef int read_scalar(Call call, object number, View* view) except -1:
    """Reads a number as a 0-d array. A NumPy scalar keeps its dtype."""
    if type(number) is int or type(number) is float or not isinstance(number, numpy_scalar):
        read_number(call, number, NO_DTYPE, view)
        view.flags = UNTYPED
        return 0
    cdef int dtype = from_type_number(PyArray_DescrFromScalar(number).type_num)
    if dtype == NO_DTYPE:
        raise call.error(TypeError, f"unsupported dtype {number.dtype}")
    view[0] = View(<char*>scratch(call, 16), NULL, NULL, 1, 0, dtype, 0, NUMPY)
    PyArray_ScalarAsCtype(number, view.data)
    return 0
