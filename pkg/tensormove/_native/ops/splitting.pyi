from typing import Any, SupportsIndex

from ...annotations import Casting, DTypeRequest, Framework, Indices

def split(
    value: Any,
    *,
    sizes: Indices,
    axis: SupportsIndex = 0,
    dtype: DTypeRequest = None,
    device: object = None,
    framework: Framework | None = None,
    casting: Casting = "same_kind",
    stream: object = None,
) -> list[Any]:
    """A list of consecutive parts of a value or tree, as views.

    `SelectedRows` are cut by height, with their rows rebased. They are copied, as is anything
    for which `dtype`, `framework` or another `device` is given.
    """
