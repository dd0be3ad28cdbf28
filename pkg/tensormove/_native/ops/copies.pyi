from typing import Any

from ...annotations import Casting, DTypeRequest, Framework, Operand

def assign(
    src: Any,
    *,
    keep_ties: bool = False,
    scale: Operand | None = None,
    shift: Operand | None = None,
    dtype: DTypeRequest = None,
    device: object = None,
    framework: Framework | None = None,
    casting: Casting = "same_kind",
    stream: object = None,
) -> Any:
    """A deep copy of any value or tree, `src * scale + shift`, in new C-contiguous storage.

    With `keep_ties`, leaves that were one view stay one.
    """

def tensor_move(
    x: Any,
    *,
    dtype: DTypeRequest = None,
    device: object = None,
    framework: Framework | None = None,
    casting: Casting = "same_kind",
    stream: object = None,
) -> Any:
    """A copy of one dense value, in new C-contiguous storage."""
