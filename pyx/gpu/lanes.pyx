"""A call's way to its GPU. Work given inside `with lane:` is ordered on the caller's streams."""

from libc.string cimport memcpy

from tensormove import devices, frameworks

from ..core.call cimport gpu_use
from ..core.views cimport CUPY, PYCUDA, TORCH
from .devices cimport gpu_at
from .driver cimport LEGACY_STREAM, check, driver
from .memory cimport allocate_on
from .staging cimport LARGE_BLOCK, SMALL_BLOCK

cdef enum:
    # Kernels number their blocks in 31 bits.
    MAX_BLOCKS = 0x7FFFFFFF


cdef list current_streams(int mask, int ordinal):
    """The current stream of each framework in a mask. The driver takes 0 and 1 for the same."""
    return [
        frameworks.adapter(frameworks.NAMES[framework]).current_stream(ordinal) or LEGACY_STREAM
        for framework in (TORCH, CUPY, PYCUDA)
        if mask >> <int>framework & 1
    ]


cdef class Lane:
    def __enter__(self):
        cdef Stream stream
        if self.depth == 0:
            self.followers = set(self.use.streams)
            if self.chosen:
                self.followers.add(self.chosen)
                # A framework may hand out memory that its current stream is still using.
                leaders = current_streams(self.use.allocators, self.gpu.ordinal)
            else:
                self.followers.update(current_streams(self.use.frameworks, self.gpu.ordinal))
                leaders = ()
            self.gpu.push()
            try:
                for stream in self.followers.union(leaders):
                    self.gpu.order(stream, self.stream)
                self.order_memories()
            except BaseException:
                self.gpu.pop()
                raise
        self.depth += 1

    def __exit__(self, kind, _error, _traceback):
        cdef Stream stream
        cdef bint is_aside = self.chosen or self.stream != LEGACY_STREAM
        self.depth -= 1
        if self.depth:
            return
        try:
            # Again, since another thread may have used them meanwhile.
            self.order_memories()
            for stream in self.followers:
                self.gpu.order(self.stream, stream)
                is_aside |= stream != LEGACY_STREAM
            if self.use.must_finish:
                self.wait()
            elif is_aside and not self.is_capturing:
                self.gpu.hold(self.use.arrays, self.stream)
        finally:
            self.gpu.pop()

    cdef int order_memories(self) except -1:
        cdef GpuMemory memory
        for memory in self.use.memories:
            if memory.stream != self.stream:
                self.refuse_capture()
                self.gpu.order(memory.stream, self.stream)
                memory.stream = self.stream
        return 0

    cdef int refuse_capture(self) except -1:
        if self.is_capturing:
            raise RuntimeError(
                "a CUDA graph cannot capture this call, which needs more than a kernel launch"
            )
        return 0

    cdef int launch(self, tuple kernel, int64_t blocks, const void* job, size_t nbytes) except -1:
        if blocks > MAX_BLOCKS:
            raise MemoryError("the move is too large for a GPU")
        self.gpu.kernel(kernel)(blocks, self.proxy, (<const char*>job)[:nbytes])
        return 0

    cdef int wait(self) except -1:
        cdef int status
        self.refuse_capture()
        with nogil:
            status = driver.wait_for_stream(self.stream)
        return check(status)

    cdef Block take_block(self, int64_t nbytes):
        """Pinned memory for up to LARGE_BLOCK bytes. The caller releases it."""
        self.refuse_capture()
        return (self.gpu.small_blocks if nbytes <= SMALL_BLOCK else self.gpu.large_blocks).take()

    cdef GpuMemory allocate(self, int64_t nbytes):
        self.refuse_capture()
        return allocate_on(self.gpu, nbytes, self.stream)

    cdef GpuMemory upload(self, const void* data, int64_t nbytes):
        """A copy of some host memory, which may change as soon as this returns."""
        cdef GpuMemory memory = self.allocate(nbytes)
        cdef int64_t start, count
        cdef Block block
        for start in range(0, nbytes, <int64_t>LARGE_BLOCK):
            count = min(nbytes - start, <int64_t>LARGE_BLOCK)
            block = self.take_block(count)
            try:
                memcpy(block.data, <const char*>data + start, count)
                check(driver.upload(memory.data + start, block.data, count, self.stream))
            finally:
                block.release(self.stream)
        return memory


cdef int ordinal_of(Call call) except -1:
    """The call's GPU, which is the current one if nothing has named it."""
    cdef GpuUse use = gpu_use(call)
    if use.ordinal < 0:
        use.ordinal = devices.current_gpu()
    return use.ordinal


cdef Lane lane_of(Call call):
    if call.lane is not None:
        return <Lane>call.lane
    cdef Lane lane = Lane.__new__(Lane)
    cdef int capture_status = 0
    cdef Stream caller
    lane.use, lane.scratch = gpu_use(call), []
    try:
        lane.gpu = gpu_at(ordinal_of(call))
    except RuntimeError as error:
        raise call.error(RuntimeError, f"cannot use cuda:{lane.use.ordinal}: {error}") from None
    caller = lane.chosen = devices.chosen_stream.get()
    if not caller:
        if not lane.use.frameworks:
            lane.use.frameworks = 1 << <int>frameworks.NAMES.index(devices.ambient_framework())
        caller = current_streams(lane.use.frameworks, lane.gpu.ordinal)[0]
    lane.stream = LEGACY_STREAM
    if caller != LEGACY_STREAM:
        lane.gpu.push()
        try:
            check(driver.is_capturing(caller, &capture_status))
            lane.proxy = lane.gpu.proxy_for(caller, capture_status)
        finally:
            lane.gpu.pop()
        lane.stream, lane.is_capturing = lane.proxy.handle, capture_status
    call.lane = lane
    return lane


cdef char* gpu_scratch(Call call, int64_t nbytes) except NULL:
    """Uninitialised memory on the GPU, for the call's own moves."""
    cdef Lane lane = lane_of(call)
    with lane:
        lane.scratch.append(lane.allocate(nbytes))
    return (<GpuMemory>lane.scratch[len(lane.scratch) - 1]).data


cdef char* copy_to_gpu(Call call, const void* data, int64_t nbytes) except NULL:
    cdef Lane lane = lane_of(call)
    with lane:
        lane.scratch.append(lane.upload(data, nbytes))
    return (<GpuMemory>lane.scratch[len(lane.scratch) - 1]).data
