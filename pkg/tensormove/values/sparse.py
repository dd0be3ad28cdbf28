"""Sparse values: a few rows of a tall array, and compressed matrices."""

import operator
from collections.abc import Sequence
from typing import Any, SupportsIndex

import numpy as np

from .._native.index.tables import IndexReader
from ..dtypes import DType
from .arrays import Array, as_array, layout
from .structured import Structured


def _extent(value: SupportsIndex, where: str) -> int:
    extent = operator.index(value)
    if not 0 <= extent < 2**63:
        raise ValueError(f"{where}: expected an extent from 0 to 2**63 - 1, got {extent}")
    return extent


class SelectedRows(Structured):
    """Row `rows[i]` of an array of `height` rows is `value[i]`; the others are zero.

    Rows need not be sorted, and a repeated row means the sum.
    """

    __slots__ = ()
    _tensormove_role = "selected_rows"
    _structure_name = "rows"

    def __init__(self, rows: Any, value: Array, height: SupportsIndex) -> None:
        value = as_array(value)
        found = layout(value, "SelectedRows", "value")
        height = _extent(height, "SelectedRows: height")
        rows = IndexReader("SelectedRows", found.framework).indices(rows, "rows", height)
        if found.shape[:1] != (len(rows),):
            raise ValueError(
                f"SelectedRows: value: expected {len(rows)} rows, got shape {found.shape}"
            )
        self._elements, self._structure, self._settings = value, (rows,), (height,)

    @property
    def rows(self) -> Array:
        return self._structure[0]

    @property
    def value(self) -> Array:
        return self._elements

    @property
    def height(self) -> int:
        return int(self._settings[0])

    @property
    def shape(self) -> tuple[int, ...]:
        return (self._settings[0], *layout(self._elements).shape[1:])

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.rows, self.value, self.height)

    def __repr__(self) -> str:
        return f"SelectedRows(shape={self.shape}, dtype={self.dtype}, rows={len(self.rows)})"


class SparseMatrix(Structured):
    """A matrix in compressed sparse row ("csr") or column ("csc") format.

    `values=None` means all ones. Entries need not be sorted, and a repeated one means the sum.
    """

    __slots__ = ()
    _tensormove_role = "sparse_matrix"
    _structure_name = "indptr or indices"

    def __init__(
        self,
        indptr: Any,
        indices: Any,
        values: Array | None,
        shape: Sequence[SupportsIndex],
        format: str = "csr",
    ) -> None:
        if format not in ("csr", "csc"):
            raise ValueError(f"SparseMatrix: expected format 'csr' or 'csc', got {format!r}")
        extents = tuple(_extent(extent, "SparseMatrix: shape") for extent in shape)
        if len(extents) != 2:
            raise ValueError(f"SparseMatrix: shape: expected two extents, got {extents}")
        major, minor = extents if format == "csr" else extents[::-1]
        values = as_array(values)
        if values is None:
            found = layout(as_array(indices), "SparseMatrix", "indices")
        else:
            found = layout(values, "SparseMatrix", "values")
        reader = IndexReader("SparseMatrix", found.framework)
        indices = reader.indices(indices, "indices", minor, keeps_int32=True)
        indptr = reader.offsets(indptr, "indptr", len(indices), keeps_int32=True)
        if len(indptr) != major + 1:
            raise ValueError(
                f"SparseMatrix: indptr: expected {major + 1} offsets, got {len(indptr)}"
            )
        if found.shape != (len(indices),):
            raise ValueError(
                f"SparseMatrix: values: expected shape ({len(indices)},), got {found.shape}"
            )
        self._elements, self._structure = values, (indptr, indices)
        self._settings = (extents, format)

    @property
    def indptr(self) -> Array:
        return self._structure[0]

    @property
    def indices(self) -> Array:
        return self._structure[1]

    @property
    def values(self) -> Array | None:
        return self._elements

    @property
    def shape(self) -> tuple[int, int]:
        shape: tuple[int, int] = self._settings[0]
        return shape

    @property
    def format(self) -> str:
        format: str = self._settings[1]
        return format

    @property
    def dtype(self) -> DType:
        """The values' dtype; float32 if there are none."""
        return np.dtype("float32") if self._elements is None else super().dtype

    @property
    def nnz(self) -> int:
        return len(self.indices)

    @property
    def T(self) -> "SparseMatrix":
        """The transpose, as a view in the other format."""
        transposed = self._like(self._elements, self._structure)
        transposed._settings = (self.shape[::-1], "csc" if self.format == "csr" else "csr")
        return transposed

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (*self._structure, self._elements, *self._settings)

    def __repr__(self) -> str:
        values = "values=None" if self.values is None else f"dtype={self.dtype}"
        return f"SparseMatrix(shape={self.shape}, format={self.format!r}, nnz={self.nnz}, {values})"
