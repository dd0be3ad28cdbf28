from cpython.pycapsule cimport (
    PyCapsule_GetPointer,
    PyCapsule_IsValid,
    PyCapsule_New,
    PyCapsule_SetName,
)
from cpython.ref cimport Py_DECREF
from libc.stdint cimport int64_t, uint8_t
from libc.stdlib cimport free, malloc

from .call cimport name_gpu, reserve_axes
from .dtypes cimport DTYPE_COUNT, NO_DTYPE, itemsize, itemsize_log2
from .integers cimport multiply_overflows
from .views cimport GPU, HOST, MAX_RANK, READ_ONLY


cdef enum:
    DEVICE_CPU = 1
    DEVICE_CUDA = 2
    DEVICE_CUDA_HOST = 3
    DEVICE_CUDA_MANAGED = 13
    FLAG_READ_ONLY = 1
    FLAG_IS_COPIED = 2
    TYPE_CODES = 16

# DLPack's type code for each dtype, and the dtype for each code and size in bytes.
cdef uint8_t[DTYPE_COUNT] codes = [6, 0, 0, 0, 0, 1, 1, 1, 1, 10, 12, 2, 4, 2, 2, 5, 5]
cdef signed char dtypes[TYPE_CODES][32]

# One allocation: both forms of header, then the shape and the strides.
cdef struct Export:
    ManagedTensor versioned
    LegacyManagedTensor legacy
    void* owner
    Release release


cdef const ExchangeTable* exchange_table(object array_type) except? NULL:
    capsule = getattr(array_type, "__dlpack_c_exchange_api__", None)
    if not PyCapsule_IsValid(capsule, "dlpack_exchange_api"):
        return NULL
    cdef ExchangeTable* table = <ExchangeTable*>PyCapsule_GetPointer(capsule, "dlpack_exchange_api")
    while table != NULL and table.major != 1:
        table = <ExchangeTable*>table.previous
    return table if table != NULL and table.describe != NULL else NULL


cdef int read_layout(
    Call call, char* data, int dtype, int ndim, const int64_t* shape, const int64_t* strides,
    int64_t stride_unit, View* view,
) except -1:
    """Checks and copies a foreign description. Without `strides`, it is row-major."""
    cdef int64_t stride, extent, span, dense_stride = itemsize(dtype)
    cdef bint overflows = False, is_empty = False
    cdef int axis
    if not 0 <= ndim <= MAX_RANK or (ndim and shape == NULL):
        raise call.error(ValueError, f"expected a rank of 0 to {MAX_RANK}, got {ndim}")
    reserve_axes(call, view, ndim)
    for axis in range(ndim - 1, -1, -1):
        extent = shape[axis]
        stride = dense_stride
        if strides != NULL:
            overflows |= multiply_overflows(strides[axis], stride_unit, &stride) and extent > 1
            overflows |= multiply_overflows(stride, extent, &span)
        overflows |= extent < 0 or multiply_overflows(dense_stride, max(extent, 1), &dense_stride)
        is_empty |= extent == 0
        view.shape[axis] = extent
        view.byte_strides[axis] = stride
    if overflows:
        raise call.error(ValueError, "its shape or strides describe no possible array")
    view.size = 0 if is_empty else dense_stride >> itemsize_log2(dtype)
    if data == NULL and view.size:
        raise call.error(ValueError, "it has no storage of its own")
    view.data, view.dtype, view.flags, view.home = data, dtype, 0, HOST
    return 0


cdef int read_dltensor(Call call, const DLTensor* tensor, View* view) except -1:
    cdef int dtype = NO_DTYPE, device = tensor.device_type
    if device not in (DEVICE_CPU, DEVICE_CUDA_HOST, DEVICE_CUDA, DEVICE_CUDA_MANAGED):
        raise call.error(
            ValueError,
            f"expected an array on the CPU or a CUDA GPU, got DLPack device type {device}",
        )
    if tensor.code < TYPE_CODES and tensor.lanes == 1 and tensor.bits % 8 == 0:
        dtype = dtypes[tensor.code][tensor.bits // 8]
    if dtype == NO_DTYPE:
        raise call.error(
            TypeError,
            f"unsupported dtype (DLPack code {tensor.code}, {tensor.bits} bits, "
            f"{tensor.lanes} lanes)",
        )
    read_layout(
        call, <char*>tensor.data, dtype, tensor.ndim, tensor.shape, tensor.strides, itemsize(dtype),
        view,
    )
    view.data = <char*>(<size_t>tensor.data + tensor.byte_offset)
    if device == DEVICE_CUDA or device == DEVICE_CUDA_MANAGED:
        view.home = GPU
        name_gpu(call, tensor.device_id)
    return 0


cdef class Import:
    """Owns a consumed capsule's tensor."""

    cdef ManagedTensor* versioned
    cdef LegacyManagedTensor* legacy

    def __dealloc__(self):
        if self.versioned != NULL and self.versioned.deleter != NULL:
            self.versioned.deleter(self.versioned)
        if self.legacy != NULL and self.legacy.deleter != NULL:
            self.legacy.deleter(self.legacy)


cdef object read_capsule(Call call, object capsule, View* view):
    """Consumes a capsule, and returns the object that now keeps its memory alive."""
    cdef Import owner = Import.__new__(Import)
    if PyCapsule_IsValid(capsule, "dltensor_versioned"):
        owner.versioned = <ManagedTensor*>PyCapsule_GetPointer(capsule, "dltensor_versioned")
        PyCapsule_SetName(capsule, "used_dltensor_versioned")
        if owner.versioned.major != 1:
            raise call.error(ValueError, f"expected DLPack 1.x, got {owner.versioned.major}.x")
        read_dltensor(call, &owner.versioned.tensor, view)
        # A write to a copy would never reach the caller's array.
        if owner.versioned.flags & (FLAG_READ_ONLY | FLAG_IS_COPIED):
            view.flags = READ_ONLY
    elif PyCapsule_IsValid(capsule, "dltensor"):
        owner.legacy = <LegacyManagedTensor*>PyCapsule_GetPointer(capsule, "dltensor")
        PyCapsule_SetName(capsule, "used_dltensor")
        read_dltensor(call, &owner.legacy.tensor, view)
    else:
        raise call.error(ValueError, f"expected an unused DLPack capsule, got {capsule!r}")
    return owner


cdef void delete_export(void* context) noexcept nogil:
    cdef Export* export = <Export*>context
    export.release(export.owner)
    free(export)


cdef void delete_versioned(ManagedTensor* managed) noexcept nogil:
    delete_export(managed.context)


cdef void delete_legacy(LegacyManagedTensor* managed) noexcept nogil:
    delete_export(managed.context)


cdef Export* new_export(const View* view, void* owner, Release release) except NULL:
    """Takes over `owner`, even on failure. The view's strides must be whole elements."""
    cdef Export* export = <Export*>malloc(sizeof(Export) + 2 * view.ndim * sizeof(int64_t))
    cdef int axis
    if export == NULL:
        release(owner)
        raise MemoryError()
    cdef int64_t* shape = <int64_t*>(export + 1)
    for axis in range(view.ndim):
        shape[axis] = view.shape[axis]
        shape[view.ndim + axis] = view.byte_strides[axis] >> itemsize_log2(view.dtype)
    cdef DLTensor tensor = DLTensor(
        view.data, DEVICE_CPU, 0, view.ndim, codes[view.dtype], 8 * itemsize(view.dtype), 1,
        shape, shape + view.ndim, 0,
    )
    export.versioned = ManagedTensor(
        1, 1, export, delete_versioned, FLAG_READ_ONLY if view.flags & READ_ONLY else 0, tensor
    )
    export.legacy = LegacyManagedTensor(tensor, export, delete_legacy)
    export.owner = owner
    export.release = release
    return export


cdef void drop_unused_capsule(object capsule) noexcept:
    if PyCapsule_IsValid(capsule, "dltensor_versioned"):
        delete_versioned(<ManagedTensor*>PyCapsule_GetPointer(capsule, "dltensor_versioned"))
    elif PyCapsule_IsValid(capsule, "dltensor"):
        delete_legacy(<LegacyManagedTensor*>PyCapsule_GetPointer(capsule, "dltensor"))


cdef object export_capsule(
    Call call, const View* view, void* owner, Release release, bint versioned
):
    cdef Export* export = new_export(view, owner, release)
    if view.home & GPU:
        export.legacy.tensor.device_type = DEVICE_CUDA
        export.legacy.tensor.device_id = call.gpu.ordinal
        export.versioned.tensor = export.legacy.tensor
    if versioned:
        return PyCapsule_New(&export.versioned, "dltensor_versioned", drop_unused_capsule)
    return PyCapsule_New(&export.legacy, "dltensor", drop_unused_capsule)


cdef object export_to(const ExchangeTable* table, const View* view, void* owner, Release release):
    """An array of the table's framework over a view on the host."""
    cdef void* adopted = NULL
    table.adopt(&new_export(view, owner, release).versioned, &adopted)
    array = <object>adopted
    Py_DECREF(array)
    return array


cdef void fill_dtypes() noexcept:
    cdef int code, size, dtype
    for code in range(TYPE_CODES):
        for size in range(32):
            dtypes[code][size] = NO_DTYPE
    for dtype in range(DTYPE_COUNT):
        dtypes[codes[dtype]][itemsize(dtype)] = dtype


fill_dtypes()
