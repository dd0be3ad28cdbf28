from typing import Any, SupportsIndex

from ...annotations import Casting, DTypeRequest, Framework, Side
from ...values.ragged import Padded

def pad(
    x: Any,
    value: Any = 0,
    *,
    length: SupportsIndex | None = None,
    max_length: SupportsIndex | None = None,
    multiple_of: SupportsIndex = 1,
    side: Side = "right",
    time_major: bool = False,
    out: Any = None,
    dtype: DTypeRequest = None,
    device: object = None,
    framework: Framework | None = None,
    casting: Casting = "same_kind",
    stream: object = None,
) -> Padded:
    """A `Padded` batch of a `LoDTensor`'s innermost sequences, or of a list of sequences.

    `max_length` first cuts longer sequences, keeping their start. The width is then `length`, or
    the longest, rounded up to `multiple_of`. `value` is a number or one step.
    """
