from ..core.dlpack cimport DLTensor, ExchangeTable

# What DLPack leaves out about a torch tensor. In step with `frameworks.torch.flags`.
cdef enum:
    IS_NEGATED = 1
    IS_CONJUGATED = 2
    REQUIRES_GRAD = 4
    IS_NOT_STRIDED = 8
    IS_FREED = 16

cdef int find_libtorch(object adapter) except -1
cdef int torch_flags(object tensor) except -1
cdef int describe_tensor(const ExchangeTable* table, object tensor, DLTensor* found) except -1
