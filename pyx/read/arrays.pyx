"""Reads a dense value of any framework as a view, without copying it."""

cimport numpy as cnp
from cpython.buffer cimport PyObject_CheckBuffer
from cpython.pycapsule cimport PyCapsule_CheckExact
from libc.stdint cimport int64_t

import numpy as np

from tensormove import frameworks
from tensormove.errors import GradientError

from ..core.call cimport gpu_use, hold, reserve_axes
from ..core.dlpack cimport DLTensor, read_capsule, read_dltensor
from ..core.dtypes cimport NO_DTYPE, from_type_number
from ..core.views cimport (
    CONJUGATED,
    CUPY,
    GPU,
    HOST,
    MAX_RANK,
    NEGATED,
    PADDLE,
    PYCUDA,
    READ_ONLY,
    SWAPPED,
    TENSORMOVE,
    TORCH,
    framework_of,
)
from .gpu_arrays cimport note_unknown_stream, read_cuda_interface, read_gpu_array
from .roles cimport (
    DENSE,
    FROM_CAPSULE,
    FROM_EXCHANGE_TABLE,
    FROM_GPU_ARRAY,
    FROM_NDARRAY,
    FROM_OTHER_VALUE,
    type_info,
)
from .libtorch cimport (
    IS_CONJUGATED,
    IS_FREED,
    IS_NEGATED,
    IS_NOT_STRIDED,
    REQUIRES_GRAD,
    describe_tensor,
    torch_flags,
)

cnp.import_array()

cdef object adapter = frameworks.adapter
cdef object torch_adapter = None
cdef dict forward_ad_globals = None
cdef object OUTSIDE_DUAL_LEVEL = -1


cdef inline object torch():
    global torch_adapter
    if torch_adapter is None:
        torch_adapter = adapter("torch")
    return torch_adapter


cdef str type_name(object value):
    return type(value).__qualname__


cdef int read_ndarray(Call call, cnp.ndarray array, View* view) except -1:
    cdef int dtype = from_type_number(cnp.PyArray_TYPE(array))
    cdef int ndim = cnp.PyArray_NDIM(array), axis
    cdef int64_t size = 1
    if dtype == NO_DTYPE:
        raise call.error(TypeError, f"unsupported dtype {array.dtype}")
    if ndim > MAX_RANK:
        raise call.error(ValueError, f"expected a rank of at most {MAX_RANK}, got {ndim}")
    reserve_axes(call, view, ndim)
    for axis in range(ndim):
        view.shape[axis] = cnp.PyArray_DIMS(array)[axis]
        view.byte_strides[axis] = cnp.PyArray_STRIDES(array)[axis]
        size *= view.shape[axis]
    view.data = cnp.PyArray_BYTES(array)
    view.size = size
    view.dtype = dtype
    view.home = HOST
    view.flags = (0 if cnp.PyArray_ISWRITEABLE(array) else READ_ONLY) | (
        0 if cnp.PyArray_ISNOTSWAPPED(array) else SWAPPED
    )
    return 0


cdef object through_protocols(Call call, object value):
    """A DLPack capsule, a CUDA array interface or a NumPy array for any other dense value."""
    if PyCapsule_CheckExact(value):
        return value
    if isinstance(value, np.ndarray):
        raise TypeError("a masked array would lose its mask; pass `.filled()` or `.data`")
    interface = getattr(value, "__cuda_array_interface__", None)
    if interface is not None:
        return dict(interface)
    if hasattr(value, "__dlpack__"):
        try:
            return value.__dlpack__(max_version=(1, 1))
        except TypeError:
            return value.__dlpack__()
    if PyObject_CheckBuffer(value):
        return np.asarray(memoryview(value))
    if hasattr(value, "__array_interface__"):
        return np.asarray(value)
    raise TypeError(f"expected an array, got {type_name(value)}")


cdef int read_converted(Call call, object value, TypeInfo info, View* view) except -1:
    try:
        if info.reader == FROM_OTHER_VALUE or info.reader == FROM_CAPSULE:
            other = info.convert(value)
        else:
            other = through_protocols(call, value)
    except (TypeError, ValueError, BufferError, RuntimeError) as error:
        raise call.relocated(error) from error
    if PyCapsule_CheckExact(other):
        hold(call, read_capsule(call, other, view))
        if view.home & GPU and info.framework != TORCH:
            note_unknown_stream(call)
    elif type(other) is dict:
        read_cuda_interface(call, value, other, view)
    else:
        read_array(call, <object>hold(call, other), view)
    return 0


cdef int refuse_gradient(Call call) except -1:
    if torch().is_grad_enabled():
        raise call.error(
            GradientError,
            "it requires grad, and this operator would drop the gradient; "
            "call it under torch.no_grad(), or pass a detached tensor",
        )
    call.ignores_gradients = True
    return 0


cdef inline int refuse_tangent(Call call, object tensor) except -1:
    global forward_ad_globals
    if forward_ad_globals is None:
        forward_ad_globals = vars(torch().forward_ad)
    # Only inside `dual_level` can a tensor have one, and this is the quickest way to ask.
    if forward_ad_globals["_current_level"] is not OUTSIDE_DUAL_LEVEL and (
        torch().forward_ad.unpack_dual(tensor).tangent is not None
    ):
        raise call.error(ValueError, "it has a forward-mode tangent, which would be dropped")
    return 0


cdef bint try_read_array(Call call, object value, TypeInfo info, View* view) except -1:
    """Reads a value whose role is DENSE. False if it turns out to be a sparse torch tensor."""
    cdef DLTensor tensor
    cdef int flags = 0
    if info.framework == TORCH:
        flags = torch_flags(value)
        if flags & REQUIRES_GRAD and not call.ignores_gradients:
            refuse_gradient(call)
        if flags & IS_NOT_STRIDED:
            return False
        refuse_tangent(call, value)
    if info.reader == FROM_NDARRAY:
        read_ndarray(call, <cnp.ndarray>value, view)
    elif info.reader == FROM_EXCHANGE_TABLE:
        try:
            if info.framework == TORCH and not flags & IS_FREED:
                describe_tensor(info.table, value, &tensor)
            else:
                info.table.describe(<void*>value, &tensor)
        except RuntimeError as error:
            raise call.relocated(error) from None
        read_dltensor(call, &tensor, view)
        if view.home & GPU and info.framework == PADDLE:
            hold(call, read_capsule(call, value.__dlpack__(stream=1), view))
            note_unknown_stream(call)
    elif info.reader == FROM_GPU_ARRAY:
        read_gpu_array(call, value, view)
    else:
        read_converted(call, value, info, view)
    if flags:
        if flags & IS_FREED and view.size:
            raise call.error(ValueError, "it has no storage of its own")
        view.flags |= (NEGATED if flags & IS_NEGATED else 0) | (
            CONJUGATED if flags & IS_CONJUGATED else 0
        )
    view.home = info.framework | view.home & GPU
    if view.home & GPU:
        gpu_use(call).arrays.append(value)
        if info.framework in (TORCH, CUPY, PYCUDA):
            call.gpu.frameworks |= 1 << info.framework
    return True


cdef int read_array(Call call, object value, View* view) except -1:
    """The caller keeps `value` alive for as long as it uses the view."""
    cdef TypeInfo info = type_info(value)
    if info.role != DENSE or not try_read_array(call, value, info, view):
        raise call.error(TypeError, f"expected a dense array, got {type_name(value)}")
    return 0


cdef int mark_written(Call call, object value, const View* view) except -1:
    """Notes a destination whose framework must hear of the write, to guard its backward pass."""
    cdef int framework = framework_of(view.home)
    if framework == TENSORMOVE:
        value = value._source
        framework = type_info(value).framework
    if framework == TORCH:
        if call.torch_written is None:
            call.torch_written = []
        call.torch_written.append(value)
    elif framework == PADDLE:
        if call.paddle_written is None:
            call.paddle_written = []
        call.paddle_written.append(value)
    return 0


cdef int bump_versions(Call call) except -1:
    if call.torch_written is not None:
        torch().bump_versions(call.torch_written)
    if call.paddle_written is not None:
        adapter("paddle").bump_versions(call.paddle_written)
    return 0
