"""What the value classes need from a dense array of any framework."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .._native.ops.copies import tensor_move
from .._native.ops.inplace import copy_to
from .._native.plan.results import view_as
from .._native.read.leaves import layout_of
from .._native.read.nesting import array_of
from ..dtypes import DType
from .sharing import shared_block

# An array of NumPy, PyTorch, JAX or Paddle, a `Tensor`, or anything with DLPack or a buffer.
Array: TypeAlias = Any


class Layout(NamedTuple):
    shape: tuple[int, ...]
    dtype: DType
    strides: tuple[int, ...]
    data_ptr: int
    framework: str
    device: str


def layout(array: Array, operator: str = "", argument: str = "data") -> Layout:
    return Layout._make(layout_of(array, operator, argument))


def as_array(value: Any) -> Array:
    """A Python list as a NumPy array, and anything else as it is."""
    return array_of(value) if isinstance(value, list | tuple) else value


def as_numpy(array: Array) -> Any:
    """A view of an array on the host, and a copy of one on a GPU."""
    if type(array) is np.ndarray:
        return array
    if layout(array).device == "cpu":
        return view_as(array, "numpy")
    return tensor_move(array.detach() if hasattr(array, "detach") else array, framework="numpy")


def placed_like(index_array: Array, numbers: Any) -> Array:
    """A NumPy array in the framework and on the device of an index array."""
    if isinstance(index_array, np.ndarray):
        return numbers
    *_, framework, device = layout(index_array)
    if device == "cpu":
        return view_as(numbers, framework)
    owner: Any = framework if framework in ("torch", "cupy", "pycuda") else "tensormove"
    return tensor_move(numbers, framework=owner, device=device)


def sliceable(array: Array) -> Array:
    """The array itself if it belongs to a framework, else NumPy's view of it, or on a GPU ours."""
    if isinstance(array, np.ndarray) or layout(array).framework != "numpy":
        return array
    return view_as(array, "numpy" if layout(array).device == "cpu" else "tensormove")


def pinned(array: Array) -> Array:
    """The array in memory that PyTorch has page-locked. JAX's go to a GPU their own way."""
    *_, framework, device = layout(array)
    if framework == "jax" or device != "cpu":
        return array
    if framework == "torch":
        return array.pin_memory()
    return view_as(tensor_move(array, framework="torch").pin_memory(), framework)


def shared(array: Array) -> Array:
    """The array in memory that worker processes share. JAX's cannot change, so they stay."""
    shape, dtype, _, _, framework, device = layout(array)
    if framework == "torch":
        return array.share_memory_()
    if framework == "jax" or device != "cpu":
        return array
    size = int(np.prod(shape))
    memory = shared_block(size * dtype.itemsize)
    return view_as(copy_to(np.frombuffer(memory, dtype, size).reshape(shape), array), framework)
