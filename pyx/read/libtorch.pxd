from libc.stdint cimport int64_t

from ..core.views cimport View

# What DLPack leaves out about a torch tensor. In step with `frameworks.libtorch.flags`.
cdef enum:
    IS_NEGATED = 1
    IS_CONJUGATED = 2
    REQUIRES_GRAD = 4
    IS_NOT_STRIDED = 8
    IS_FREED = 16

cdef int find_libtorch(object adapter) except -1
cdef int torch_flags(object tensor) except -1
cdef void learn_dtype(object tensor, const View* view) noexcept
cdef bint lacks_storage(object tensor, const View* view, int64_t stride_unit) noexcept
cdef bint describe_usual_tensor(object tensor, View* view, bint* has_gradient) noexcept
cdef bint bump_directly(list tensors) except -1
