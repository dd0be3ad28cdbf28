"""SciPy's compressed sparse matrices."""

from typing import Any

import scipy.sparse

from ..values.arrays import as_numpy
from ..values.sparse import SparseMatrix


def wrap(matrix: Any) -> SparseMatrix:
    if matrix.format not in ("csr", "csc") or matrix.ndim != 2:
        raise TypeError(
            f"wrap: expected a CSR or CSC matrix, got {type(matrix).__name__} of shape "
            f"{matrix.shape}; convert it with .tocsr()"
        )
    # SciPy may keep spare room after the entries.
    count = matrix.indptr[-1]
    has_spare_room = 0 <= count < len(matrix.data)
    indices = matrix.indices[:count] if has_spare_room else matrix.indices
    values = matrix.data[:count] if has_spare_room else matrix.data
    return SparseMatrix(matrix.indptr, indices, values, matrix.shape, matrix.format)


def from_matrix(matrix: SparseMatrix) -> Any:
    # SciPy's own loops trust the indices.
    matrix = SparseMatrix(*matrix.__reduce__()[1])
    cls = scipy.sparse.csr_array if matrix.format == "csr" else scipy.sparse.csc_array
    indptr, indices, values = map(as_numpy, matrix._with_values())
    result = cls((values, indices, indptr), shape=matrix.shape)
    # SciPy sorts and merges in place when it sees fit, which must not reach our arrays.
    return result if result.has_canonical_format else result.copy()
