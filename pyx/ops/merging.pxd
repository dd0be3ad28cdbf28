from libc.stdint cimport int64_t

from ..core.call cimport Call
from ..core.views cimport View
from ..index.groups cimport Groups

cdef object merged_rows(
    Call call, const Groups* groups, const View* src, int64_t byte_stride, int64_t height,
    int dtype,
    int home,
)
