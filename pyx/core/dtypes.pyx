"""Dtypes as small integers, and their translation from and to NumPy's."""

import numpy as np

from tensormove.dtypes import DTYPES, as_dtype

cdef enum:
    # NumPy numbers the types of other packages, such as ml_dtypes, upwards from 256.
    TYPE_NUMBERS = 1024

cdef tuple numpy_dtypes = DTYPES
cdef signed char by_type_number[TYPE_NUMBERS]
cdef dict by_name = {}


cdef object numpy_dtype(int dtype):
    return numpy_dtypes[dtype]


cdef int from_type_number(int type_number) noexcept:
    return by_type_number[type_number] if 0 <= type_number < TYPE_NUMBERS else NO_DTYPE


cdef int parse_dtype(object name) except NO_DTYPE:
    """The dtype that a user's name, NumPy dtype or torch dtype stands for."""
    try:
        return by_name[name]
    except (KeyError, TypeError):
        dtype = numpy_dtypes.index(as_dtype(name))
    by_name[name] = dtype
    return dtype


cdef fill_type_numbers():
    for number in range(TYPE_NUMBERS):
        by_type_number[number] = NO_DTYPE
    # `long` and `long long` have different numbers even where they are the same type.
    for dtype in [*DTYPES, *map(np.dtype, "lLqQ")]:
        by_type_number[dtype.num] = numpy_dtypes.index(dtype)


fill_type_numbers()
