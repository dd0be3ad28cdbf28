"""`VarDesc`: what is known of a value before it exists."""

import operator
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, ClassVar, SupportsIndex, TypeAlias

from ..dtypes import DType, as_dtype

KINDS = ("tensor", "lod_tensor", "lod_tensor_array", "selected_rows", "sparse_matrix", "tuple")
MAX_RANK = 32

# An unknown extent is -1, and an unknown rank is None.
Shape: TypeAlias = tuple[int, ...] | None


def _as_extent(extent: Any) -> Any:
    """An integer. Torch's symbolic ones stay as they are, so that one graph serves every size."""
    return extent if type(extent).__name__ == "SymInt" else operator.index(extent)


def as_shape(extents: Iterable[SupportsIndex] | None) -> Shape:
    if extents is None:
        return None
    shape: tuple[Any, ...] = tuple(extents)
    for extent in shape:
        if type(extent) is not int or extent < -1:
            shape = tuple(map(_as_extent, shape))
            if shape == (-2,):
                return None
            if any(each < -1 for each in shape):
                raise ValueError(f"expected extents of 0 or more, or -1 for unknown, got {shape}")
            break
    if len(shape) > MAX_RANK:
        raise ValueError(f"expected a rank of at most {MAX_RANK}, got {len(shape)}")
    return shape


def extents_agree(a: int, b: int) -> bool:
    return a == b or a < 0 or b < 0


def shapes_agree(a: Shape, b: Shape) -> bool:
    """Whether two shapes could be the same."""
    return a is None or b is None or (len(a) == len(b) and all(map(extents_agree, a, b)))


@dataclass(frozen=True, init=False, repr=False)
class VarDesc:
    """A value's kind, shape, dtype and depth, any part of which may be unknown.

    A ragged value has the shape of its data. A "lod_tensor_array" has what its items share.
    A "tuple" has `items` instead.
    """

    _tensormove_role: ClassVar[str] = "description"

    kind: str
    shape: Shape
    dtype: DType | None
    lod_level: int
    items: tuple["VarDesc", ...]

    def __init__(
        self,
        kind: str = "tensor",
        shape: Iterable[SupportsIndex] | None = None,
        dtype: object = None,
        lod_level: int = 0,
        items: Iterable["VarDesc"] = (),
    ) -> None:
        shape, items, lod_level = as_shape(shape), tuple(items), operator.index(lod_level)
        if kind not in KINDS:
            raise ValueError(f"VarDesc: expected a kind among {KINDS}, got {kind!r}")
        if lod_level < 0 or (lod_level and not kind.startswith("lod_tensor")):
            raise ValueError(f"VarDesc: a {kind} cannot have lod_level {lod_level}")
        if items and (kind != "tuple" or not all(isinstance(item, VarDesc) for item in items)):
            raise TypeError("VarDesc: only a tuple has items, and each is a VarDesc")
        if shape is not None and (
            (kind in ("lod_tensor", "selected_rows") and not shape)
            or (kind == "sparse_matrix" and len(shape) != 2)
        ):
            raise ValueError(f"VarDesc: a {kind} cannot have shape {shape}")
        self.__dict__.update(
            kind=kind,
            shape=shape,
            dtype=None if dtype is None else as_dtype(dtype),
            lod_level=max(lod_level, int(kind == "lod_tensor")),
            items=items,
        )

    def agrees_with(self, other: "VarDesc") -> bool:
        """Whether one value could fit both descriptions."""
        is_vague_array = self.kind == "lod_tensor_array" and None in (self.shape, other.shape)
        return (
            self.kind == other.kind
            and (self.lod_level == other.lod_level or is_vague_array)
            and (self.dtype is None or other.dtype is None or self.dtype == other.dtype)
            and shapes_agree(self.shape, other.shape)
            and len(self.items) == len(other.items)
            and all(map(VarDesc.agrees_with, self.items, other.items))
        )

    def mismatch(self, found: object) -> type[Exception]:
        """The error for something that does not agree: one of type, unless only sizes differ."""
        if not isinstance(found, VarDesc) or found.kind != self.kind:
            return TypeError
        is_known = self.dtype is not None and found.dtype is not None
        return TypeError if is_known and self.dtype != found.dtype else ValueError

    def __reduce__(self) -> tuple[Any, ...]:
        dtype = None if self.dtype is None else self.dtype.name
        return VarDesc, (self.kind, self.shape, dtype, self.lod_level, self.items)

    def __str__(self) -> str:
        if self.kind == "tuple":
            return f"tuple({', '.join(map(str, self.items))})"
        dtype = "?" if self.dtype is None else self.dtype
        shape = "..." if self.shape is None else ", ".join(map(str, self.shape))
        depth = f" lod_level={self.lod_level}" if self.lod_level else ""
        return f"{self.kind} {dtype}[{shape}]{depth}"

    def __repr__(self) -> str:
        if self.kind == "tuple":
            return f"VarDesc('tuple', items={self.items})"
        dtype = None if self.dtype is None else self.dtype.name
        depth = f", lod_level={self.lod_level}" if self.lod_level else ""
        return f"VarDesc({self.kind!r}, {self.shape}, {dtype!r}{depth})"
