"""`Tensor`: one face for a dense array of any framework."""

import operator
from collections.abc import Iterable
from typing import Any, Self, SupportsIndex

import numpy as np

from .._native.ops.copies import tensor_move
from .._native.plan.results import new_array, to_capsule, view_as
from ..devices import require_cpu
from ..dtypes import DType
from ..frameworks import adapter
from .arrays import Array, as_array, layout, pinned, shared, sliceable
from .pickling import Picklable

_DLPACK_CPU = (1, 0)


class Tensor(Picklable):
    """A view of any dense value, which shares its memory.

    It asks the value for its address each time, so it follows a torch tensor that is resized.
    """

    __slots__ = ("__weakref__", "_source")
    _tensormove_role = "dense"
    _source: Array

    def __init__(self, value: Array) -> None:
        value = value._source if isinstance(value, Tensor) else as_array(value)
        # A capsule can be read only once.
        if type(value).__name__ == "PyCapsule":
            value = view_as(value, "numpy", "Tensor")
        layout(value, "Tensor", "value")
        self._source = sliceable(value)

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
        return "cpu"

    def numpy(self) -> Any:
        """The same memory as a NumPy array. As with torch's own, a tensor can no longer grow."""
        array = self._numpy()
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
        if dl_device is not None and tuple(dl_device) != _DLPACK_CPU:
            raise BufferError(f"__dlpack__: cannot export a CPU tensor to device {dl_device}")
        source = tensor_move(self._source, framework="numpy") if copy else self._source
        return to_capsule(source, max_version is not None and max_version[0] >= 1)

    def __dlpack_device__(self) -> tuple[int, int]:
        return _DLPACK_CPU

    def __len__(self) -> int:
        return len(self._source)

    def __getitem__(self, index: Any) -> "Tensor":
        item = self._source[index]
        return Tensor._over(np.asarray(item) if isinstance(item, np.generic) else item)

    def __reduce__(self) -> tuple[Any, ...]:
        return Tensor, (self._source,)

    def __repr__(self) -> str:
        return f"Tensor(shape={self.shape}, dtype={self.dtype}, device={self.device!r})"


def empty(
    shape: SupportsIndex | Iterable[SupportsIndex],
    dtype: object,
    device: object = "cpu",
    pinned: bool = False,
) -> Tensor:
    """An uninitialised, C-contiguous, 64-byte-aligned `Tensor` from the pool."""
    require_cpu("cuda" if pinned else device, "empty")
    extents = tuple(map(operator.index, shape if isinstance(shape, Iterable) else [shape]))
    if any(extent >= 2**63 for extent in extents):
        raise MemoryError(f"empty: no memory could hold the shape {extents}")
    return Tensor._over(new_array(extents, dtype, "numpy", "empty"))
