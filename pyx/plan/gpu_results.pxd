from ..core.call cimport Call
from ..core.views cimport View

cdef object allocate_on_gpu(Call call, View* view)
cdef object share_on_gpu(Call call, const View* view, object owner, int framework)
