"""Reads a dense value of any framework as a view, without copying it."""

cimport numpy as cnp
from cpython.buffer cimport PyObject_CheckBuffer
from cpython.pycapsule cimport PyCapsule_CheckExact
from libc.stdint cimport int64_t

import numpy as np

from ..core.call cimport gpu_use, hold, own_axes
from ..core.dlpack cimport DLTensor, read_capsule, read_dltensor
from ..core.dtypes cimport NO_DTYPE, from_type_number, itemsize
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
    TORCH,
)
from .autograd cimport refuse_derivatives, refuse_gradient
from .gpu_arrays cimport note_unknown_stream, read_cuda_interface, read_gpu_array
from .libtorch cimport (
    IS_CONJUGATED,
    IS_FREED,
    IS_NEGATED,
    IS_NOT_STRIDED,
    REQUIRES_GRAD,
    describe_usual_tensor,
    lacks_storage,
    learn_dtype,
    torch_flags,
)
from .roles cimport (
    DENSE,
    FROM_CAPSULE,
    FROM_EXCHANGE_TABLE,
    FROM_GPU_ARRAY,
    FROM_NDARRAY,
    FROM_OTHER_VALUE,
    type_info,
)

cnp.import_array()


cdef str type_name(object value):
    return type(value).__qualname__


cdef inline void describe_ndarray(cnp.ndarray array, View* view) noexcept:
    """The view borrows NumPy's own shape and strides."""
    view.data, view.ndim = cnp.PyArray_BYTES(array), cnp.PyArray_NDIM(array)
    view.shape = <int64_t*>cnp.PyArray_DIMS(array)
    view.byte_strides = <int64_t*>cnp.PyArray_STRIDES(array)
    view.dtype, view.home = from_type_number(cnp.PyArray_TYPE(array)), HOST
    view.flags = (0 if cnp.PyArray_ISWRITEABLE(array) else READ_ONLY) | (
        0 if cnp.PyArray_ISNOTSWAPPED(array) else SWAPPED
    )


cdef inline int read_ndarray(Call call, cnp.ndarray array, View* view) except -1:
    describe_ndarray(array, view)
    if <signed char>view.dtype == NO_DTYPE:
        raise call.error(TypeError, f"unsupported dtype {array.dtype}")
    if view.ndim > MAX_RANK:
        raise call.error(ValueError, f"expected a rank of at most {MAX_RANK}, got {view.ndim}")
    return own_axes(call, view, 1)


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


cdef inline bint read_usual_tensor(Call call, object tensor, View* view) except -1:
    cdef bint has_gradient
    if not describe_usual_tensor(tensor, view, &has_gradient):
        return False
    own_axes(call, view, itemsize(view.dtype))
    refuse_derivatives(call, tensor, has_gradient)
    # Torch lets a broadcast view have more bytes than can be counted.
    return 0 < view.size < <int64_t>1 << 58


cdef bint still_shows(Call call, object value, const View* before) except -1:
    """Whether a dense value on the host reads as it did. False may also mean that it is unusual."""
    cdef TypeInfo info = type_info(value)
    cdef bint has_gradient = False
    cdef int64_t unit = 1
    cdef View now
    cdef int axis
    if info.reader == FROM_NDARRAY:
        describe_ndarray(<cnp.ndarray>value, &now)
    elif info.framework == TORCH and info.role == DENSE and (
        describe_usual_tensor(value, &now, &has_gradient)
    ):
        unit = itemsize(now.dtype)
    else:
        return False
    if not (
        now.data == before.data and now.dtype == before.dtype and now.flags == before.flags
        and now.ndim == before.ndim
    ):
        return False
    for axis in range(now.ndim):
        if now.shape[axis] != before.shape[axis] or (
            now.shape[axis] > 1 and now.byte_strides[axis] * unit != before.byte_strides[axis]
        ):
            return False
    if info.framework == TORCH:
        refuse_derivatives(call, value, has_gradient)
    return True


cdef bint try_read_array(Call call, object value, TypeInfo info, View* view) except -1:
    """Reads a value whose role is DENSE. False if it turns out to be a sparse torch tensor."""
    if info.reader == FROM_NDARRAY:
        read_ndarray(call, <cnp.ndarray>value, view)
        return True
    if info.framework == TORCH and read_usual_tensor(call, value, view):
        return True
    return read_other_array(call, value, info, view)


cdef bint read_other_array(Call call, object value, TypeInfo info, View* view) except -1:
    cdef DLTensor tensor
    cdef int flags = 0
    if info.framework == TORCH:
        flags = torch_flags(value)
        if flags & IS_NOT_STRIDED:
            if flags & REQUIRES_GRAD and not call.ignores_gradients:
                refuse_gradient(call)
            return False
        refuse_derivatives(call, value, flags & REQUIRES_GRAD)
    if info.reader == FROM_EXCHANGE_TABLE:
        try:
            info.table.describe(<void*>value, &tensor)
        except RuntimeError as error:
            raise call.relocated(error) from None
        read_dltensor(call, &tensor, view)
        if info.framework == TORCH:
            learn_dtype(value, view)
        elif view.home & GPU and info.framework == PADDLE:
            hold(call, read_capsule(call, value.__dlpack__(stream=1), view))
            note_unknown_stream(call)
    elif info.reader == FROM_GPU_ARRAY:
        read_gpu_array(call, value, view)
    else:
        read_converted(call, value, info, view)
    if info.framework == TORCH and lacks_storage(value, view, 1):
        flags |= IS_FREED
    if flags:
        if flags & IS_FREED and view.size:
            raise call.error(ValueError, "it has no storage of its own, or too little")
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
