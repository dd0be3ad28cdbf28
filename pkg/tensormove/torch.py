"""For PyTorch's data loaders."""

from collections.abc import Iterable
from typing import Any

from ._native.ops import collating


def collate(samples: Iterable[Any], **options: Any) -> Any:
    """`tensormove.collate` with torch results, to pass as `collate_fn`.

    Give it options with `functools.partial`, which spawned workers can unpickle.
    """
    return collating.collate(samples, framework="torch", **options)
