"""Uploads batches on a CUDA stream of their own, so that the copies overlap a model's kernels."""

from collections.abc import Callable
from typing import Any

import torch

from .._native.ops.copies import assign
from .._native.read.trees import TreeLayout
from ..registry.describing import is_plain
from ..values.arrays import Array, layout
from ..values.structured import arrays_of
from .foreign import own_kind

has_cuda = torch.cuda.is_available


def _arrays_in(leaves: list[Any]) -> list[Array]:
    return [array for leaf in leaves for array in arrays_of(own_kind(leaf)) if not is_plain(array)]


class SideStream:
    def __init__(self, device: str) -> None:
        self._device, self._stream = device, torch.cuda.Stream(device)

    def upload(self, batch: Any) -> Callable[[], Any]:
        """Starts the copies, and returns what makes them safe to use in the consumer's thread."""
        tree = TreeLayout(batch, "prefetch", "batch")
        # A source on the GPU may still be being written. Otherwise this would wait for the model.
        if any(layout(array, "prefetch").device != "cpu" for array in _arrays_in(tree.leaves())):
            self._stream.wait_stream(torch.cuda.current_stream(self._device))
        with torch.cuda.stream(self._stream):
            copies = assign(tree.leaves(), device=self._device)
        uploaded, event = tree.rebuild(copies), self._stream.record_event()

        def deliver() -> Any:
            consumer = torch.cuda.current_stream(self._device)
            consumer.wait_event(event)
            # Our own memory follows the streams that use it; torch's allocator must be told.
            for array in filter(torch.is_tensor, _arrays_in(copies)):
                array.record_stream(consumer)
            return uploaded

        return deliver
