"""Makes sure that the ranks are about to exchange the same things.

A collective whose sizes differ between ranks hangs or aborts, and so does one that a rank misses
because it has raised.
"""

import hashlib
from collections.abc import Sequence
from itertools import zip_longest
from typing import Any, TypeAlias

import numpy as np
import torch
import torch.distributed as dist

from ..values.arrays import Array
from .wire import gather_evenly, wire_device

# What the ranks must have in common, as lines of text that can be shown when they do not.
Description: TypeAlias = Sequence[str]
REFUSALS = (TypeError, ValueError, IndexError, OverflowError, MemoryError, RuntimeError)
# Three words, and a gap that keeps what follows aligned.
_HEADER_NBYTES = 64


def member_group(operator: str, group: Any) -> Any:
    if not dist.is_initialized():
        raise RuntimeError(f"{operator}: call torch.distributed.init_process_group first")
    if dist.get_rank(group) < 0:
        raise ValueError(f"{operator}: rank {dist.get_rank()} is not in the group")
    return dist.group.WORLD if group is None else group


def digest_of(description: Description) -> int:
    digest = hashlib.blake2b("\n".join(description).encode(), digest_size=8).digest()
    return int.from_bytes(digest, signed=True)


def _disagreement(operator: str, group: Any, own: Description | Exception) -> Exception:
    reports: list[Any] = [None] * group.size()
    report = own
    if isinstance(own, Exception):
        report = next(kind(str(own)) for kind in REFUSALS if isinstance(own, kind))
    dist.all_gather_object(reports, report, group)
    if isinstance(own, Exception):
        return own
    ranks = dist.get_process_group_ranks(group)
    for rank, report in zip(ranks, reports, strict=True):
        if isinstance(report, Exception):
            return type(report)(f"{report} (on rank {rank})")
    rank, first, other = next(
        (rank, first, other)
        for rank, report in zip(ranks, reports, strict=True)
        for first, other in zip_longest(reports[0], report, fillvalue="nothing more")
        if first != other
    )
    return ValueError(
        f"{operator}: the ranks differ: rank {ranks[0]} has {first}, but rank {rank} has {other}"
    )


def agree(
    operator: str, group: Any, own: Description | Exception, message: Array = None, room: int = 0
) -> tuple[list[int], Array]:
    """Raises on every rank unless all have one description.

    Returns the size of each rank's `message` of bytes, and a row of `room` bytes for each, which
    holds the message if it fits. All ranks give the same `room`.
    """
    size = 0 if message is None else len(message)
    header = [1, 0, 0] if isinstance(own, Exception) else [0, digest_of(own), size]
    words = np.zeros((_HEADER_NBYTES + room) // 8, np.int64)
    words[:3] = header
    envelope = torch.from_numpy(words.view(np.uint8)).to(wire_device(group))
    if 0 < size <= room:
        envelope[_HEADER_NBYTES : _HEADER_NBYTES + size] = message
    received = gather_evenly(envelope, group)
    refusals, digests, sizes = received.view(torch.int64)[:, :3].T.tolist()
    if any(refusals) or len(set(digests)) > 1:
        raise _disagreement(operator, group, own)
    return sizes, received[:, _HEADER_NBYTES:]
