from ..core.call cimport Call
from ..core.views cimport View

cdef object allocate(Call call, View* view)
cdef object deliver(Call call, object value)
cdef object read_for_sharing(Call call, object value, View* view)
cdef object share(Call call, const View* view, object owner, int framework)
cdef int parse_framework(Call call, object name) except -2
cdef int parse_device(Call call, object name, int framework) except -2
