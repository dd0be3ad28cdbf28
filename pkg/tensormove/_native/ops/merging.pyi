from typing import Any

from ...annotations import Casting, DTypeRequest, Framework
from ...values.sparse import SelectedRows

def merge_rows(
    x: Any,
    *,
    dtype: DTypeRequest = None,
    device: object = None,
    framework: Framework | None = None,
    casting: Casting = "same_kind",
    stream: object = None,
    validate: bool = True,
) -> SelectedRows:
    """One `SelectedRows`, or a list of them, with unique ascending rows and duplicates summed."""
