from ..core.call cimport Call
from ..core.views cimport View
from .roles cimport TypeInfo

cdef bint try_read_array(Call call, object value, TypeInfo info, View* view) except -1
cdef int read_array(Call call, object value, View* view) except -1
cdef str type_name(object value)
cdef bint still_shows(Call call, object value, const View* before) except -1
