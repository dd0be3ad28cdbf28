"""The state of one operator call."""

cimport cython
from cpython.ref cimport Py_DECREF
from libc.stdint cimport int64_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy

from tensormove.devices import chosen_stream, stream_handle

from .pool cimport pool_allocate, pool_release

cdef enum:
    FIRST_CHUNK = 16 << 10
    LARGEST_SHARED_CHUNK = 4 << 20
    CHUNK_HEADER = 64
    FIRST_HELD = 32
    FIRST_MOVES = 8

# The last call's first chunk, so that a small call allocates nothing. The GIL guards it.
cdef char* spare_chunk = NULL


cdef class GpuUse:
    pass


@cython.no_gc
@cython.freelist(4)
cdef class Call:
    def __cinit__(self):
        global spare_chunk
        self.first_chunk = spare_chunk if spare_chunk else <char*>malloc(FIRST_CHUNK)
        spare_chunk = NULL
        if self.first_chunk == NULL:
            raise MemoryError()
        # Room for the references and the moves of a small call, so that it grows nothing.
        self.held, self.held_capacity = <PyObject**>self.first_chunk, FIRST_HELD
        self.moves, self.move_capacity = <Move*>(self.held + FIRST_HELD), FIRST_MOVES
        self.free_start = <char*>(self.moves + FIRST_MOVES)
        self.free_end = self.first_chunk + FIRST_CHUNK
        self.chunk_nbytes = FIRST_CHUNK
        self.sample = -1
        self.shares_results = -1

    def __dealloc__(self):
        global spare_chunk
        cdef int64_t index
        cdef void* chunk
        if self.stream_token is not None:
            chosen_stream.reset(self.stream_token)
        for index in range(self.held_count):
            Py_DECREF(<object>self.held[index])
        while self.later_chunks:
            chunk = self.later_chunks
            self.later_chunks = (<void**>chunk)[0]
            pool_release(chunk)
        if spare_chunk == NULL:
            spare_chunk = self.first_chunk
        else:
            free(self.first_chunk)

    cdef void* new_chunk(self, int64_t nbytes) except NULL:
        cdef int64_t shared_nbytes = min(4 * self.chunk_nbytes, <int64_t>LARGEST_SHARED_CHUNK)
        cdef bint is_shared = 2 * nbytes <= shared_nbytes and not IS_SANITIZED
        cdef char* chunk = pool_allocate(shared_nbytes if is_shared else nbytes + CHUNK_HEADER)
        (<void**>chunk)[0] = self.later_chunks
        self.later_chunks = chunk
        if is_shared:
            self.chunk_nbytes = shared_nbytes
            self.free_start = chunk + CHUNK_HEADER + nbytes
            self.free_end = chunk + shared_nbytes
        return chunk + CHUNK_HEADER

    cdef void* grow(self, void* items, int64_t* capacity, int64_t item_nbytes) except NULL:
        """Moves a full array to a larger one. Pointers into the old one go stale."""
        cdef int64_t larger = max(4 * capacity[0], 8)
        cdef void* moved = scratch(self, larger * item_nbytes)
        if items:
            memcpy(moved, items, capacity[0] * item_nbytes)
        capacity[0] = larger
        return moved

    cdef str location(self):
        if self.argument == NULL:
            return ""
        sample = f"[{self.sample}]" if self.sample >= 0 else ""
        return f"{self.argument.decode()}{sample}{path_of(self.place)}"

    cdef object error(self, object kind, str message):
        """An exception that names the operator and the place being worked on."""
        return kind(": ".join([part for part in (self.operator, self.location(), message) if part]))

    cdef object relocated(self, object error):
        """The same for an error from code that does not know the place."""
        for kind in (TypeError, IndexError, OverflowError, MemoryError):
            if isinstance(error, kind):
                return self.error(kind, str(error))
        # Errors from C++ frameworks carry a stack trace after their first line.
        return self.error(ValueError, str(error).partition("\n")[0])


cdef Call begin(str operator):
    cdef Call call = Call.__new__(Call)
    call.operator = operator
    return call


cdef Call begin_on(str operator, object stream, bint validate=True):
    """Begins a user's call. Its `stream=` holds for as long as it lives."""
    cdef Call call = begin(operator)
    call.skips_validation = not validate
    if stream is not None:
        try:
            call.stream_token = chosen_stream.set(stream_handle(stream))
        except TypeError as error:
            raise call.relocated(error) from None
    return call


cdef GpuUse gpu_use(Call call):
    if call.gpu is None:
        call.gpu = GpuUse.__new__(GpuUse)
        call.gpu.ordinal, call.gpu.arrays, call.gpu.streams, call.gpu.memories = -1, [], [], []
    return call.gpu


cdef int name_gpu(Call call, int ordinal) except -1:
    cdef GpuUse use = gpu_use(call)
    if ordinal < 0 or (use.ordinal >= 0 and use.ordinal != ordinal):
        raise call.error(
            ValueError,
            f"it is on cuda:{ordinal}, but the call is on cuda:{use.ordinal}; a call uses one GPU",
        )
    use.ordinal = ordinal
    return 0


cdef str path_of(const Place* place):
    cdef list steps = []
    while place != NULL and place.parent != NULL:
        if place.step == BY_POSITION:
            steps.append(f"[{place.position}]")
        elif place.step == BY_KEY:
            steps.append(f"[{<object>place.key!r}]")
        else:
            steps.append(f".{<object>place.key}")
        place = place.parent
    return "".join(reversed(steps))
