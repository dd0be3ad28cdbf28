from ..core.call cimport Call
from ..core.views cimport View


cdef int parse_framework(Call call, object name) except -2
cdef int parse_device(Call call, object name, int framework) except -2
cdef str device_name(Call call, const View* view)
