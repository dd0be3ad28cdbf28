"""Between a value's home and the names of frameworks and devices."""

from tensormove import devices, frameworks

from ..core.call cimport gpu_use, name_gpu
from ..core.views cimport CUPY, GPU, HOST, JAX, NO_DEVICE, NO_FRAMEWORK, NUMPY, PADDLE, PYCUDA


cdef tuple FRAMEWORKS = frameworks.NAMES


cdef int parse_framework(Call call, object name) except -2:
    if name is None:
        return NO_FRAMEWORK
    if name not in FRAMEWORKS:
        raise call.error(ValueError, f"expected a framework among {FRAMEWORKS}, got {name!r}")
    return FRAMEWORKS.index(name)


cdef int parse_device(Call call, object name, int framework) except -2:
    """HOST or GPU if the name or the framework says which, else NO_DEVICE."""
    cdef int device = NO_DEVICE, required = NO_DEVICE
    if framework in (NUMPY, JAX, PADDLE, CUPY, PYCUDA):
        required = GPU if framework == CUPY or framework == PYCUDA else HOST
    if name is not None:
        try:
            kind, _, ordinal = devices.device_name(name).partition(":")
        except ValueError as error:
            raise call.relocated(error) from None
        device = GPU if kind == "cuda" else HOST
        if required != NO_DEVICE and required != device:
            raise call.error(ValueError, f"a {FRAMEWORKS[framework]} result cannot be on {name}")
        if ordinal:
            name_gpu(call, int(ordinal))
    device = max(device, required)
    if device == GPU:
        gpu_use(call)
    return device


cdef str device_name(Call call, const View* view):
    """An empty array that came through the CUDA array interface has no address to tell its GPU."""
    return f"cuda:{max(call.gpu.ordinal, 0)}" if view.home & GPU else "cpu"
