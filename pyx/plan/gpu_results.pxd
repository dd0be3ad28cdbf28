from ..core.call cimport Call
from ..core.views cimport View

cdef object allocate_on_gpu(Call call, View* view)
cdef int order_unfilled(Call call) except -1
cdef object share_on_gpu(Call call, const View* view, object owner, int framework)
