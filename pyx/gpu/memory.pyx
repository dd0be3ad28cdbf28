"""Memory that tensormove owns: on a GPU, or pinned on the host."""

cimport cython
from cpython.buffer cimport PyBuffer_FillInfo

from .devices cimport gpu_at
from .driver cimport OUT_OF_MEMORY, check, driver, is_inherited

cdef enum:
    PINNED_FOR_EVERY_GPU = 1


@cython.no_gc
cdef class GpuMemory:
    """Allocated and freed in stream order, so neither waits for the GPU."""

    def __dealloc__(self):
        cdef void* context
        if self.data == NULL or is_inherited() or driver.push_context(self.gpu.context):
            return
        if self.is_exported:
            with nogil:
                driver.wait_for_context()
        driver.free(self.data, self.stream)
        self.gpu.count_in_use(-self.nbytes)
        driver.pop_context(&context)


cdef GpuMemory allocate_on(Gpu gpu, int64_t nbytes, Stream stream):
    """The GPU's context is current."""
    cdef GpuMemory memory = GpuMemory.__new__(GpuMemory)
    cdef char* data
    cdef int status = driver.allocate(&data, max(nbytes, 1), gpu.pool, stream)
    if status == OUT_OF_MEMORY:
        gpu.give_back_memory()
        status = driver.allocate(&data, max(nbytes, 1), gpu.pool, stream)
    if status == OUT_OF_MEMORY:
        raise MemoryError(f"cannot allocate {nbytes} bytes on cuda:{gpu.ordinal}")
    check(status)
    memory.gpu, memory.data, memory.nbytes, memory.stream = gpu, data, nbytes, stream
    gpu.count_in_use(nbytes)
    return memory


@cython.no_gc
cdef class PinnedMemory:
    """A buffer of page-locked bytes."""

    cdef Gpu gpu
    cdef char* data
    cdef int64_t nbytes

    def __init__(self, int64_t nbytes, int ordinal):
        cdef char* data
        self.gpu = gpu_at(ordinal)
        self.gpu.push()
        cdef int status = driver.allocate_pinned(&data, max(nbytes, 1), PINNED_FOR_EVERY_GPU)
        self.gpu.pop()
        check(status)
        self.data, self.nbytes = data, nbytes

    def __dealloc__(self):
        cdef void* context
        if self.data == NULL or is_inherited() or driver.push_context(self.gpu.context):
            return
        # Another library's copy may still be reading it.
        with nogil:
            driver.wait_for_context()
            driver.free_pinned(self.data)
        driver.pop_context(&context)

    def __getbuffer__(self, Py_buffer* buffer, int flags):
        PyBuffer_FillInfo(buffer, self, self.data, self.nbytes, False, flags)
