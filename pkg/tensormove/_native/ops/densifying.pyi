from typing import Any

from ...annotations import Casting, DTypeRequest, Framework

def to_dense(
    x: Any,
    *,
    dtype: DTypeRequest = None,
    device: object = None,
    framework: Framework | None = None,
    casting: Casting = "same_kind",
    stream: object = None,
    validate: bool = True,
) -> Any:
    """A sparse value as a dense array. Repeated entries are summed."""
