cimport cython
from cpython.ref cimport Py_INCREF, PyObject
from libc.stdint cimport int64_t

from .moves cimport Move
from .pool cimport IS_SANITIZED
from .views cimport View

cdef enum:
    BY_POSITION, BY_KEY, BY_ATTRIBUTE

# A place in a tree, as the last step of the path that leads to it.
cdef struct Place:
    const Place* parent
    PyObject* key
    int64_t position
    int step


# What a call has seen of a GPU.
cdef class GpuUse:
    # -1 until something names it.
    cdef int ordinal
    # A bit for each framework that owns an argument or a result, and for each that has allocated.
    cdef int frameworks, allocators
    # Every array on it; the streams that some came with; and our own memories among them.
    cdef list arrays, streams, memories
    # Only waiting can order the call with some array's owner.
    cdef bint must_finish


@cython.no_gc
cdef class Call:
    # Scratch memory and references, all released with the call.
    cdef char* free_start
    cdef char* free_end
    cdef char* first_chunk
    cdef void* later_chunks
    cdef int64_t chunk_nbytes
    cdef PyObject** held
    cdef int64_t held_count, held_capacity

    # What is being worked on, for error messages.
    cdef str operator
    cdef const char* argument
    cdef int64_t sample
    cdef const Place* place

    # Whether arguments may require gradients: False until one does and grad mode is found off.
    cdef bint ignores_gradients
    # Likewise, False until forward-mode differentiation is found off.
    cdef bint has_no_tangents
    # Whether torch results go to shared memory: -1 until the first one.
    cdef int shares_results
    # NumPy results that are to become JAX arrays once filled; and by their ids, those that have.
    cdef list jax_pending
    cdef dict jax_results
    # Destinations whose framework counts writes.
    cdef list torch_written, paddle_written

    # Each is None until it is needed.
    cdef GpuUse gpu
    cdef object lane, stream_token

    cdef bint unsafe
    cdef bint skips_validation
    cdef bint has_floating_result
    # Whether a destination is the caller's, which an error must leave untouched.
    cdef bint writes_in_place
    cdef Move* moves
    cdef int64_t move_count, move_capacity
    cdef int phase

    cdef void* new_chunk(self, int64_t nbytes) except NULL
    cdef void* grow(self, void* items, int64_t* capacity, int64_t item_nbytes) except NULL
    cdef str location(self)
    cdef object error(self, object kind, str message)
    cdef object relocated(self, object error)


cdef Call begin(str operator)
cdef Call begin_on(str operator, object stream, bint validate=*)
cdef GpuUse gpu_use(Call call)
cdef int name_gpu(Call call, int ordinal) except -1
cdef str path_of(const Place* place)


cdef inline void* scratch(Call call, int64_t nbytes) except NULL:
    """Uninitialised, 16-byte-aligned memory that lasts as long as the call."""
    cdef char* start = call.free_start
    if IS_SANITIZED:
        return call.new_chunk(nbytes)
    nbytes = (nbytes + 15) & -16
    if nbytes > call.free_end - start:
        return call.new_chunk(nbytes)
    call.free_start = start + nbytes
    return start


cdef inline int64_t* new_table(Call call, int64_t count) except NULL:
    # Capped so that the product cannot wrap; the pool refuses such a size.
    return <int64_t*>scratch(call, min(count, <int64_t>1 << 58) * sizeof(int64_t))


cdef inline PyObject* hold(Call call, object value) except NULL:
    """Keeps an object alive as long as the call, whatever other threads do to its container."""
    if call.held_count == call.held_capacity:
        call.held = <PyObject**>call.grow(call.held, &call.held_capacity, sizeof(PyObject*))
    Py_INCREF(value)
    call.held[call.held_count] = <PyObject*>value
    call.held_count += 1
    return <PyObject*>value


cdef inline void locate(
    Call call, const char* argument, const Place* place=NULL, int64_t sample=-1
) noexcept:
    call.argument = argument
    call.place = place
    call.sample = sample


cdef inline int reserve_axes(Call call, View* view, int ndim) except -1:
    view.ndim = ndim
    view.shape = <int64_t*>scratch(call, 2 * ndim * sizeof(int64_t))
    view.byte_strides = view.shape + ndim
    return 0


cdef inline int own_axes(Call call, View* view, int64_t stride_unit) except -1:
    """Gives a view the call's own copy of the axes that it has borrowed, and its size."""
    cdef const int64_t* shape = view.shape
    cdef const int64_t* strides = view.byte_strides
    cdef int64_t size = 1, extent, axis, ndim = view.ndim
    cdef int64_t* room = new_table(call, 2 * ndim)
    for axis in range(ndim):
        extent = room[axis] = shape[axis]
        room[ndim + axis] = strides[axis] * stride_unit
        size *= extent
    view.shape, view.byte_strides, view.size = room, room + ndim, size
    return 0
