from typing import Any

from ...annotations import Casting, DTypeRequest, Framework, Indices, Operand

def take(
    src: Any,
    index: Indices,
    *,
    out: Any = None,
    scale: Operand | None = None,
    shift: Operand | None = None,
    dtype: DTypeRequest = None,
    device: object = None,
    framework: Framework | None = None,
    casting: Casting = "same_kind",
    stream: object = None,
    validate: bool = True,
) -> Any:
    """The rows, or sequences, of a value or tree at `index`, times `scale` plus `shift`.

    For dense values `index` may have any shape, be ragged, or be a tuple of arrays for the
    leading axes. Negative indices are refused.
    """
