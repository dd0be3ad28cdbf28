from typing import Any, Literal, SupportsIndex

from ...annotations import Casting, DTypeRequest, Framework
from ...values.sparse import SelectedRows

def lookup(
    table: Any,
    ids: Any,
    *,
    reduce: Literal["sum", "mean"] = "sum",
    dtype: DTypeRequest = None,
    device: object = None,
    framework: Framework | None = None,
    casting: Casting = "same_kind",
    stream: object = None,
    validate: bool = True,
) -> Any:
    """The "sum" or "mean" of the table's rows for each sequence of ragged `ids`; zeros if empty."""

def lookup_grad(
    grad: Any,
    ids: Any,
    height: SupportsIndex,
    *,
    reduce: Literal["sum", "mean"] = "sum",
    dtype: DTypeRequest = None,
    device: object = None,
    framework: Framework | None = None,
    casting: Casting = "same_kind",
    stream: object = None,
    validate: bool = True,
) -> SelectedRows:
    """The gradient of `lookup` for a table of `height` rows, as merged `SelectedRows`."""
