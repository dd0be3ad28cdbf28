from cpython.ref cimport PyObject
from libc.stdint cimport int64_t

from ..core.call cimport Call
from ..core.dtypes cimport DTYPE_COUNT, NO_DTYPE, is_inexact
from ..core.views cimport GPU, NO_DEVICE, NO_FRAMEWORK, View, framework_of
from ..read.leaves cimport Leaf
from .lowering cimport Effect
from .rule_cache cimport Key

# The keyword arguments that operators share. The objects are the caller's arguments.
cdef struct Options:
    PyObject* casting
    PyObject* dtype
    PyObject* scale
    PyObject* shift
    # The dtype that `dtype=` asks for, by the source's.
    signed char wanted[DTYPE_COUNT]
    int framework, device
    View scale_view, shift_view
    bint has_scale, has_shift
    # All of the above that a rule depends on, but for shapes and `wanted`.
    int64_t word

cdef int read_options(
    Call call, Options* options, object casting, object scale=*, object shift=*
) except -1
cdef int read_result_options(
    Call call, Options* options, object dtype, object device, object framework
) except -1
cdef void start_leaf_key(
    Key* key, Call call, const Options* options, const Leaf* source, bint in_tree
) noexcept
cdef void add_result_shape(
    Key* key, const Options* options, const int64_t* shape, int ndim
) noexcept
cdef void add_operand_ranks(Key* key, const Options* options) noexcept
cdef int64_t read_count(Call call, object value, int64_t lowest, int64_t highest) except? -1
cdef dict rule_attrs(const Options* options)
cdef int require_scaled_leaf(Call call, const Options* options, bint found) except -1


cdef inline Effect effect_on(
    const Options* options, int action, int dtype, bint in_tree
) noexcept:
    """In a tree, `scale` and `shift` apply to the floating results only."""
    cdef bint applies = not in_tree or is_inexact(dtype)
    cdef Effect effect = Effect(action, NULL, NULL)
    if applies and options.has_scale:
        effect.scale = &options.scale_view
    if applies and options.has_shift:
        effect.shift = &options.shift_view
    return effect


cdef inline int result_home(const Options* options, int source) noexcept:
    """The source's home, but for what `framework=` and `device=` say."""
    return (framework_of(source) if options.framework == NO_FRAMEWORK else options.framework) | (
        source & GPU if options.device == NO_DEVICE else options.device
    )


cdef inline int dtype_of_nothing(const Options* options, int default) noexcept:
    """The dtype for a batch with no arrays and no numbers."""
    return default if options.wanted[default] == NO_DTYPE else options.wanted[default]
