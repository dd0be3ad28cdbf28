"""Asks PyTorch what DLPack leaves out about a tensor.

Through Python the answers cost 500 ns a tensor, more than `_foreach_copy_` spends on one, so the
functions that libtorch exports are called directly wherever the adapter can find them.
"""

from libc.stdint cimport int32_t, int64_t, uintptr_t

ctypedef unsigned char (*Predicate)(const void*) noexcept nogil

cdef object through_python = None
# Where the Python object keeps its `at::Tensor`, which is one pointer; 0 if that is not known.
cdef Py_ssize_t handle_offset = 0
cdef Predicate is_negated, is_conjugated, requires_grad
cdef int32_t (*get_layout)(const void*, int32_t*) noexcept nogil
cdef int32_t (*get_storage_size)(const void*, int64_t*) noexcept nogil


cdef int prepare_torch_flags(object adapter) except -1:
    global through_python, handle_offset
    global is_negated, is_conjugated, requires_grad, get_layout, get_storage_size
    if through_python is not None:
        return 0
    through_python = adapter.flags
    found = adapter.native_probes()
    if found is None:
        return 0
    is_negated = <Predicate><uintptr_t>found["is_neg"]
    is_conjugated = <Predicate><uintptr_t>found["is_conj"]
    requires_grad = <Predicate><uintptr_t>found["requires_grad"]
    get_layout = <int32_t (*)(const void*, int32_t*) noexcept nogil><uintptr_t>found["layout"]
    get_storage_size = (
        <int32_t (*)(const void*, int64_t*) noexcept nogil><uintptr_t>found["storage_size"]
    )
    handle_offset = found["handle_offset"]
    return 0


cdef int torch_flags(object tensor) except -1:
    if handle_offset == 0:
        return through_python(tensor)
    cdef const void** handle = <const void**>(<char*><void*>tensor + handle_offset)
    cdef int flags = REQUIRES_GRAD * requires_grad(handle[0])
    cdef int32_t layout = 0
    cdef int64_t storage_nbytes = 0
    get_layout(handle, &layout)
    if layout != 0:
        return flags | IS_NOT_STRIDED
    if get_storage_size(handle, &storage_nbytes) != 0 or storage_nbytes == 0:
        flags |= IS_FREED
    return (
        flags
        | IS_NEGATED * is_negated(handle)
        | IS_CONJUGATED * is_conjugated(handle)
    )
