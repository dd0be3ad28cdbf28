from cpython.object cimport PyObject
from libc.stdint cimport int64_t

from ..core.call cimport Call
from ..plan.options cimport Options
from ..plan.outputs cimport Outputs
from .columns cimport Column

# The arguments of `pad`. A length that is not given is -1.
cdef struct Padding:
    PyObject* value
    int64_t length, max_length, multiple_of
    bint on_left, time_major

cdef bint read_side(Call call, object side) except -1
cdef int read_padding(
    Call call, Padding* padding, value, length, max_length, multiple_of, side, time_major
) except -1
cdef object pad_column(
    Call call, Column* column, const Padding* padding, Options* options, Outputs* outputs,
    dict attrs,
)
