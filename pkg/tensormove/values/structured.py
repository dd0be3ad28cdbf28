"""What ragged, padded and sparse values have in common."""

from collections.abc import Callable
from typing import Any, ClassVar, Self

from ..dtypes import DType
from .arrays import Array, layout, pinned, shared
from .pickling import Picklable


class Structured(Picklable):
    """A dense array of elements, with index arrays that say where they belong.

    The native operators read and set the three slots directly.
    """

    __slots__ = ("__weakref__", "_elements", "_settings", "_structure")
    _tensormove_role: ClassVar[str]
    # What the index arrays are called in errors.
    _structure_name: ClassVar[str]

    _elements: Array
    _structure: tuple[Array, ...]
    # Whatever else two values must share to be laid out alike.
    _settings: tuple[Any, ...]

    def _like(self, elements: Array, structure: tuple[Array, ...]) -> Self:
        """A value with the same settings, from parts that need no checking."""
        value = object.__new__(type(self))
        value._elements = elements
        value._structure = structure
        value._settings = self._settings
        return value

    def _map(self, function: Callable[[Array], Array]) -> Self:
        elements = None if self._elements is None else function(self._elements)
        return self._like(elements, tuple(map(function, self._structure)))

    @property
    def dtype(self) -> DType:
        return layout(self._elements).dtype

    @property
    def device(self) -> str:
        return layout(self._structure[0] if self._elements is None else self._elements).device

    def pin_memory(self) -> Self:
        """A copy in page-locked memory. A `DataLoader` with `pin_memory=True` calls this."""
        return self._map(pinned)

    def share_memory(self) -> Self:
        """Moves the arrays to memory that worker processes share, and returns the value."""
        moved = self._map(shared)
        self._elements, self._structure = moved._elements, moved._structure
        return self


def arrays_of(value: Any) -> tuple[Array, ...]:
    """A value's elements, then its index arrays. A dense value is its own elements."""
    return (value._elements, *value._structure) if isinstance(value, Structured) else (value,)
