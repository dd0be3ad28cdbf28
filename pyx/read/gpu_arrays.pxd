from ..core.call cimport Call
from ..core.views cimport View

cdef int read_cuda_interface(Call call, object value, object interface, View* view) except -1
cdef int read_gpu_array(Call call, object value, View* view) except -1
cdef int note_unknown_stream(Call call) except -1
