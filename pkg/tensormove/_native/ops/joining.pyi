from collections.abc import Iterable
from typing import Any, SupportsIndex

from ...annotations import Casting, DTypeRequest, Framework, Operand

def stack(
    values: Iterable[Any],
    axis: SupportsIndex = 0,
    *,
    out: Any = None,
    scale: Operand | None = None,
    shift: Operand | None = None,
    dtype: DTypeRequest = None,
    device: object = None,
    framework: Framework | None = None,
    casting: Casting = "same_kind",
    stream: object = None,
) -> Any:
    """Joins dense values of one shape along a new axis; trees, leaf by leaf."""

def concat(
    values: Iterable[Any],
    axis: SupportsIndex = 0,
    *,
    out: Any = None,
    dtype: DTypeRequest = None,
    device: object = None,
    framework: Framework | None = None,
    casting: Casting = "same_kind",
    stream: object = None,
) -> Any:
    """Joins dense values along an axis, or ragged and sparse ones along the first; trees too."""
