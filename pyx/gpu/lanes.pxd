from libc.stdint cimport int64_t

from ..core.call cimport Call, GpuUse
from .devices cimport Gpu
from .driver cimport Stream
from .memory cimport GpuMemory
from .staging cimport Block


cdef class Lane:
    cdef Gpu gpu
    cdef GpuUse use
    cdef Stream stream
    # The same stream as PyCUDA takes it.
    cdef object proxy
    # The stream that `stream=` named; or 0.
    cdef Stream chosen
    cdef bint is_capturing
    # How many `with` blocks it is in, and the streams that wait for it after the outermost.
    cdef int depth
    cdef set followers
    cdef list scratch

    cdef int order_memories(self) except -1
    cdef int refuse_capture(self) except -1
    cdef int launch(self, tuple kernel, int64_t blocks, const void* job, size_t nbytes) except -1
    cdef int wait(self) except -1
    cdef Block take_block(self, int64_t nbytes)
    cdef GpuMemory allocate(self, int64_t nbytes)
    cdef GpuMemory upload(self, const void* data, int64_t nbytes)


cdef int ordinal_of(Call call) except -1
cdef Lane lane_of(Call call)
cdef char* gpu_scratch(Call call, int64_t nbytes) except NULL
cdef char* copy_to_gpu(Call call, const void* data, int64_t nbytes) except NULL
