"""What the process keeps for each GPU. The GIL guards it."""

import threading
import time
from collections import deque

from cpython.ref cimport Py_INCREF
from libc.stdint cimport uint64_t, uintptr_t
from libc.string cimport memset

from .driver cimport NOT_READY, check, driver, load_driver, new_event
from .staging cimport LARGE_BLOCK, SMALL_BLOCK

cdef enum:
    SMALL_BLOCKS = 256
    LARGE_BLOCKS = 12
    MAX_PROXIES = 16
    CACHED_NBYTES = 1 << 30
    THRESHOLD_STEP = 64 << 20

# The driver's own constants.
cdef enum:
    POOL_PROPERTY_WORDS = 22
    PINNED_ALLOCATION = 1
    ON_A_DEVICE = 1
    RELEASE_THRESHOLD = 4
    RELAXED_CAPTURE = 2

REAPER_PAUSE = 0.05

cdef dict gpus = {}


cdef class Gpu:
    def __init__(self, int ordinal):
        from tensormove.cuda.context import PrimaryContext

        cdef int properties[POOL_PROPERTY_WORDS]
        cdef uint64_t threshold = CACHED_NBYTES
        self.ordinal, self.pycuda = ordinal, PrimaryContext(ordinal)
        self.context = <Context><uintptr_t>self.pycuda.handle
        self.small_blocks = Shelf(SMALL_BLOCK, SMALL_BLOCKS)
        self.large_blocks = Shelf(LARGE_BLOCK, LARGE_BLOCKS)
        self.kernels, self.proxies, self.held, self.spare_events = {}, {}, deque(), []
        memset(properties, 0, sizeof(properties))
        properties[0], properties[2], properties[3] = PINNED_ALLOCATION, ON_A_DEVICE, ordinal
        self.push()
        try:
            self.fence = new_event()
            check(driver.create_pool(&self.pool, properties))
            check(driver.set_pool_attribute(self.pool, RELEASE_THRESHOLD, &threshold))
        finally:
            self.pop()

    cdef int push(self) except -1:
        # Not through PyCUDA, which aborts the process if a daemon thread ends before it can pop.
        return check(driver.push_context(self.context))

    cdef void pop(self) noexcept:
        cdef Context context
        driver.pop_context(&context)

    cdef object kernel(self, tuple name):
        """The launcher for a source file's kernel. The context is current, here and below."""
        launcher = self.kernels.get(name)
        if launcher is None:
            launcher = self.kernels[name] = self.pycuda.launcher(*name)
            # PyCUDA leaves current whatever is on top of its own stack.
            driver.set_context(self.context)
        return launcher

    cdef object proxy_for(self, Stream stream, bint is_capturing):
        """PyCUDA launches on its own streams only, so one stands in for each of the caller's."""
        key = stream
        # A shared proxy would draw other streams' work into the graph.
        if key not in self.proxies and len(self.proxies) >= MAX_PROXIES and not is_capturing:
            key = -1 - hash((key,)) % MAX_PROXIES
        if key not in self.proxies:
            self.proxies[key] = self.pycuda.new_stream()
            driver.set_context(self.context)
        return self.proxies[key]

    cdef int order(self, Stream earlier, Stream later) except -1:
        """Makes one stream wait for what another has been given so far."""
        if earlier != later:
            check(driver.record_event(self.fence, earlier))
            check(driver.follow_event(later, self.fence, 0))
        return 0

    cdef int hold(self, list arrays, Stream stream) except -1:
        """Keeps arrays from their allocators until the stream has done with them."""
        self.release_finished()
        event = self.spare_events.pop() if self.spare_events else <uintptr_t>new_event()
        check(driver.record_event(<Event><uintptr_t>event, stream))
        self.held.append((event, arrays, self.pycuda.callers_context()))
        if not self.has_reaper:
            self.has_reaper = True
            threading.Thread(target=self.reap, name="tensormove reaper", daemon=True).start()
        return 0

    cdef int release_finished(self) except -1:
        while self.held and driver.query_event(<Event><uintptr_t>self.held[0][0]) != NOT_READY:
            event, _arrays, owner = self.held.popleft()
            self.spare_events.append(event)
            if owner is not None:
                # On another thread, PyCUDA frees an array only if its maker's context is pushed.
                owner.push()
                _arrays = None
                owner.pop()
                driver.set_context(self.context)
        return 0

    def reap(self):
        """Lets go of what the last calls held, when no further call comes to do so."""
        # In the default mode, asking about an event would spoil another thread's graph capture.
        cdef int mode = RELAXED_CAPTURE
        driver.exchange_capture_mode(&mode)
        driver.set_context(self.context)
        try:
            while self.held:
                time.sleep(REAPER_PAUSE)
                self.release_finished()
        finally:
            self.has_reaper = False

    cdef void count_in_use(self, int64_t change) noexcept:
        """The pool's threshold counts live memory too, so it follows that in steps."""
        cdef int64_t before = self.nbytes_in_use // THRESHOLD_STEP
        self.nbytes_in_use += change
        cdef int64_t steps = self.nbytes_in_use // THRESHOLD_STEP
        cdef uint64_t threshold = steps * THRESHOLD_STEP + CACHED_NBYTES
        if steps != before:
            driver.set_pool_attribute(self.pool, RELEASE_THRESHOLD, &threshold)

    cdef int give_back_memory(self) except -1:
        cdef int status
        with nogil:
            status = driver.wait_for_context()
        check(status)
        self.release_finished()
        return check(driver.trim_pool(self.pool, 0))


cdef Gpu gpu_at(int ordinal):
    load_driver()
    gpu = gpus.get(ordinal)
    if gpu is None:
        gpu = Gpu(ordinal)
        # Never freed: at exit, or in a forked child, the driver may go before PyCUDA's objects.
        Py_INCREF(gpu)
        gpu = gpus.setdefault(ordinal, gpu)
    return gpu


def require_driver():
    load_driver()


def empty_cache():
    """Waits for each GPU in use, and gives back the memory that is kept there for reuse."""
    cdef Gpu gpu
    for ordinal in list(gpus):
        gpu = gpu_at(ordinal)
        gpu.push()
        try:
            gpu.give_back_memory()
        finally:
            gpu.pop()


def primary_context(int ordinal):
    return gpu_at(ordinal).pycuda
