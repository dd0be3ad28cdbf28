"""For PyTorch's data loaders."""

from collections.abc import Iterable, Mapping
from typing import Any

from ._native.ops import collating
from .annotations import Casting, DTypeRequest


def collate(
    samples: Iterable[Any],
    *,
    pad: Mapping[Any, Any] | None = None,
    ragged: Iterable[Any] = (),
    dtype: DTypeRequest = None,
    device: object = None,
    casting: Casting = "same_kind",
    stream: object = None,
) -> Any:
    """`tensormove.collate` with torch results, to pass as `collate_fn`.

    Give it options with `functools.partial`, which spawned workers can unpickle.
    """
    return collating.collate(
        samples,
        pad=pad,
        ragged=ragged,
        dtype=dtype,
        device=device,
        framework="torch",
        casting=casting,
        stream=stream,
    )
