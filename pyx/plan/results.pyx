"""Makes arrays of any framework: new ones from the pool, or views of memory that exists."""

cimport cython
cimport numpy as cnp
from cpython.buffer cimport PyBuffer_FillInfo
from cpython.ref cimport Py_DECREF, Py_INCREF, PyTypeObject
from libc.stdint cimport int64_t

from tensormove import frameworks

from ..core.call cimport begin, hold, new_table
from ..core.dlpack cimport ExchangeTable, Release, exchange_table, export_capsule, export_to
from ..core.dtypes cimport itemsize, numpy_dtype, parse_dtype
from ..core.pool cimport pool_allocate, pool_release
from ..core.views cimport (
    CONJUGATED,
    CUPY,
    ENCODING,
    GPU,
    JAX,
    NEGATED,
    NO_FRAMEWORK,
    NUMPY,
    PADDLE,
    PYCUDA,
    READ_ONLY,
    SWAPPED,
    TENSORMOVE,
    TORCH,
    as_tuple,
    nbytes,
)
from ..read.arrays cimport read_array
from ..read.homes cimport parse_device, parse_framework
from .gpu_results cimport allocate_on_gpu, order_unfilled, share_on_gpu
from .lowering cimport lay_out

cdef extern from "numpy/arrayobject.h":
    PyTypeObject PyArray_Type
    object PyArray_NewFromDescr(
        PyTypeObject*, cnp.dtype, int, const cnp.npy_intp*, const cnp.npy_intp*, void*, int, void*
    )

cdef extern from "Python.h" nogil:
    bint Py_IsInitialized()

cnp.import_array()

cdef object adapter = frameworks.adapter
cdef object get_worker_info = None
cdef tuple FRAMEWORKS = frameworks.NAMES
# The exchange tables of torch and Paddle, once looked for.
cdef const ExchangeTable* tables[TENSORMOVE]
cdef bint table_sought[TENSORMOVE]


@cython.freelist(64)
@cython.no_gc
cdef class Block:
    """The base of a NumPy result: pool memory that goes back when the last view of it dies."""

    cdef char* data
    cdef int64_t nbytes

    def __dealloc__(self):
        if self.data != NULL:
            pool_release(self.data)

    def __getbuffer__(self, Py_buffer* buffer, int flags):
        PyBuffer_FillInfo(buffer, self, self.data, self.nbytes, False, flags)


cdef object new_ndarray(const View* view, object owner):
    dtype = numpy_dtype(view.dtype)
    if view.flags & SWAPPED:
        dtype = dtype.newbyteorder()
    Py_INCREF(dtype)
    array = PyArray_NewFromDescr(
        &PyArray_Type, <cnp.dtype>dtype, view.ndim, <cnp.npy_intp*>view.shape,
        <cnp.npy_intp*>view.byte_strides, view.data,
        0 if view.flags & READ_ONLY else cnp.NPY_ARRAY_WRITEABLE, NULL,
    )
    cnp.set_array_base(<cnp.ndarray>array, owner)
    return array


cdef const ExchangeTable* table_of(int framework) except? NULL:
    if not table_sought[framework]:
        tables[framework] = exchange_table(adapter(FRAMEWORKS[framework]).Tensor)
        table_sought[framework] = True
    return tables[framework]


cdef object through_dlpack(
    Call call, const View* view, void* owner, Release release, int framework
):
    """The caller has found the framework's table already, so nothing fails before the export."""
    try:
        if tables[framework] != NULL:
            return export_to(tables[framework], view, owner, release)
        capsule = export_capsule(call, view, owner, release, False)
        return adapter(FRAMEWORKS[framework]).from_capsule(capsule)
    except RuntimeError as error:
        raise call.relocated(error) from None


cdef inline object loader_worker():
    global get_worker_info
    if get_worker_info is None:
        get_worker_info = adapter("torch").get_worker_info
    return get_worker_info()


cdef object allocate(Call call, View* view):
    """New storage for a view that has its shape, dtype and home. Fill it, then `deliver`."""
    cdef Block block
    lay_out(call, view)
    if view.home & GPU:
        return allocate_on_gpu(call, view)
    if view.home != TORCH and view.home != PADDLE:
        block = Block.__new__(Block)
        block.nbytes = nbytes(view)
        view.data = block.data = pool_allocate(block.nbytes)
        array = new_ndarray(view, block)
        if view.home == JAX:
            if call.jax_results is None:
                call.jax_pending, call.jax_results = [], {}
            call.jax_pending.append(<object>hold(call, array))
        return adapter("tensormove").from_numpy(array) if view.home == TENSORMOVE else array
    if view.home == TORCH:
        if call.shares_results < 0:
            call.shares_results = loader_worker() is not None
        if call.shares_results:
            shape = as_tuple(view.shape, view.ndim)
            array = adapter("torch_workers").shared_empty(shape, numpy_dtype(view.dtype))
            read_array(call, array, view)
            return array
    table_of(view.home)
    view.data = pool_allocate(nbytes(view))
    return through_dlpack(call, view, view.data, pool_release, view.home)


cdef object deliver(Call call, object value):
    """Finishes a filled result of any kind. JAX's arrays are immutable, so wait until now.

    Every result that the call has allocated so far must be filled.
    """
    if call.jax_results is None:
        return value
    # All at once, which costs a third as much for each.
    if call.jax_pending:
        arrays = adapter("jax").from_numpy(call.jax_pending)
        call.jax_results.update(zip(map(id, call.jax_pending), arrays))
        call.jax_pending = []
    if id(value) in call.jax_results:
        return call.jax_results[id(value)]
    if hasattr(value, "_structure"):
        value._elements = deliver(call, value._elements)
    return value


cdef void release_object(void* owner) noexcept nogil:
    # A consumer can outlive the interpreter.
    if Py_IsInitialized():
        with gil:
            Py_DECREF(<object>owner)


cdef int check_exportable(Call call, const View* view, object kind) except -1:
    cdef int axis
    if view.flags & ENCODING:
        raise call.error(kind, "a byte-swapped, conjugate or negative view must be copied first")
    if view.size and <size_t>view.data % min(itemsize(view.dtype), 8):
        raise call.error(kind, "an unaligned view must be copied first")
    for axis in range(view.ndim - 1, -1, -1):
        # A stride that is never used may be anything; consumers expect the row-major one.
        if view.shape[axis] <= 1 or view.size == 0:
            view.byte_strides[axis] = itemsize(view.dtype)
            if axis + 1 < view.ndim:
                view.byte_strides[axis] = view.byte_strides[axis + 1] * max(view.shape[axis + 1], 1)
        # PyTorch aborts the process on a negative stride.
        elif view.byte_strides[axis] < 0 or view.byte_strides[axis] % itemsize(view.dtype):
            raise call.error(
                kind, f"a stride of {view.byte_strides[axis]} bytes needs a copy first"
            )
    return 0


cdef object share(Call call, const View* view, object owner, int framework):
    """An array of a framework over a view's memory, which `owner` keeps alive."""
    if view.home & GPU:
        return share_on_gpu(call, view, owner, framework)
    if framework == CUPY or framework == PYCUDA:
        raise call.error(ValueError, f"{FRAMEWORKS[framework]} cannot view the host's memory")
    if framework == TORCH or framework == PADDLE:
        check_exportable(call, view, ValueError)
        table_of(framework)
        Py_INCREF(owner)
        return through_dlpack(call, view, <void*>owner, release_object, framework)
    if view.flags & (NEGATED | CONJUGATED):
        raise call.error(ValueError, "a conjugate or negative view must be copied first")
    array = new_ndarray(view, owner)
    return array if framework == NUMPY else adapter(FRAMEWORKS[framework]).from_numpy(array)


cdef object read_for_sharing(Call call, object value, View* view):
    """Reads a dense value, and returns what keeps its memory alive."""
    cdef int64_t index
    call.ignores_gradients = True
    # A detached tensor keeps its storage even if the original's `.data` is replaced.
    if type(value) is not cnp.ndarray and hasattr(value, "detach"):
        value = value.detach()
    read_array(call, <object>hold(call, value), view)
    if call.held_count == 1:
        return value
    return tuple([<object>call.held[index] for index in range(call.held_count)])


def view_as(value, str framework, str operator=""):
    """A dense value's memory as an array of the named framework."""
    cdef Call call = begin(operator)
    cdef View view
    owner = read_for_sharing(call, value, &view)
    return share(call, &view, owner, parse_framework(call, framework))


def to_capsule(value, bint versioned):
    """A DLPack capsule of a dense value's memory."""
    cdef Call call = begin("__dlpack__")
    cdef View view
    owner = read_for_sharing(call, value, &view)
    check_exportable(call, &view, BufferError)
    if view.flags & READ_ONLY and not versioned:
        raise call.error(BufferError, "a read-only array needs a consumer of DLPack 1.0 or later")
    Py_INCREF(owner)
    return export_capsule(call, &view, <void*>owner, release_object, versioned)


def new_array(tuple shape, dtype, str framework, str operator, device=None):
    """An uninitialised array, but NumPy's in place of JAX's."""
    cdef Call call = begin(operator)
    cdef View view
    cdef int axis
    view.ndim = len(shape)
    view.shape = new_table(call, view.ndim)
    for axis in range(view.ndim):
        view.shape[axis] = shape[axis]
        if view.shape[axis] < 0:
            raise call.error(ValueError, f"expected extents of 0 or more, got {shape}")
    view.dtype = parse_dtype(dtype)
    view.home = parse_framework(call, framework)
    if device is not None and device != "cpu":
        view.home |= parse_device(call, device, NO_FRAMEWORK)
    array = allocate(call, &view)
    if view.home & GPU:
        order_unfilled(call)
    return array
