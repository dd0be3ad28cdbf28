"""Reads Python numbers and lists of them, into the call's scratch memory."""

cimport numpy as cnp
from cpython.complex cimport PyComplex_ImagAsDouble, PyComplex_RealAsDouble
from cpython.float cimport PyFloat_AS_DOUBLE
from cpython.object cimport PyObject
from cpython.sequence cimport PySequence_Fast_GET_SIZE, PySequence_Fast_ITEMS
from libc.stdint cimport int64_t, uint8_t, uint64_t

import numpy as np

from tensormove.errors import GradientError

from ..core.call cimport hold, new_table, reserve_axes, scratch
from ..core.dtypes cimport (
    BOOL,
    COMPLEX128,
    FLOAT64,
    INT64,
    NO_DTYPE,
    UINT64,
    component,
    from_type_number,
    is_inexact,
)
from ..core.views cimport NUMPY, UNTYPED, WEAK
from .arrays cimport read_array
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


cdef double nearest_odd_double(object integer) except? -1:
    """Keeps a trace of the bits that do not fit, so that a later rounding is the only one."""
    magnitude = abs(integer)
    lost = max(magnitude.bit_length() - 53, 0)
    kept = magnitude >> lost
    kept |= (kept << lost) != magnitude
    return float(kept << lost) * (-1 if integer < 0 else 1)


cdef int read_number(Call call, object number, int target, View* view) except -1:
    """Reads a number as a 0-d view, typed to suit the dtype that it is headed for."""
    if type(number) is not float and type(number) is not int and isinstance(number, np.generic):
        number = number.item()
    view[0] = View(<char*>scratch(call, 16), NULL, NULL, 1, 0, FLOAT64, WEAK, NUMPY)
    if isinstance(number, float):
        (<double*>view.data)[0] = number
    elif isinstance(number, complex):
        view.dtype = COMPLEX128
        (<double*>view.data)[0] = PyComplex_RealAsDouble(number)
        (<double*>view.data)[1] = PyComplex_ImagAsDouble(number)
    elif not isinstance(number, int):
        raise call.error(TypeError, f"expected a bool, int, float or complex, got {number!r}")
    elif is_inexact(target) and number.bit_length() < 1024:
        exact = component(target) == FLOAT64 or -(1 << 53) <= number <= 1 << 53
        (<double*>view.data)[0] = <double>number if exact else nearest_odd_double(number)
    elif isinstance(number, bool) or (target == BOOL and number in (0, 1)):
        view.dtype = BOOL
        (<uint8_t*>view.data)[0] = number
    elif not -(1 << 63) <= number < 1 << 64:
        raise call.error(OverflowError, f"{number} does not fit in 64 bits")
    elif number < 1 << 63:
        view.dtype = INT64
        (<int64_t*>view.data)[0] = number
    else:
        view.dtype = UINT64
        (<uint64_t*>view.data)[0] = number
    return 0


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
