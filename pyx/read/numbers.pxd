from ..core.call cimport Call
from ..core.views cimport View

cdef int read_numbers(Call call, object numbers, View* view) except -1
cdef int read_scalar(Call call, object number, View* view) except -1
