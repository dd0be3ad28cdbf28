from typing import Any

from ...annotations import Casting, DTypeRequest, Framework
from ...values.flat import Flat

def flatten(
    tree: Any,
    *,
    dtype: DTypeRequest = None,
    device: object = None,
    framework: Framework | None = None,
    casting: Casting = "same_kind",
    stream: object = None,
) -> Flat:
    """Copies a tree into one 1-D buffer. Returns the buffer, and the tree as views of it.

    Leaves of one dtype are packed tight. Mixed dtypes give a buffer of bytes, each leaf aligned.
    """
