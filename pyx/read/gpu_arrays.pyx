"""Reads arrays on a GPU that DLPack does not bring, and notes the streams that they are used on."""

from libc.stdint cimport int64_t, uintptr_t

import numpy as np

from ..core.call cimport gpu_use, name_gpu, new_table, own_axes
from ..core.dlpack cimport read_layout
from ..core.dtypes cimport parse_dtype
from ..core.views cimport CUPY, GPU, MAX_RANK, READ_ONLY, SWAPPED
from ..gpu.arrays cimport GpuArray
from ..gpu.devices cimport gpu_at
from ..gpu.driver cimport LEGACY_STREAM, check, driver, load_driver
from ..gpu.memory cimport GpuMemory
from .arrays cimport read_array
from .roles cimport type_info

# The driver's names for what it knows about an address.
cdef enum:
    CONTEXT = 1
    MEMORY_TYPE = 2
    DEVICE_ORDINAL = 9
    DEVICE_MEMORY = 2


cdef int note_unknown_stream(Call call) except -1:
    """For a DLPack producer: it has made the default stream wait, but nothing can make it wait."""
    gpu_use(call).streams.append(LEGACY_STREAM)
    gpu_use(call).must_finish = True
    return 0


cdef int find_gpu(Call call, void* address, bint checks_context) except -1:
    cdef void* context = NULL
    cdef int memory_type = 0, ordinal = 0
    cdef int[3] names = [CONTEXT, MEMORY_TYPE, DEVICE_ORDINAL]
    cdef void* values[3]
    values[0], values[1], values[2] = &context, &memory_type, &ordinal
    load_driver()
    check(driver.pointer_attributes(3, names, values, address))
    if memory_type == 0:
        raise call.error(ValueError, "its __cuda_array_interface__ points to no CUDA memory")
    if checks_context and memory_type == DEVICE_MEMORY and context != NULL:
        if context != gpu_at(ordinal).context:
            raise call.error(
                ValueError,
                "it belongs to a CUDA context other than the primary one; "
                "with PyCUDA, import pycuda.autoprimaryctx in place of pycuda.autoinit",
            )
    return name_gpu(call, ordinal)


cdef int64_t* read_axes(Call call, tuple values) except NULL:
    cdef int64_t* axes = new_table(call, len(values))
    cdef int axis
    for axis in range(len(values)):
        axes[axis] = values[axis]
    return axes


cdef int read_cuda_interface(Call call, object value, object interface, View* view) except -1:
    cdef const int64_t* byte_strides = NULL
    cdef const int64_t* extents
    cdef uintptr_t address, stream
    cdef bint is_cupy = type_info(value).framework == CUPY
    cdef int element
    try:
        address, is_read_only = interface["data"]
        shape, strides = tuple(interface["shape"]), interface.get("strides")
        stream = interface.get("stream") or 0
        # The interface has no name for bfloat16 or the 8-bit floats.
        typestr = interface["typestr"]
        dtype = value.dtype if typestr[1] == "V" or typestr[1:] == "f1" else np.dtype(typestr)
        element = parse_dtype(dtype.newbyteorder("=") if not dtype.isnative else dtype)
        if interface.get("mask") is not None:
            raise TypeError("a masked array would lose its mask")
        if len(shape) > MAX_RANK or (strides is not None and len(strides) != len(shape)):
            raise ValueError(f"its shape is {shape} and its strides are {strides}")
        extents = read_axes(call, shape)
        if strides is not None:
            byte_strides = read_axes(call, tuple(strides))
    except (LookupError, AttributeError, TypeError, ValueError, OverflowError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise call.error(kind, f"cannot read its __cuda_array_interface__: {error}") from None
    read_layout(call, <char*>address, element, len(shape), extents, byte_strides, 1, view)
    view.flags = (READ_ONLY if is_read_only else 0) | (0 if dtype.isnative else SWAPPED)
    view.home = GPU
    if view.size:
        find_gpu(call, view.data, not is_cupy)
    elif is_cupy:
        name_gpu(call, value.device.id)
    # CuPy names its current stream, which `stream=` is there to override.
    if stream and not is_cupy:
        gpu_use(call).streams.append(stream)
    return 0


cdef int read_gpu_array(Call call, object value, View* view) except -1:
    cdef GpuArray array = value
    if type(array.parent) is GpuMemory:
        gpu_use(call).memories.append(array.parent)
    elif array.parent is None:
        note_unknown_stream(call)
    else:
        read_array(call, array.parent, view)
    name_gpu(call, array.ordinal)
    view[0] = array.view
    return own_axes(call, view, 1)
