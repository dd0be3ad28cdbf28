"""PyCUDA's arrays. It has no current stream, so its defaults stand for those of plain CUDA."""

from typing import Any

from ..devices import LEGACY_STREAM


def current_gpu() -> int:
    return 0


def current_stream(ordinal: int) -> int:
    return LEGACY_STREAM


def from_gpu_tensor(tensor: Any) -> Any:
    """A `GPUArray` over our memory. PyCUDA's own would leak if it died on another thread."""
    from pycuda.gpuarray import GPUArray

    from .._native.gpu.devices import primary_context

    address = tensor._export_to(LEGACY_STREAM).data_ptr
    context = primary_context(int(tensor.device.removeprefix("cuda:")))
    return context.make(
        GPUArray, tensor.shape, tensor.dtype, base=tensor, gpudata=address, strides=tensor.strides
    )
