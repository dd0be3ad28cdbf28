from collections.abc import Iterable
from typing import Any

from ...annotations import Casting, DTypeRequest, Framework, Indices
from ...values.collections import LoDTensorArray
from ...values.ragged import LoDTensor

def to_steps(
    x: Any,
    *,
    dtype: DTypeRequest = None,
    device: object = None,
    framework: Framework | None = None,
    casting: Casting = "same_kind",
    stream: object = None,
) -> LoDTensorArray:
    """A `LoDTensorArray` whose item t holds step t of each sequence that has one, longest first."""

def from_steps(
    steps: Iterable[Any],
    lengths: Indices,
    *,
    dtype: DTypeRequest = None,
    device: object = None,
    framework: Framework | None = None,
    casting: Casting = "same_kind",
    stream: object = None,
) -> LoDTensor:
    """The inverse of `to_steps`, given the outermost lengths in their original order."""
