"""Uploads batches on a CUDA stream of their own, so that the copies overlap a model's kernels."""

from collections.abc import Callable
from typing import Any

import torch

from .._native.ops.copies import assign
from .._native.read.trees import TreeLayout
from ..registry.describing import is_plain
from ..values.structured import arrays_of

has_cuda = torch.cuda.is_available


def _is_torch_on_host(leaf: Any) -> bool:
    last = arrays_of(leaf)[-1]
    return isinstance(last, torch.Tensor) and not last.is_cuda


class SideStream:
    def __init__(self, device: str) -> None:
        # The current device belongs to the thread, so "cuda" is settled in the consumer's.
        self._stream = torch.cuda.Stream(device)
        self._device = str(self._stream.device)

    def upload(self, batch: Any) -> Callable[[], Any]:
        """Starts the copies, and returns what makes them safe to use in the consumer's thread."""
        tree = TreeLayout(batch, "prefetch", "batch")
        leaves = tree.leaves()
        events = []
        # Only torch's allocator can be told that memory changes streams, and a source on a GPU may
        # still be being written on this thread's own stream. So other leaves stay on that one.
        aside = [at for at, leaf in enumerate(leaves) if _is_torch_on_host(leaf)]
        others = [at for at, leaf in enumerate(leaves) if at not in aside and not is_plain(leaf)]
        own_stream = torch.cuda.current_stream(self._device)
        for stream, places in ((self._stream, aside), (own_stream, others)):
            if places:
                with torch.cuda.stream(stream):
                    copies = assign([leaves[at] for at in places], device=self._device)
                events.append(stream.record_event())
                for at, copy in zip(places, copies, strict=True):
                    leaves[at] = copy
        uploaded = tree.rebuild(leaves)

        def deliver() -> Any:
            consumer = torch.cuda.current_stream(self._device)
            for event in events:
                consumer.wait_event(event)
            for array in (array for leaf in leaves for array in arrays_of(leaf)):
                if isinstance(array, torch.Tensor):
                    array.record_stream(consumer)
            return uploaded

        return deliver
