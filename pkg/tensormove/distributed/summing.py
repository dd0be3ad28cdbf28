"""Sums messages over the ranks, by whichever of torch's collectives is quicker."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.distributed as dist

from ..values.arrays import Array

# gloo's all-reduce goes round a ring twice, and waits at each step. Up to these limits, sending
# every rank the whole message at once takes a quarter of its time.
_MOST_RANKS_AT_ONCE = 8
_MOST_NBYTES_AT_ONCE = 2 << 20


def _sum_at_once(message: Array, group: Any) -> None:
    sent = message.expand(group.size(), -1).contiguous()
    received = torch.empty_like(sent)
    dist.all_to_all_single(received.view(torch.uint8), sent.view(torch.uint8), group=group)
    # In rank order, so that every rank gets the same bits.
    first, *others = received.unbind()
    message.copy_(first)
    for other in others:
        message.add_(other)


def sum_over_ranks(messages: Sequence[Array], group: Any) -> None:
    """In place, for contiguous tensors of one axis."""
    size, transfers = group.size(), []
    for message in messages:
        is_small = size <= _MOST_RANKS_AT_ONCE and size * message.nbytes <= _MOST_NBYTES_AT_ONCE
        if is_small and message.is_cpu:
            _sum_at_once(message, group)
        else:
            transfers.append(dist.all_reduce(message, group=group, async_op=True))
    for transfer in transfers:
        transfer.wait()
