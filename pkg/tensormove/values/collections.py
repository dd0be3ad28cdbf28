"""Values that hold other values. Operators see through them as they do through lists."""

from collections.abc import Iterable, Iterator, MutableSequence
from typing import Any, Self

from .._native.ops.copies import assign
from .arrays import layout, pinned, shared
from .pickling import Picklable
from .ragged import LoDTensor


def pin_item(item: Any) -> Any:
    return item.pin_memory() if isinstance(item, LoDTensor) else pinned(item)


def share_item(item: Any) -> Any:
    return item.share_memory() if isinstance(item, LoDTensor) else shared(item)


def _checked(item: Any) -> Any:
    if not isinstance(item, LoDTensor):
        layout(item, "LoDTensorArray", "item")
    return item


class LoDTensorArray(Picklable, MutableSequence[Any]):
    """A mutable sequence of dense or ragged values."""

    # When `to_steps` finds no steps, `_stands_for` keeps the batch's dtype and step shape.
    __slots__ = ("_items", "_stands_for")
    _tensormove_role = "collection"

    def __init__(self, items: Iterable[Any] = ()) -> None:
        self._items = [_checked(item) for item in items]

    def _children(self) -> list[Any]:
        return self._items

    def _with_children(self, children: list[Any]) -> Self:
        array = type(self).__new__(type(self))
        array._items = children
        return array

    def __len__(self) -> int:
        return len(self._items)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._items)

    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return self._with_children(self._items[index])
        return self._items[index]

    def __setitem__(self, index: int | slice, value: Any) -> None:
        if isinstance(index, slice):
            self._items[index] = [_checked(item) for item in value]
        else:
            self._items[index] = _checked(value)

    def __delitem__(self, index: int | slice) -> None:
        del self._items[index]

    def insert(self, index: int, value: Any) -> None:
        self._items.insert(index, _checked(value))

    def pin_memory(self) -> Self:
        return self._with_children([pin_item(item) for item in self._items])

    def share_memory(self) -> Self:
        self._items = [share_item(item) for item in self._items]
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._items,)

    def __repr__(self) -> str:
        return f"LoDTensorArray(len={len(self)})"


UNSET: Any = object()


class Variable(Picklable):
    """Holds one value of any kind. An unset variable is not an empty one: reading it raises."""

    __slots__ = ("_value",)
    _tensormove_role = "collection"

    def __init__(self, value: Any = UNSET) -> None:
        self._value = value

    def is_set(self) -> bool:
        return self._value is not UNSET

    def get(self) -> Any:
        if self._value is UNSET:
            raise ValueError("the variable is not set")
        return self._value

    def set(self, value: Any) -> None:
        """Holds `value` itself, without a copy."""
        self._value = value

    def assign(self, src: Any, **options: Any) -> Self:
        """Holds a deep copy of `src`, or of its value if it is a variable. See `assign`."""
        copied = assign(src, **options)
        self._value = copied.get() if isinstance(copied, Variable) else copied
        return self

    def _children(self) -> list[Any]:
        return [self.get()]

    def _with_children(self, children: list[Any]) -> "Variable":
        return Variable(*children)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._value,) if self.is_set() else ()

    def __repr__(self) -> str:
        return f"Variable({type(self._value).__qualname__ if self.is_set() else 'unset'})"
