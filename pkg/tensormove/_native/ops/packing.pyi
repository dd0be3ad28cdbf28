from collections.abc import Iterable
from typing import Any

from ...annotations import Casting, DTypeRequest, Framework
from ...values.ragged import LoDTensor

def pack(
    sequences: Iterable[Any],
    *,
    dtype: DTypeRequest = None,
    device: object = None,
    framework: Framework | None = None,
    casting: Casting = "same_kind",
    stream: object = None,
) -> LoDTensor:
    """A `LoDTensor` of arrays, or of lists of numbers. Each further nesting is a further level."""
