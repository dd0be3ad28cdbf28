from typing import Any

from ...annotations import Casting, DTypeRequest, Framework, Indices, Side
from ...values.ragged import LoDTensor

def unpad(
    data: Any,
    lengths: Indices,
    *,
    side: Side = "right",
    time_major: bool = False,
    dtype: DTypeRequest = None,
    device: object = None,
    framework: Framework | None = None,
    casting: Casting = "same_kind",
    stream: object = None,
) -> LoDTensor:
    """The real steps of a padded batch, as a one-level `LoDTensor`."""
