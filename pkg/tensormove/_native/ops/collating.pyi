from collections.abc import Iterable, Mapping
from typing import Any

from ...annotations import Casting, DTypeRequest, Framework

def collate(
    samples: Iterable[Any],
    *,
    pad: Mapping[Any, Any] | None = None,
    ragged: Iterable[Any] = (),
    dtype: DTypeRequest = None,
    device: object = None,
    framework: Framework | None = None,
    casting: Casting = "same_kind",
    stream: object = None,
) -> Any:
    """Turns a list of like trees into a tree of batches. Leaves are stacked, strings listed.

    `pad` maps a key to its pad value, or to a dict of `pad`'s arguments, and gives `Padded`.
    Keys in `ragged` give `LoDTensor`s. A key is a top-level name or position, or a tuple path.
    """
