"""CuPy's arrays."""

from typing import Any

import cupy

from ..dtypes import DType

current_gpu = cupy.cuda.runtime.getDevice
from_gpu_tensor = cupy.from_dlpack


def current_stream(ordinal: int) -> int:
    return int(cupy.cuda.get_current_stream(ordinal).ptr)


def gpu_empty(shape: tuple[int, ...], dtype: DType, ordinal: int) -> Any:
    with cupy.cuda.Device(ordinal):
        return cupy.empty(shape, dtype)
