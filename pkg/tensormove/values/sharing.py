"""Memory that worker processes share, whether they are forked or spawned."""

import mmap
import os
import sys
import weakref
from typing import Any

import numpy as np


class _Block(mmap.mmap):
    """A mapping that pickles as its file, while a process is being spawned."""

    descriptor: int
    address: int

    def __reduce__(self) -> tuple[Any, ...]:
        from multiprocessing.reduction import DupFd

        return _received, (DupFd(self.descriptor),)


_blocks: "weakref.WeakValueDictionary[int, _Block]" = weakref.WeakValueDictionary()


def _mapped(descriptor: int) -> _Block:
    block = _Block(descriptor, 0)
    weakref.finalize(block, os.close, descriptor)
    block.descriptor, block.address = descriptor, np.frombuffer(block, np.uint8).ctypes.data
    _blocks[block.address] = block
    return block


def _received(duplicate: Any) -> _Block:
    return _mapped(duplicate.detach())


def shared_block(nbytes: int) -> mmap.mmap:
    descriptor = os.memfd_create("tensormove")
    os.ftruncate(descriptor, max(nbytes, 1))
    return _mapped(descriptor)


def is_spawning() -> bool:
    """Whether this thread is pickling what a new process starts with."""
    context = sys.modules.get("multiprocessing.context")
    return context is not None and context.get_spawning_popen() is not None


def place_in_block(array: Any) -> tuple[Any, ...] | None:
    """The arguments with which `np.ndarray` views an array's block, if it lies in one."""
    if isinstance(array, np.ndarray) and array.size:
        for block in list(_blocks.values()):
            if 0 <= (offset := array.ctypes.data - block.address) < len(block):
                return array.shape, array.dtype, block, offset, array.strides
    return None
