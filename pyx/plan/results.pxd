from ..core.call cimport Call
from ..core.views cimport View

cdef object allocate(Call call, View* view)
cdef object deliver(Call call, object value)
cdef object read_for_sharing(Call call, object value, View* view)
cdef object share(Call call, const View* view, object owner, int framework)
