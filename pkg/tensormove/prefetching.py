"""`prefetch`: the next batches, prepared and uploaded by a background thread."""

import contextvars
import operator
import sys
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator
from queue import SimpleQueue
from typing import Any, Self, TypeAlias, TypeVar, overload

import numpy as np

from ._native.ops.copies import assign
from .frameworks import adapter

T = TypeVar("T")
# Runs in the consumer's thread, and gives a batch or raises.
Delivery: TypeAlias = Callable[[], Any]
# A producer cannot be interrupted within a batch, and one that is stuck must not hang the consumer.
_SECONDS_TO_WAIT_FOR_THE_THREAD = 2.0


def _preparation(device: object) -> Callable[[Any], Delivery]:
    if device is None:
        return lambda batch: lambda: batch
    try:
        # A missing device is refused here and now, and "cuda" is the caller's, not the thread's.
        name = assign(np.empty(1), device=device, framework="tensormove").device
    except (ValueError, RuntimeError) as error:
        raise type(error)(f"prefetch: {str(error).removeprefix('assign: ')}") from None
    if name.startswith("cuda") and "torch" in sys.modules and adapter("torch_streams").has_cuda():
        upload: Callable[[Any], Delivery] = adapter("torch_streams").SideStream(name).upload
        return upload

    def copy(batch: Any) -> Delivery:
        copied = assign(batch, device=name)
        return lambda: copied

    return copy


class _Producer:
    """What the thread shares with the consumer. It has no reference to the `Prefetcher`."""

    def __init__(self, batches: Iterator[Any], prepare: Callable[[Any], Delivery]) -> None:
        # Unlike a lock, a `SimpleQueue` is safe in a finalizer and under KeyboardInterrupt.
        self.permits: SimpleQueue[None] = SimpleQueue()
        self.ready: SimpleQueue[Delivery | BaseException] = SimpleQueue()
        self.is_stopped = False
        self.thread = threading.Thread(
            target=contextvars.copy_context().run,
            args=(self._produce, batches, prepare),
            name="tensormove.prefetch",
            daemon=True,
        )

    def _produce(self, batches: Iterator[Any], prepare: Callable[[Any], Delivery]) -> None:
        try:
            while True:
                self.permits.get()
                if self.is_stopped:
                    return
                self.ready.put(prepare(next(batches)))
        except BaseException as error:
            self.ready.put(error)

    def stop(self) -> None:
        self.is_stopped = True
        self.permits.put(None)
        if self.thread.is_alive() and self.thread is not threading.current_thread():
            self.thread.join(_SECONDS_TO_WAIT_FOR_THE_THREAD)
        # Frees the batches that nobody will ask for, and wakes whoever is waiting for one.
        waiting, self.ready = self.ready, SimpleQueue()
        waiting.put(StopIteration())


class Prefetcher(Iterator[T]):
    """The iterator that `prefetch` returns. Its thread stops once it is closed or dropped."""

    def __init__(self, producer: _Producer) -> None:
        self._producer = producer
        self._stop = weakref.finalize(self, producer.stop)

    def __next__(self) -> T:
        ready = self._producer.ready
        if not self._stop.alive:
            raise StopIteration
        try:
            item = ready.get()
            if isinstance(item, BaseException):
                raise item
            self._producer.permits.put(None)
            return item()  # type: ignore[no-any-return]
        except BaseException:
            self.close()
            raise
        finally:
            # An exception that its own traceback held would keep the source alive.
            item = None  # type: ignore[assignment]

    def close(self) -> None:
        """Stops the thread, and drops the batches that it has prepared."""
        self._stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


@overload
def prefetch(batches: Iterable[T], device: None = None, depth: int = 2) -> Prefetcher[T]: ...
@overload
def prefetch(batches: Iterable[Any], device: object, depth: int = 2) -> Prefetcher[Any]: ...
def prefetch(batches: Iterable[Any], device: object = None, depth: int = 2) -> Prefetcher[Any]:
    """Yields the batches in order, while a thread fetches up to `depth` more.

    With `device`, the thread also copies each batch there. An exception that `batches` raises
    reaches the consumer after the batches before it.
    """
    try:
        depth = operator.index(depth)
    except TypeError:
        raise TypeError(f"prefetch: depth: expected an integer, got {depth!r}") from None
    if depth < 1:
        raise ValueError(f"prefetch: depth: expected 1 or more, got {depth}")
    prepare = _preparation(device)
    # In the caller's thread, where a data loader must start its workers and draw its seed.
    producer = _Producer(iter(batches), prepare)
    prefetcher: Prefetcher[Any] = Prefetcher(producer)
    for _ in range(depth):
        producer.permits.put(None)
    producer.thread.start()
    return prefetcher
