"""Batches of sequences: packed end to end, or padded to one width."""

import operator
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, SupportsIndex

import numpy as np

from .._native.index.tables import IndexReader
from .._native.ops.copies import tensor_move
from ..annotations import Side
from ..frameworks import adapter
from .arrays import Array, as_array, as_numpy, layout, placed_like, sliceable
from .structured import Structured


def _levels(value: Any) -> list[Any]:
    """One level of lengths or offsets, or a list of levels, as a list of levels."""
    is_nested = (
        isinstance(value, list | tuple)
        and len(value) > 0
        and (isinstance(value[0], list | tuple | range) or len(getattr(value[0], "shape", ())) > 0)
    )
    return list(value) if is_nested else [value]


class LoDTensor(Structured):
    """A ragged batch: `data` holds the sequences end to end, and offsets say where each starts.

    Give `lengths` or `offsets`: one level, or a list of levels with the outermost first.
    """

    __slots__ = ()
    _tensormove_role = "ragged"
    _structure_name = "offsets"

    def __init__(self, data: Array, lengths: Any = None, offsets: Any = None) -> None:
        if (lengths is None) == (offsets is None):
            raise TypeError("LoDTensor: give either lengths or offsets")
        data = as_array(data)
        found = layout(data, "LoDTensor")
        if not found.shape:
            raise ValueError("LoDTensor: data: expected at least one axis, got shape ()")
        reader = IndexReader("LoDTensor", found.framework, found.device)
        name, read = "offsets", reader.offsets
        if offsets is None:
            name, read = "lengths", reader.offsets_from_lengths  # type: ignore[assignment]
        levels = _levels(lengths if offsets is None else offsets)
        size = found.shape[0]
        for depth in reversed(range(len(levels))):
            levels[depth] = read(levels[depth], name + f"[{depth}]" * (len(levels) > 1), size)
            size = len(levels[depth]) - 1
        self._elements, self._structure, self._settings = data, tuple(levels), ()

    @property
    def data(self) -> Array:
        return self._elements

    @property
    def lod(self) -> list[Array]:
        """Every level's offsets, outermost first."""
        return list(self._structure)

    @property
    def lod_level(self) -> int:
        return len(self._structure)

    @property
    def offsets(self) -> Array:
        """Where the innermost sequences start in `data`, and then its length."""
        return self._structure[-1]

    @property
    def lengths(self) -> Array:
        """The lengths of the innermost sequences."""
        offsets = as_numpy(self.offsets)
        return placed_like(self.offsets, offsets[1:] - offsets[:-1])

    def __len__(self) -> int:
        return len(self._structure[0]) - 1

    def _slice(self, levels: tuple[Array, ...], start: int, stop: int) -> Any:
        structure = []
        for level in levels:
            offsets = as_numpy(level)[start : stop + 1]
            start, stop = int(offsets[0]), int(offsets[-1])
            structure.append(placed_like(level, offsets - start))
        data = sliceable(self._elements)[start:stop]
        return self._like(data, tuple(structure)) if structure else data

    def _rows(self, start: int, stop: int) -> Any:
        return self._slice(self._structure, start, stop)

    def __getitem__(self, index: SupportsIndex | slice) -> Any:
        """A view: of a range of sequences, or of one sequence with a level less."""
        if isinstance(index, slice):
            start, stop, step = index.indices(len(self))
            if step != 1:
                raise ValueError(f"LoDTensor: a slice must have step 1, got {step}; use take")
            return self._rows(start, max(start, stop))
        position = operator.index(index)
        if not -len(self) <= position < len(self):
            raise IndexError(f"LoDTensor: index {position} is outside a batch of {len(self)}")
        position %= len(self)
        start, stop = as_numpy(self._structure[0])[position : position + 2].tolist()
        return self._slice(self._structure[1:], start, stop)

    def __iter__(self) -> Iterator[Any]:
        return (self[position] for position in range(len(self)))

    def tolist(self) -> list[Any]:
        """The batch as nested Python lists."""
        data = sliceable(self._elements)
        if layout(data).framework == "torch":
            data = tensor_move(data.detach(), framework="numpy")
        items: list[Any] = as_numpy(data).tolist()
        for level in reversed(self._structure):
            items = [items[start:stop] for start, stop in pairwise(as_numpy(level).tolist())]
        return items

    def positions(self) -> Array:
        """Each row's index in its innermost sequence."""
        from .._native.ops.masks import positions

        return positions(self)

    def to_torch(self) -> Any:
        """A jagged nested tensor over the same data."""
        return adapter("torch").from_ragged(self)

    def to_arrow(self) -> Any:
        """An Arrow large-list array over the same data. A step's axes become fixed-size lists."""
        return adapter("arrow").from_ragged(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._elements, None, self.lod)

    def __repr__(self) -> str:
        shape, dtype, *_ = layout(self._elements)
        lengths = np.array2string(as_numpy(self.lengths), separator=", ", threshold=8)
        return (
            f"LoDTensor(len={len(self)}, lod_level={self.lod_level}, shape={shape}, "
            f"dtype={dtype}, lengths={lengths})"
        )


class Padded(Structured):
    """Sequences brought to one width: `data` is (batch, width, ...), or (width, batch, ...)."""

    __slots__ = ()
    _tensormove_role = "padded"
    _structure_name = "lengths"

    def __init__(
        self, data: Array, lengths: Any, side: Side = "right", time_major: bool = False
    ) -> None:
        if side not in ("left", "right"):
            raise ValueError(f"Padded: expected side 'left' or 'right', got {side!r}")
        data = as_array(data)
        found = layout(data, "Padded")
        if len(found.shape) < 2:
            raise ValueError(f"Padded: data: expected at least two axes, got shape {found.shape}")
        count, width = found.shape[1::-1] if time_major else found.shape[:2]
        lengths = IndexReader("Padded", found.framework, found.device).lengths(
            lengths, "lengths", width
        )
        if len(lengths) != count:
            raise ValueError(f"Padded: lengths: expected {count}, got {len(lengths)}")
        self._elements, self._structure = data, (lengths,)
        self._settings = (side, bool(time_major))

    @property
    def data(self) -> Array:
        return self._elements

    @property
    def lengths(self) -> Array:
        return self._structure[0]

    @property
    def side(self) -> Side:
        """The side that the padding is on."""
        side: Side = self._settings[0]
        return side

    @property
    def time_major(self) -> bool:
        return bool(self._settings[1])

    def mask(self) -> Array:
        """A bool array over the first two axes, true on real steps."""
        from .._native.ops.masks import mask

        return mask(self)

    def unpad(self, data: Array | None = None) -> LoDTensor:
        """The real steps of the batch's own data, or of other data that is laid out alike."""
        from .._native.ops.unpadding import unpad

        if data is None:
            data = self._elements
        elif layout(as_array(data), "unpad").shape[:2] != layout(self._elements).shape[:2]:
            raise ValueError(
                f"unpad: data: expected a shape that starts {layout(self._elements).shape[:2]}, "
                f"got {layout(as_array(data)).shape}"
            )
        return unpad(data, self.lengths, side=self.side, time_major=self.time_major)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._elements, self.lengths, *self._settings)

    def __repr__(self) -> str:
        shape, dtype, *_ = layout(self._elements)
        return (
            f"Padded(shape={shape}, dtype={dtype}, side={self.side!r}, "
            f"time_major={self.time_major})"
        )
