"""The caching pool behind results and scratch space.

A fresh page costs more to fault in than to fill, so freed blocks are kept for reuse, up to a
limit, and the oldest go first. Frameworks free results from any thread, without the GIL.
"""

import os

from libc.stdint cimport int64_t, uintptr_t
from libc.stdlib cimport free
from posix.mman cimport madvise
from posix.stdlib cimport posix_memalign

from .integers cimport leading_zeros

cdef extern from "<pthread.h>" nogil:
    ctypedef struct pthread_mutex_t:
        pass
    int pthread_mutex_init(pthread_mutex_t*, void*)
    int pthread_mutex_lock(pthread_mutex_t*)
    int pthread_mutex_unlock(pthread_mutex_t*)
    int pthread_atfork(void (*)() noexcept nogil, void (*)() noexcept nogil,
                       void (*)() noexcept nogil)

cdef extern from "<sys/mman.h>":
    int MADV_HUGEPAGE


cdef enum:
    CLASSES = 512
    # Batches vary in size, so a request may take a block up to half as large again.
    CLASSES_SEARCHED = 5
    HUGE_PAGE = 2 << 20
    PAGE = 4096

cdef struct Link:
    Link* previous
    Link* next

# Sits in the ALIGNMENT bytes before a block's data.
cdef struct Header:
    Link by_size
    Link by_age
    int64_t capacity

cdef pthread_mutex_t mutex
cdef Link free_by_size[CLASSES]
cdef Link free_by_age
cdef int64_t in_use = 0, cached = 0
cdef int64_t cache_limit = int(
    os.environ.get("TENSORMOVE_CACHE_BYTES")
    or min(1 << 30, os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 8)
)


cdef void lock() noexcept nogil:
    pthread_mutex_lock(&mutex)


cdef void unlock() noexcept nogil:
    pthread_mutex_unlock(&mutex)


cdef inline void push(Link* head, Link* link) noexcept nogil:
    link.previous = head
    link.next = head.next
    head.next.previous = link
    head.next = link


cdef inline void unlink(Link* link) noexcept nogil:
    link.previous.next = link.next
    link.next.previous = link.previous


cdef inline int size_class(int64_t nbytes, int64_t* capacity) noexcept nogil:
    """Rounds a size up to one of eight steps between neighbouring powers of two."""
    cdef int64_t last = max(nbytes, <int64_t>ALIGNMENT) - 1
    cdef int step_log2 = max(60 - leading_zeros(last), 6)
    cdef int64_t steps = (last >> step_log2) + 1
    capacity[0] = steps << step_log2
    return 8 * (step_log2 - 6) + steps


cdef inline void uncache(Header* block) noexcept nogil:
    global cached
    unlink(&block.by_size)
    unlink(&block.by_age)
    cached -= block.capacity


cdef void shrink_cache(int64_t limit) noexcept nogil:
    """Frees the oldest blocks until `limit` bytes are left. The caller holds the lock."""
    cdef Header* oldest
    while cached > limit:
        oldest = <Header*>(<char*>free_by_age.previous - sizeof(Link))
        uncache(oldest)
        free(oldest)


cdef Header* new_block(int64_t capacity) noexcept nogil:
    cdef void* memory
    cdef uintptr_t first_page
    if posix_memalign(&memory, ALIGNMENT, capacity + ALIGNMENT):
        return NULL
    if capacity >= 2 * HUGE_PAGE:
        first_page = <uintptr_t>memory & ~<uintptr_t>(PAGE - 1)
        madvise(<void*>first_page, capacity, MADV_HUGEPAGE)
    (<Header*>memory).capacity = capacity
    return <Header*>memory


cdef char* pool_allocate(int64_t nbytes) except NULL:
    global in_use
    cdef Header* block = NULL
    cdef int64_t capacity
    cdef int first, candidate
    if 0 <= nbytes < <int64_t>1 << 60:
        first = size_class(nbytes, &capacity)
        capacity = nbytes if IS_SANITIZED else capacity
        lock()
        for candidate in range(first, first + CLASSES_SEARCHED):
            if free_by_size[candidate].next != &free_by_size[candidate]:
                block = <Header*>free_by_size[candidate].next
                uncache(block)
                break
        else:
            block = new_block(capacity)
            if block == NULL:
                shrink_cache(0)
                block = new_block(capacity)
        if block != NULL:
            in_use += block.capacity
        unlock()
    if block == NULL:
        raise MemoryError(f"cannot allocate {nbytes} bytes")
    return <char*>block + ALIGNMENT


cdef void pool_release(void* data) noexcept nogil:
    global in_use, cached
    cdef Header* block = <Header*>(<char*>data - ALIGNMENT)
    cdef int64_t capacity = block.capacity
    lock()
    in_use -= capacity
    if capacity > cache_limit or IS_SANITIZED:
        unlock()
        free(block)
        return
    push(&free_by_size[size_class(capacity, &capacity)], &block.by_size)
    push(&free_by_age, &block.by_age)
    cached += capacity
    shrink_cache(cache_limit)
    unlock()


def memory_stats():
    """Bytes of the host pool that live results hold (`in_use`) and that await reuse (`cached`)."""
    return {"in_use": in_use, "cached": cached, "cache_limit": cache_limit}


def empty_cache():
    """Gives the pool's cached memory back to the system."""
    lock()
    shrink_cache(0)
    unlock()


cdef void initialise() noexcept:
    cdef int index
    pthread_mutex_init(&mutex, NULL)
    # A child must not inherit the lock from a thread that it does not inherit.
    pthread_atfork(lock, unlock, unlock)
    free_by_age.previous = free_by_age.next = &free_by_age
    for index in range(CLASSES):
        free_by_size[index].previous = free_by_size[index].next = &free_by_size[index]


initialise()
