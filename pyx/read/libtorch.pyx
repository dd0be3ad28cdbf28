"""Asks libtorch about a tensor directly, wherever the adapter can find the functions for it.

Through Python, what DLPack leaves out costs 500 ns a tensor, which is more than `_foreach_copy_`
spends on one. The exchange table itself costs 100 ns, mostly for a reference that we do not need.
"""

from libc.stdint cimport int32_t, int64_t, uintptr_t
from libc.string cimport memset

from ..core.dtypes cimport NO_DTYPE, is_complex, itemsize
from ..core.views cimport MAX_RANK, TORCH

ctypedef unsigned char (*Predicate)(const void*) noexcept nogil
ctypedef void (*Action)(const void*) noexcept nogil
# Returns a reference to an object that is one pointer.
ctypedef const void** (*Member)(const void*) noexcept nogil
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
cdef Member version_counter
cdef Action bump_version
cdef Getter get_layout, get_storage_size, get_device_type, get_dtype
cdef Getter get_dim, get_sizes, get_strides, get_data_ptr, get_storage_offset
# For each of torch's scalar types, the dtype that DLPack once gave for it.
cdef signed char known_dtypes[SCALAR_TYPES]
memset(known_dtypes, NO_DTYPE, sizeof(known_dtypes))


cdef inline void* address(dict found, str name) except NULL:
    return <void*><uintptr_t>found[name]


cdef int find_libtorch(object adapter) except -1:
    global through_python, handle_offset, is_negated, is_conjugated, requires_grad, version_counter
    global bump_version, get_layout, get_storage_size, get_device_type, get_dtype
    global get_dim, get_sizes, get_strides, get_data_ptr, get_storage_offset
    if through_python is not None:
        return 0
    through_python = adapter.flags
    found = adapter.native_probes()
    if found is None:
        return 0
    is_negated = <Predicate>address(found, "is_neg")
    is_conjugated = <Predicate>address(found, "is_conj")
    requires_grad = <Predicate>address(found, "requires_grad")
    version_counter = <Member>address(found, "version_counter")
    bump_version = <Action>address(found, "bump_version")
    get_layout = <Getter>address(found, "layout")
    get_storage_size = <Getter>address(found, "storage_size")
    get_device_type = <Getter>address(found, "device_type")
    get_dtype = <Getter>address(found, "dtype")
    get_dim = <Getter>address(found, "dim")
    get_sizes = <Getter>address(found, "sizes")
    get_strides = <Getter>address(found, "strides")
    get_data_ptr = <Getter>address(found, "data_ptr")
    get_storage_offset = <Getter>address(found, "storage_offset")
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
    get_layout(handle, &layout)
    if layout != STRIDED:
        return flags | IS_NOT_STRIDED
    return flags | IS_NEGATED * is_negated(handle) | IS_CONJUGATED * is_conjugated(handle)


cdef inline int scalar_type_of(const void** handle) noexcept:
    cdef int32_t scalar_type = 0
    get_dtype(handle, &scalar_type)
    return min(scalar_type, <int32_t>SCALAR_TYPES - 1)


cdef void learn_dtype(object tensor, const View* view) noexcept:
    """Notes what DLPack has made of a tensor's scalar type."""
    if handle_offset and not is_complex(view.dtype):
        known_dtypes[scalar_type_of(handle_of(tensor))] = view.dtype


cdef bint lacks_storage(object tensor, const View* view, int64_t stride_unit) noexcept:
    """A storage can shrink under its tensors. Zero and functionalized ones start at address 0."""
    cdef int64_t offset = 0, nbytes = 0, size = itemsize(view.dtype), reach = 0
    cdef int axis
    if handle_offset == 0:
        return False
    get_storage_offset(handle_of(tensor), &offset)
    get_storage_size(handle_of(tensor), &nbytes)
    for axis in range(view.ndim):
        reach += (view.shape[axis] - 1) * view.byte_strides[axis]
    return <int64_t>view.data == offset * size or (offset + 1) * size + reach * stride_unit > nbytes


cdef bint describe_usual_tensor(object tensor, View* view, bint* has_gradient) noexcept:
    """Only for a real CPU tensor with storage, of a dtype met before and with no lazy flag.

    The view borrows torch's own shape and strides, and those count elements.
    """
    cdef const void** handle = handle_of(tensor)
    cdef int32_t layout = STRIDED, device = CPU
    cdef int64_t ndim = 0
    if handle_offset == 0:
        return False
    cdef int dtype = known_dtypes[scalar_type_of(handle)]
    get_layout(handle, &layout)
    get_device_type(handle, &device)
    if dtype == NO_DTYPE or layout != STRIDED or device != CPU or is_negated(handle) or (
        get_sizes(handle, &view.shape)
        or get_strides(handle, &view.byte_strides)
        or get_dim(handle, &ndim)
        or get_data_ptr(handle, &view.data)
    ):
        return False
    view.ndim, view.dtype, view.flags, view.home = ndim, dtype, 0, TORCH
    has_gradient[0] = requires_grad(handle[0])
    if ndim > MAX_RANK or view.data == NULL:
        return False
    return not lacks_storage(tensor, view, itemsize(dtype))


cdef bint bump_directly(list tensors) except -1:
    """False if libtorch's functions were not found."""
    if handle_offset == 0:
        return False
    for tensor in tensors:
        # One made in inference mode has none, even once its `data` is replaced; a bump would throw.
        if version_counter(handle_of(tensor))[0] != NULL:
            bump_version(handle_of(tensor))
    return True
