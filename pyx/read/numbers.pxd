from ..core.call cimport Call
from ..core.views cimport View

cdef int read_number(Call call, object number, int target, View* view) except -1
cdef int read_numbers(Call call, object numbers, View* view) except -1
cdef object as_value(Call call, list numbers)
cdef int read_scalar(Call call, object number, View* view) except -1
