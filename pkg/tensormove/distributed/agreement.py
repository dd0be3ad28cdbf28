"""Makes sure that the ranks are about to exchange the same things.

A collective whose sizes differ between ranks hangs or aborts, and so does one that a rank misses
because it has raised.
"""

import hashlib
from collections.abc import Sequence
from itertools import zip_longest
from typing import Any, TypeAlias

import torch
import torch.distributed as dist

from .summing import sum_over_ranks

# What the ranks must have in common, as lines of text that can be shown when they do not.
Description: TypeAlias = Sequence[str]
REFUSALS = (TypeError, ValueError, IndexError, OverflowError, MemoryError)


def member_group(operator: str, group: Any) -> Any:
    if not dist.is_initialized():
        raise RuntimeError(f"{operator}: call torch.distributed.init_process_group first")
    if dist.get_rank(group) < 0:
        raise ValueError(f"{operator}: rank {dist.get_rank()} is not in the group")
    return dist.group.WORLD if group is None else group


def wire_device(group: Any, device: str = "cpu") -> str:
    """Where a group takes data that is on a device. NCCL takes none on the host."""
    if device == "cpu" and dist.get_backend(group) == dist.Backend.NCCL:
        return f"cuda:{torch.cuda.current_device()}"
    return device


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


def agree(operator: str, group: Any, own: Description | Exception, count: int = 0) -> list[int]:
    """Raises on every rank unless all have one description. Returns each rank's `count`."""
    is_refused = isinstance(own, Exception)
    header = [is_refused, 0 if isinstance(own, Exception) else digest_of(own), count]
    table = [[0] * len(header)] * group.size()
    table[group.rank()] = header
    # A sum of rows that are zero but for one rank's is an all-gather.
    headers = torch.tensor(table, dtype=torch.int64, device=wire_device(group))
    sum_over_ranks([headers.view(-1)], group)
    refusals, digests, counts = zip(*headers.tolist(), strict=True)
    if any(refusals) or len(set(digests)) > 1:
        raise _disagreement(operator, group, own)
    return list(counts)
