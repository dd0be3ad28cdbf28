"""`Tensor`: one face for a dense array of any framework."""

import math
import operator
from collections.abc import Iterable
from typing import Any, Self, SupportsIndex

import numpy as np
from numpy.typing import NDArray

from .._native.gpu.memory import PinnedMemory
from .._native.ops.copies import tensor_move
from .._native.plan.gpu_results import cuda_interface, export_on
from .._native.plan.results import new_array, to_capsule, view_as
from ..devices import LEGACY_STREAM, current_gpu, device_name, stream_handle
from ..dtypes import DType, as_dtype
from ..frameworks import adapter
from .arrays import Array, as_array, as_numpy, layout, pinned, shared, sliceable
from .pickling import Picklable

_DLPACK_CPU, _DLPACK_CUDA = 1, 2
_UNORDERED = -1


class Tensor(Picklable):
    """A view of any dense value, which shares its memory.

    It asks the value for its address each time, so it follows a torch tensor that is resized.
    """

    __slots__ = ("__weakref__", "_source")
    _tensormove_role = "dense"
    _source: Array

    def __init__(self, value: Array) -> None:
        value = as_array(value)
        # A capsule can be read only once.
        if type(value).__name__ == "PyCapsule":
            value = view_as(value, "tensormove", "Tensor")
        layout(value, "Tensor", "value")
        value = sliceable(value)
        self._source = value._source if isinstance(value, Tensor) else value

    @classmethod
    def _over(cls, array: Array) -> Self:
        tensor = cls.__new__(cls)
        tensor._source = array
        return tensor

    @property
    def shape(self) -> tuple[int, ...]:
        return layout(self._source).shape

    @property
    def dtype(self) -> DType:
        return layout(self._source).dtype

    @property
    def strides(self) -> tuple[int, ...]:
        """In bytes."""
        return layout(self._source).strides

    @property
    def data_ptr(self) -> int:
        return layout(self._source).data_ptr

    @property
    def device(self) -> str:
        return layout(self._source).device

    def numpy(self) -> NDArray[Any]:
        """The same host memory as a NumPy array. As with torch's own, a tensor cannot grow then."""
        array: NDArray[Any] = self._numpy()
        if hasattr(self._source, "untyped_storage"):
            adapter("torch").forbid_resizing(self._source)
        return array

    def _numpy(self) -> Any:
        return view_as(self._source, "numpy", "Tensor.numpy")

    def torch(self) -> Any:
        """The same memory as a torch tensor, which cannot be marked read-only even if it is."""
        if layout(self._source).framework == "torch":
            return self._source
        return view_as(self._source, "torch", "Tensor.torch")

    def pin_memory(self) -> "Tensor":
        return Tensor(pinned(self._source))

    def share_memory(self) -> Self:
        self._source = shared(self._source)
        return self

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(self.numpy(), dtype=dtype, copy=copy)

    def __dlpack__(
        self,
        *,
        stream: object = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        if dl_device is not None and tuple(dl_device) != self.__dlpack_device__():
            if tuple(dl_device) != (_DLPACK_CPU, 0) or copy is False:
                raise BufferError(f"__dlpack__: cannot export {self.device} to device {dl_device}")
            return Tensor(as_numpy(self._source)).__dlpack__(max_version=max_version)
        tensor = tensor_move(self, framework="tensormove") if copy else self
        if self.device != "cpu":
            consumer = LEGACY_STREAM if stream is None else stream
            tensor._export_to(0 if consumer == _UNORDERED else stream_handle(consumer))
        return to_capsule(tensor._source, max_version is not None and max_version[0] >= 1)

    def __dlpack_device__(self) -> tuple[int, int]:
        kind, _, ordinal = self.device.partition(":")
        return (_DLPACK_CPU, 0) if kind == "cpu" else (_DLPACK_CUDA, int(ordinal))

    def _export_to(self, stream: int) -> Self:
        export_on(self._source, stream)
        return self

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        if self.device == "cpu":
            raise AttributeError("a Tensor on the CPU has no __cuda_array_interface__")
        return cuda_interface(self._source)

    def __len__(self) -> int:
        return len(self._source)

    def __getitem__(self, index: Any) -> "Tensor":
        item = self._source[index]
        return Tensor._over(np.asarray(item) if isinstance(item, np.generic) else item)

    def __reduce__(self) -> tuple[Any, ...]:
        if self.device == "cpu" or layout(self._source).framework in ("torch", "cupy"):
            return Tensor, (self._source,)
        return Tensor, (as_numpy(self._source),), {"device": self.device}

    def __setstate__(self, state: dict[str, str]) -> None:
        self._source = tensor_move(self, device=state["device"])._source

    def __repr__(self) -> str:
        return f"Tensor(shape={self.shape}, dtype={self.dtype}, device={self.device!r})"


def empty(
    shape: SupportsIndex | Iterable[SupportsIndex],
    dtype: object,
    device: object = "cpu",
    pinned: bool = False,
) -> Tensor:
    """An uninitialised, C-contiguous, aligned `Tensor`. `pinned` locks a host tensor's pages."""
    extents = tuple(map(operator.index, shape if isinstance(shape, Iterable) else [shape]))
    if any(extent >= 2**63 for extent in extents):
        raise MemoryError(f"empty: no memory could hold the shape {extents}")
    if not pinned:
        tensor: Tensor = new_array(extents, dtype, "tensormove", "empty", device)
        return tensor
    if device_name(device) != "cpu":
        raise ValueError(f"empty: only the host's memory can be pinned, but device is {device}")
    if any(extent < 0 for extent in extents):
        raise ValueError(f"empty: expected extents of 0 or more, got {extents}")
    dtype = as_dtype(dtype)
    try:
        memory: Any = PinnedMemory(min(math.prod(extents) * dtype.itemsize, 2**62), current_gpu())
    except (RuntimeError, MemoryError) as error:
        raise type(error)(f"empty: cannot pin memory: {error}") from None
    return Tensor._over(np.ndarray(extents, dtype, memory))
