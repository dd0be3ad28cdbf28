"""Makes arrays on a GPU: new ones from their framework's allocator, or views for others."""

from cpython.pycapsule cimport PyCapsule_CheckExact

from tensormove import frameworks

from ..core.call cimport begin
from ..core.dtypes cimport numpy_dtype
from ..core.views cimport (
    CONJUGATED,
    CUPY,
    NEGATED,
    PYCUDA,
    READ_ONLY,
    SWAPPED,
    TENSORMOVE,
    TORCH,
    as_tuple,
    framework_of,
    is_contiguous,
    nbytes,
)
from ..gpu.arrays cimport GpuArray, new_gpu_array
from ..gpu.driver cimport Stream
from ..gpu.lanes cimport Lane, lane_of, ordinal_of
from ..gpu.memory cimport GpuMemory
from ..read.arrays cimport read_array


cdef object in_framework(GpuArray array, int framework):
    tensor = frameworks.adapter("tensormove").from_numpy(array)
    if framework == TENSORMOVE:
        return tensor
    return frameworks.adapter(frameworks.NAMES[framework]).from_gpu_tensor(tensor)


cdef object allocate_on_gpu(Call call, View* view):
    """PyTorch and CuPy lend their allocators. Any other framework but PyCUDA gets a `Tensor`."""
    cdef int framework = framework_of(view.home)
    cdef GpuMemory memory
    if framework == TORCH or framework == CUPY:
        call.gpu.frameworks |= 1 << framework
        call.gpu.allocators |= 1 << framework
    cdef Lane lane = lane_of(call)
    if framework == TORCH or framework == CUPY:
        array = frameworks.adapter(frameworks.NAMES[framework]).gpu_empty(
            as_tuple(view.shape, view.ndim), numpy_dtype(view.dtype), lane.gpu.ordinal
        )
        read_array(call, array, view)
        return array
    with lane:
        try:
            memory = lane.allocate(nbytes(view))
        except MemoryError as error:
            raise call.relocated(error) from None
        call.gpu.memories.append(memory)
    view.data = memory.data
    array = new_gpu_array(view, lane.gpu.ordinal, memory, None)
    if framework != PYCUDA:
        return in_framework(array, TENSORMOVE)
    call.gpu.frameworks |= 1 << PYCUDA
    call.gpu.arrays.append(array)
    return in_framework(array, PYCUDA)


cdef object share_on_gpu(Call call, const View* view, object owner, int framework):
    """`owner` is the array that was read, or a tuple of it and whatever else keeps it alive."""
    if framework not in (TENSORMOVE, TORCH, CUPY, PYCUDA):
        raise call.error(
            ValueError, f"it is on cuda:{ordinal_of(call)}; copy it with assign(x, device='cpu')"
        )
    if view.flags & (NEGATED | CONJUGATED):
        raise call.error(ValueError, "a conjugate or negative view must be copied first")
    parent = owner[0] if type(owner) is tuple else owner
    parent = None if PyCapsule_CheckExact(parent) else parent
    return in_framework(new_gpu_array(view, ordinal_of(call), parent, owner), framework)


def export_on(value, Stream stream):
    """Readies an array for another library, whose stream, unless it is 0, is made to wait for it.

    Returns a stream that lives for good, and on which the array is ready.
    """
    cdef Call call = begin("export")
    cdef GpuMemory memory
    cdef View view
    call.ignores_gradients = True
    read_array(call, value, &view)
    cdef Lane lane = lane_of(call)
    for memory in call.gpu.memories:
        memory.is_exported = True
    with lane:
        if stream:
            lane.gpu.order(lane.stream, stream)
    return lane.stream


def cuda_interface(value):
    cdef Call call = begin("__cuda_array_interface__")
    cdef View view
    call.ignores_gradients = True
    read_array(call, value, &view)
    if view.flags & (NEGATED | CONJUGATED):
        raise call.error(ValueError, "a conjugate or negative view must be copied first")
    dtype = numpy_dtype(view.dtype)
    # ml_dtypes calls one of its floats "<f1", which no consumer could tell from the other.
    typestr = f"|V{dtype.itemsize}" if dtype.isbuiltin == 2 else dtype.str
    return {
        "shape": as_tuple(view.shape, view.ndim),
        "typestr": dtype.newbyteorder().str if view.flags & SWAPPED else typestr,
        "data": (<size_t>view.data if view.size else 0, bool(view.flags & READ_ONLY)),
        "strides": None if is_contiguous(&view) else as_tuple(view.byte_strides, view.ndim),
        "stream": export_on(value, 0),
        "version": 3,
    }
