"""Bounded, reused pinned memory, which everything between the host and a GPU passes through."""

from collections import deque

from .driver cimport NOT_READY, check, driver, new_event


cdef class Block:
    cdef int release(self, Stream stream) except -1:
        """The block can be taken again once the stream has done what it has been given so far."""
        self.shelf.released.append(self)
        return check(driver.record_event(self.event, stream))


cdef class Shelf:
    """Blocks of one size, kept for good: freeing pinned memory stalls the whole GPU."""

    def __init__(self, block_nbytes, limit):
        self.block_nbytes, self.limit, self.released = block_nbytes, limit, deque()

    cdef Block take(self):
        """Waits for the oldest block if there are `limit`, unless calls are holding them all."""
        cdef Block block
        cdef int status
        if self.released:
            block = self.released[0]
            if self.count >= self.limit or driver.query_event(block.event) != NOT_READY:
                self.released.popleft()
                with nogil:
                    status = driver.wait_for_event(block.event)
                check(status)
                return block
        block = Block.__new__(Block)
        check(driver.allocate_pinned(&block.data, self.block_nbytes, 0))
        block.event, block.shelf = new_event(), self
        self.count += 1
        return block
