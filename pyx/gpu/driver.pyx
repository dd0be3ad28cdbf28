import ctypes

from posix.unistd cimport getpid

cdef enum:
    NOT_INITIALISED = 3
    EVENT_WITHOUT_TIMING = 2

SYMBOLS = """
    cuInit cuGetErrorString
    cuCtxPushCurrent_v2 cuCtxPopCurrent_v2 cuCtxSetCurrent cuCtxSynchronize
    cuEventCreate cuEventRecord cuEventQuery cuEventSynchronize
    cuStreamWaitEvent cuStreamSynchronize cuStreamIsCapturing cuThreadExchangeStreamCaptureMode
    cuMemcpyHtoDAsync_v2 cuMemcpyDtoHAsync_v2 cuMemsetD8Async cuMemHostAlloc cuMemFreeHost
    cuMemPoolCreate cuMemPoolSetAttribute cuMemPoolTrimTo cuMemAllocFromPoolAsync cuMemFreeAsync
    cuPointerGetAttributes
""".split()

FORKED = (
    "CUDA cannot be used in a process that was forked after CUDA had started; "
    "use the 'spawn' start method, or keep the child on the CPU"
)

cdef int loaded_by = 0


cdef bint is_inherited() noexcept:
    """Whether this process is a fork of the one that loaded the driver, and so may not call it."""
    return loaded_by != 0 and loaded_by != getpid()


cdef int load_driver() except -1:
    """This comes before PyCUDA, which can crash where there is a library but no GPU."""
    global loaded_by
    if is_inherited():
        raise RuntimeError(FORKED)
    if loaded_by:
        return 0
    try:
        library = ctypes.CDLL("libcuda.so.1")
        for at, symbol in enumerate(SYMBOLS):
            (<uintptr_t*>&driver)[<int>at] = ctypes.cast(library[symbol], ctypes.c_void_p).value
    except (OSError, AttributeError) as error:
        raise RuntimeError(f"there is no usable NVIDIA driver ({error})") from None
    cdef int status = driver.init(0)
    if status == NOT_INITIALISED:
        raise RuntimeError(FORKED)
    check(status)
    loaded_by = getpid()
    return 0


cdef int check(int status) except -1:
    cdef const char* text = NULL
    if status == 0:
        return 0
    driver.error_string(status, &text)
    kind = MemoryError if status == OUT_OF_MEMORY else RuntimeError
    raise kind(f"CUDA error {status}: {text.decode() if text else 'unknown'}")


cdef Event new_event() except NULL:
    cdef Event event = NULL
    check(driver.create_event(&event, EVENT_WITHOUT_TIMING))
    return event
