from typing import Any, Literal, TypeVar

from ...annotations import Casting, Indices

T = TypeVar("T")

def scatter_to(
    dst: T,
    index: Indices,
    src: Any,
    *,
    mode: Literal["assign", "add"] = "assign",
    casting: Casting = "same_kind",
    stream: object = None,
    validate: bool = True,
) -> T:
    """Writes the rows of `src` to the rows `index` of `dst`, and returns `dst`.

    Where an index repeats the last row wins, or with `mode="add"` they all add.
    """
