"""A dense value as the engine sees it, whichever framework owns it."""

from libc.stdint cimport int64_t, uint8_t

from .dtypes cimport itemsize

cdef enum:
    MAX_RANK = 32

cdef enum:
    # How the stored bits differ from the value.
    SWAPPED = 1
    NEGATED = 2
    CONJUGATED = 4
    ENCODING = 7
    READ_ONLY = 8
    # A Python number: it takes part in arithmetic at the width of the other side.
    WEAK = 16
    # Read from Python numbers, so nobody chose its dtype.
    UNTYPED = 32
    # One number on the host stands for every element, wherever its home is.
    IMPLIED = 64

# In the order of `tensormove.frameworks.NAMES`.
cdef enum:
    NO_FRAMEWORK = -1
    NUMPY = 0
    TORCH, JAX, PADDLE, TENSORMOVE, CUPY, PYCUDA

# A value's home is its framework plus its device. A call has at most one GPU.
cdef enum:
    NO_DEVICE = -1
    HOST = 0
    GPU = 16

cdef struct View:
    char* data
    int64_t* shape
    int64_t* byte_strides
    int64_t size
    int ndim
    uint8_t dtype
    uint8_t flags
    uint8_t home


cdef inline int framework_of(int home) noexcept nogil:
    return home & ~GPU


cdef inline int device_of(const View* view) noexcept nogil:
    """Where the elements are."""
    return HOST if view.flags & IMPLIED else view.home & GPU


cdef inline int64_t nbytes(const View* view) noexcept nogil:
    return view.size * itemsize(view.dtype)


cdef inline bint same_extents(
    const int64_t* a, const int64_t* b, int count
) noexcept nogil:
    cdef int axis
    for axis in range(count):
        if a[axis] != b[axis]:
            return False
    return True


cdef inline bint same_shape(const View* a, const View* b) noexcept nogil:
    return a.ndim == b.ndim and same_extents(a.shape, b.shape, a.ndim)


cdef inline bint same_view(const View* a, const View* b) noexcept nogil:
    """Whether two views show the same elements in the same places."""
    cdef int axis
    if a.data != b.data or a.dtype != b.dtype or (a.flags ^ b.flags) & ENCODING:
        return False
    if not same_shape(a, b):
        return False
    for axis in range(a.ndim):
        if a.shape[axis] > 1 and a.byte_strides[axis] != b.byte_strides[axis]:
            return False
    return True


cdef inline bint is_contiguous(const View* view) noexcept nogil:
    cdef int64_t stride = itemsize(view.dtype)
    cdef int axis
    for axis in range(view.ndim - 1, -1, -1):
        if view.shape[axis] > 1 and view.byte_strides[axis] != stride:
            return False
        stride *= view.shape[axis]
    return True


cdef inline bint is_one_element(const View* view) noexcept nogil:
    """Whether every position shows the same element, as in a broadcast number."""
    cdef int axis
    for axis in range(view.ndim):
        if view.shape[axis] > 1 and view.byte_strides[axis]:
            return False
    return True


cdef inline bint is_plain(const View* view) noexcept nogil:
    """Whether C can read a view as an array of its dtype."""
    return is_contiguous(view) and not view.flags & ENCODING and (
        <size_t>view.data % min(itemsize(view.dtype), 8) == 0
    )


cdef inline int64_t product(const int64_t* extents, int count) noexcept nogil:
    cdef int64_t total = 1
    cdef int axis
    for axis in range(count):
        total *= extents[axis]
    return total


cdef inline View trailing(const View* view, int leading_axes) noexcept nogil:
    """The first item along the leading axes: `view[0, ..., 0]`."""
    cdef View item = view[0]
    item.ndim -= leading_axes
    item.shape += leading_axes
    item.byte_strides += leading_axes
    item.size = product(item.shape, item.ndim)
    return item


cdef inline tuple as_tuple(const int64_t* values, int count):
    return tuple([values[axis] for axis in range(count)])
