"""Where a group takes its messages, and the quickest of torch's collectives for each exchange."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.distributed as dist

import tensormove as tm

from ..values.arrays import Array

# gloo's all-reduce goes round a ring twice, and waits at each step. Up to these limits, sending
# every rank the whole message at once takes a quarter of its time.
_MOST_RANKS_AT_ONCE = 8
MOST_NBYTES_AT_ONCE = 2 << 20


def wire_device(group: Any, device: str = "cpu") -> str:
    """Where a group takes data that is on a device.

    NCCL takes none on the host. gloo would only copy a GPU's to the host, which we do ourselves.
    """
    backends = dict(pair.split(":") for pair in dist.get_backend_config(group).split(","))
    if device != "cpu" and backends.get("cuda", "gloo") != "gloo":
        return device
    return "cpu" if "cpu" in backends else f"cuda:{torch.cuda.current_device()}"


def new_buffer(count: int, dtype: Any, device: str) -> Array:
    """On the host it comes from the pool, whose pages need not be faulted in again."""
    if device == "cpu":
        return tm.empty(count, dtype).torch()
    return torch.empty(count, dtype=dtype, device=device)


def _goes_at_once(message: Array, group: Any) -> bool:
    size = group.size()
    is_small = size <= _MOST_RANKS_AT_ONCE and size * message.nbytes <= MOST_NBYTES_AT_ONCE
    return bool(is_small and message.is_cpu)


def gather_evenly(message: Array, group: Any) -> Array:
    """A row for each rank's message. All are bytes, and of one size."""
    received = message.new_empty(group.size(), len(message))
    if _goes_at_once(message, group):
        dist.all_to_all_single(received, message.expand_as(received).contiguous(), group=group)
    else:
        dist.all_gather(list(received), message, group)
    return received


def gather_unevenly(message: Array, sizes: Sequence[int], group: Any) -> list[Array]:
    """Each rank's bytes. An all-gather would pad them to the longest, and on gloo copy them."""
    messages = [
        message if rank == group.rank() else new_buffer(size, torch.uint8, str(message.device))
        for rank, size in enumerate(sizes)
    ]
    broadcast_all(messages, dist.get_process_group_ranks(group), group)
    return messages


def broadcast_all(messages: Sequence[Array], sources: Sequence[int], group: Any) -> None:
    # As bytes, since the back ends know few dtypes.
    transfers = [
        dist.broadcast(message.view(torch.uint8), source, group, async_op=True)
        for message, source in zip(messages, sources, strict=True)
    ]
    for transfer in transfers:
        transfer.wait()


def sum_over_ranks(messages: Sequence[Array], group: Any) -> None:
    """In place, for contiguous tensors of one axis."""
    transfers = []
    for message in messages:
        if not _goes_at_once(message, group):
            transfers.append(dist.all_reduce(message, group=group, async_op=True))
            continue
        # In rank order, so that every rank gets the same bits.
        first, *others = gather_evenly(message.view(torch.uint8), group).view(message.dtype)
        message.copy_(first)
        for other in others:
            message.add_(other)
    for transfer in transfers:
        transfer.wait()
