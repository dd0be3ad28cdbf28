"""Asks libtorch about a tensor directly, wherever the adapter can find the functions for it.

Through Python, what DLPack leaves out costs 500 ns a tensor, which is more than `_foreach_copy_`
spends on one. The exchange table itself costs 100 ns, mostly for a reference that we do not need.
"""

from libc.stdint cimport int32_t, int64_t, uintptr_t

ctypedef unsigned char (*Predicate)(const void*) noexcept nogil
# A function of libtorch's stable C interface: it writes its answer, and returns 0 on success.
ctypedef int32_t (*Getter)(const void*, void*) noexcept nogil

cdef enum:
    STRIDED = 0
    CPU = 0
    SCALAR_TYPES = 64

cdef object through_python = None
# Where the Python object keeps its `at::Tensor`, which is one pointer; 0 if that is not known.
cdef Py_ssize_t handle_offset = 0
cdef Predicate is_negated, is_conjugated, requires_grad
cdef Getter get_layout, get_storage_size, get_device_type, get_dtype
cdef Getter get_dim, get_sizes, get_strides, get_data_ptr
# For each of torch's scalar types, what the exchange table once said of a CPU tensor of it.
cdef DLTensor precedents[SCALAR_TYPES]


cdef inline void* address(dict found, str name) except NULL:
    return <void*><uintptr_t>found[name]


cdef int find_libtorch(object adapter) except -1:
    global through_python, handle_offset, is_negated, is_conjugated, requires_grad
    global get_layout, get_storage_size, get_device_type, get_dtype
    global get_dim, get_sizes, get_strides, get_data_ptr
    if through_python is not None:
        return 0
    through_python = adapter.flags
    found = adapter.native_probes()
    if found is None:
        return 0
    is_negated = <Predicate>address(found, "is_neg")
    is_conjugated = <Predicate>address(found, "is_conj")
    requires_grad = <Predicate>address(found, "requires_grad")
    get_layout = <Getter>address(found, "layout")
    get_storage_size = <Getter>address(found, "storage_size")
    get_device_type = <Getter>address(found, "device_type")
    get_dtype = <Getter>address(found, "dtype")
    get_dim = <Getter>address(found, "dim")
    get_sizes = <Getter>address(found, "sizes")
    get_strides = <Getter>address(found, "strides")
    get_data_ptr = <Getter>address(found, "data_ptr")
    handle_offset = found["handle_offset"]
    return 0


cdef inline const void** handle_of(object tensor) noexcept:
    return <const void**>(<char*><void*>tensor + handle_offset)


cdef int torch_flags(object tensor) except -1:
    if handle_offset == 0:
        return through_python(tensor)
    cdef const void** handle = handle_of(tensor)
    cdef int flags = REQUIRES_GRAD * requires_grad(handle[0])
    cdef int32_t layout = STRIDED
    cdef int64_t storage_nbytes = 0
    get_layout(handle, &layout)
    if layout != STRIDED:
        return flags | IS_NOT_STRIDED
    if get_storage_size(handle, &storage_nbytes) or storage_nbytes == 0:
        flags |= IS_FREED
    return flags | IS_NEGATED * is_negated(handle) | IS_CONJUGATED * is_conjugated(handle)


cdef int describe_tensor(const ExchangeTable* table, object tensor, DLTensor* found) except -1:
    """As the exchange table does, which is asked about anything new or unusual."""
    cdef const void** handle = handle_of(tensor)
    cdef int32_t scalar_type = 0, device = CPU
    cdef int64_t ndim = 0
    if (
        handle_offset == 0
        or get_dtype(handle, &scalar_type)
        or get_device_type(handle, &device)
        or device != CPU
        or not 0 <= scalar_type < SCALAR_TYPES
    ):
        return table.describe(<void*>tensor, found)
    found[0] = precedents[scalar_type]
    if (
        found.bits == 0
        or get_sizes(handle, &found.shape)
        or get_strides(handle, &found.strides)
        or get_dim(handle, &ndim)
        or get_data_ptr(handle, &found.data)
    ):
        table.describe(<void*>tensor, found)
        precedents[scalar_type] = found[0]
        precedents[scalar_type].byte_offset = 0
        return 0
    found.ndim = ndim
    return 0
