from typing import Any, SupportsFloat, TypeVar

from ...annotations import Casting, Operand

T = TypeVar("T")

def copy_to(
    dst: T,
    src: Any,
    *,
    scale: Operand | None = None,
    shift: Operand | None = None,
    casting: Casting = "same_kind",
    stream: object = None,
    validate: bool = True,
) -> T:
    """Sets `dst = src * scale + shift`, leaf by leaf, and returns `dst`."""

def add_to(
    dst: T,
    src: Any,
    *,
    scale: Operand | None = None,
    casting: Casting = "same_kind",
    stream: object = None,
    validate: bool = True,
) -> T:
    """Does `dst += src * scale`, leaf by leaf, and returns `dst`."""

def lerp_to(
    dst: T,
    src: Any,
    weight: SupportsFloat,
    *,
    casting: Casting = "same_kind",
    stream: object = None,
) -> T:
    """Does `dst += weight * (src - dst)` and returns `dst`. Integer and bool leaves are copied."""
