"""Sparse values: a few rows of a tall array, and compressed matrices."""

import operator
from collections.abc import Sequence
from typing import Any, Literal, SupportsIndex

import numpy as np

from .._native.index.tables import IndexReader
from ..dtypes import DType
from ..frameworks import adapter
from .arrays import Array, as_array, as_numpy, layout, placed_like, sliceable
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
        rows = IndexReader("SelectedRows", found.framework, found.device).indices(
            rows, "rows", height
        )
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

    def to_torch(self) -> Any:
        """A sparse COO tensor over the same values, marked coalesced if the rows are merged."""
        return adapter("torch").from_rows(self)

    def _is_merged(self) -> bool:
        numbers = as_numpy(self.rows)
        return bool((numbers[1:] > numbers[:-1]).all())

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
        reader = IndexReader("SparseMatrix", found.framework, found.device)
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
    def format(self) -> Literal["csr", "csc"]:
        format: Literal["csr", "csc"] = self._settings[1]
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

    def to_format(self, format: Literal["csr", "csc"]) -> "SparseMatrix":
        """The matrix as "csr" or "csc": itself if it is so already, else a copy."""
        from .._native.ops.compressing import to_sparse

        if format not in ("csr", "csc"):
            raise ValueError(f"to_format: expected 'csr' or 'csc', got {format!r}")
        return self if format == self.format else to_sparse(self, format)

    def to_scipy(self) -> Any:
        """A SciPy array, over the same values if the entries are sorted and merged."""
        return adapter("scipy").from_matrix(self)

    def to_torch(self) -> Any:
        """A torch tensor, over the same values if the entries are sorted and merged."""
        return adapter("torch").from_matrix(self)

    def _with_values(self) -> tuple[Array, Array, Array]:
        values = self.values
        if values is None:
            values = placed_like(self.indices, np.ones(self.nnz, self.dtype))
        return self.indptr, self.indices, values

    def _canonical(self) -> "SparseMatrix":
        """The matrix, checked afresh, with each line's entries ascending and unique."""
        from .._native.ops.gathering import take
        from .._native.ops.merging import merge_rows

        matrix = SparseMatrix(*self.__reduce__()[1])
        indptr, indices = as_numpy(matrix.indptr), as_numpy(matrix.indices)
        starts = np.zeros(self.nnz + 1, bool)
        starts[indptr] = True
        if (starts[1:-1] | (indices[1:] > indices[:-1])).all():
            return matrix
        order = np.lexsort((indices, np.cumsum(starts[:-1])))
        indices, values = indices[order], take(matrix._with_values()[2], order)
        starts[1:-1] |= indices[1:] != indices[:-1]
        numbers = np.concatenate([[0], np.cumsum(starts[:-1])])
        merged = merge_rows(SelectedRows(numbers[1:] - 1, values, self.nnz)).value
        indptr = numbers[indptr].astype(indptr.dtype)
        return SparseMatrix(indptr, indices[starts[:-1]], merged, self.shape, self.format)

    def _rows(self, start: int, stop: int) -> "SparseMatrix":
        """A view of some rows of a CSR matrix."""
        indptr = as_numpy(self.indptr)[start : stop + 1]
        entries = slice(int(indptr[0]), int(indptr[-1]))
        values = None if self.values is None else sliceable(self.values)[entries]
        shape = (stop - start, self.shape[1])
        return SparseMatrix(indptr - indptr[0], sliceable(self.indices)[entries], values, shape)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (*self._structure, self._elements, *self._settings)

    def __repr__(self) -> str:
        values = "values=None" if self.values is None else f"dtype={self.dtype}"
        return f"SparseMatrix(shape={self.shape}, format={self.format!r}, nnz={self.nnz}, {values})"
