from typing import Any, Literal

from ...annotations import Casting, DTypeRequest, Framework

def to_sparse(
    x: Any,
    format: Literal["csr", "csc", "rows"] = "csr",
    *,
    dtype: DTypeRequest = None,
    device: object = None,
    framework: Framework | None = None,
    casting: Casting = "same_kind",
    stream: object = None,
) -> Any:
    """The nonzero entries as a `SparseMatrix` ("csr" or "csc"), or rows as `SelectedRows` ("rows").

    A `SparseMatrix` is converted to the format, with its entries as they are.
    """
