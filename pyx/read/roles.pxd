from ..core.dlpack cimport ExchangeTable

# What a Python type is to us. Leaves come first, and those with data first of all.
cdef enum:
    DENSE, RAGGED, PADDED, SELECTED_ROWS, SPARSE_MATRIX
    FOREIGN  # ragged or sparse, from another library
    NUMBER, TEXT_OR_NONE, DESCRIPTION
    DICT, MAPPING, SEQUENCE, DATACLASS
    COLLECTION  # LoDTensorArray, Tuple, Variable

# How a dense value is read.
cdef enum:
    FROM_NDARRAY, FROM_EXCHANGE_TABLE, FROM_CAPSULE, FROM_OTHER_VALUE, FROM_GPU_ARRAY
    FROM_PROTOCOLS


cdef class TypeInfo:
    cdef int role
    cdef int reader
    cdef int framework
    cdef const ExchangeTable* table
    # Gives the capsule, or the other value, to read instead.
    cdef object convert
    cdef tuple field_names


# Neighbouring leaves are mostly of one type.
cdef object last_type
cdef TypeInfo last_info

cdef TypeInfo look_up(object cls)


cdef inline TypeInfo type_info(object value):
    return last_info if type(value) is last_type else look_up(type(value))


cdef inline bint is_container(int role) noexcept:
    return role >= DICT
