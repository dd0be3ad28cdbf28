from ..core.call cimport Call
from ..core.views cimport View


cdef int refuse_gradient(Call call) except -1
cdef int refuse_tangent(Call call, object tensor) except -1
cdef int mark_written(Call call, object value, const View* view) except -1
cdef int bump_versions(Call call) except -1


cdef inline int refuse_derivatives(Call call, object tensor, bint has_gradient) except -1:
    if has_gradient and not call.ignores_gradients:
        refuse_gradient(call)
    if not call.has_no_tangents:
        refuse_tangent(call, tensor)
    return 0
