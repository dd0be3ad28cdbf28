"""The structs of the DLPack 1.x ABI, and conversion between them and views."""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t

from .call cimport Call
from .views cimport View

cdef struct DLTensor:
    void* data
    int32_t device_type
    int32_t device_id
    int32_t ndim
    uint8_t code
    uint8_t bits
    uint16_t lanes
    int64_t* shape
    int64_t* strides
    uint64_t byte_offset

cdef struct LegacyManagedTensor:
    DLTensor tensor
    void* context
    void (*deleter)(LegacyManagedTensor*) noexcept nogil

cdef struct ManagedTensor:
    uint32_t major
    uint32_t minor
    void* context
    void (*deleter)(ManagedTensor*) noexcept nogil
    uint64_t flags
    DLTensor tensor

# A framework's `__dlpack_c_exchange_api__`. Its functions return non-zero with an exception set.
cdef struct ExchangeTable:
    uint32_t major
    uint32_t minor
    void* previous
    void* allocate
    void* export_managed
    int (*adopt)(ManagedTensor*, void**) except -1
    int (*describe)(void*, DLTensor*) except -1
    void* current_stream

# Gives back the memory of an exported view. It may run on any thread, without the GIL.
ctypedef void (*Release)(void* owner) noexcept nogil

cdef const ExchangeTable* exchange_table(object array_type) except? NULL
cdef int read_layout(
    Call call, char* data, int dtype, int ndim, const int64_t* shape, const int64_t* strides,
    int64_t stride_unit, View* view,
) except -1
cdef int read_dltensor(Call call, const DLTensor* tensor, View* view) except -1
cdef object read_capsule(Call call, object capsule, View* view)
cdef object export_capsule(
    Call call, const View* view, void* owner, Release release, bint versioned
)
cdef object export_to(const ExchangeTable* table, const View* view, void* owner, Release release)
