"""Reads the keyword arguments that operators share."""

import operator
from collections.abc import Mapping

from libc.string cimport memset

from tensormove.rules.common import no_floating_leaf

from ..core.call cimport locate
from ..core.dtypes cimport FLOAT64, NO_DTYPE, parse_dtype
from ..core.views cimport MAX_RANK
from ..read.arrays cimport read_array
from ..read.homes cimport parse_device, parse_framework
from ..read.numbers cimport read_number, read_numbers
from ..read.roles cimport NUMBER, SEQUENCE, type_info
from .rule_cache cimport add_extents, add_word, start_key


cdef int read_operand(Call call, const char* argument, object value, View* view) except -1:
    cdef int role = type_info(value).role
    locate(call, argument)
    if role == NUMBER:
        is_huge = type(value) is int and not -(1 << 63) <= value < 1 << 63
        return read_number(call, value, FLOAT64 if is_huge else NO_DTYPE, view)
    if role == SEQUENCE:
        return read_numbers(call, value, view)
    return read_array(call, value, view)


cdef int read_options(
    Call call, Options* options, object casting, object scale=None, object shift=None
) except -1:
    if casting is not "same_kind" and casting != "same_kind":
        if casting != "unsafe":
            raise call.error(
                ValueError, f"expected casting 'same_kind' or 'unsafe', got {casting!r}"
            )
        call.unsafe = True
    options.casting = <PyObject*>casting
    options.dtype = <PyObject*>None
    options.scale = <PyObject*>scale
    options.shift = <PyObject*>shift
    memset(options.wanted, NO_DTYPE, sizeof(options.wanted))
    options.framework, options.device = NO_FRAMEWORK, NO_DEVICE
    options.has_scale = scale is not None
    options.has_shift = shift is not None
    options.word = call.unsafe
    if options.has_scale:
        read_operand(call, "scale", scale, &options.scale_view)
        options.word |= (1 + options.scale_view.dtype) << 8
    if options.has_shift:
        read_operand(call, "shift", shift, &options.shift_view)
        options.word |= (1 + options.shift_view.dtype) << 16
    locate(call, NULL)
    return 0


cdef int read_result_options(
    Call call, Options* options, object dtype, object device, object framework
) except -1:
    """Follows `read_options` in an operator that makes a new value."""
    if device is not None or framework is not None:
        options.framework = parse_framework(call, framework)
        options.device = parse_device(call, device, options.framework)
    if dtype is None:
        return 0
    options.dtype = <PyObject*>dtype
    try:
        if type(dtype) is not str and hasattr(dtype, "items") and isinstance(dtype, Mapping):
            options.word |= 2
            for source, target in dtype.items():
                options.wanted[parse_dtype(source)] = parse_dtype(target)
        else:
            memset(options.wanted, parse_dtype(dtype), sizeof(options.wanted))
    except TypeError as error:
        raise call.relocated(error) from None
    return 0


cdef void start_leaf_key(
    Key* key, Call call, const Options* options, const Leaf* source, bint in_tree
) noexcept:
    cdef int64_t wanted = 1 + options.wanted[source.view.dtype]
    start_key(key, call, options.word | in_tree << 2 | wanted << 24)


cdef void add_result_shape(
    Key* key, const Options* options, const int64_t* shape, int ndim
) noexcept:
    """Adds what decides whether `scale` and `shift` broadcast to a result."""
    cdef int reach = 0
    if options.has_scale and options.scale_view.ndim:
        add_extents(key, options.scale_view.shape, options.scale_view.ndim)
        reach = options.scale_view.ndim
    if options.has_shift and options.shift_view.ndim:
        add_word(key, -1)
        add_extents(key, options.shift_view.shape, options.shift_view.ndim)
        reach = max(reach, options.shift_view.ndim)
    if reach:
        reach = min(reach, ndim, <int>MAX_RANK)
        add_extents(key, shape + ndim - reach, reach)


cdef void add_operand_ranks(Key* key, const Options* options) noexcept:
    """For an operator whose result's shape depends on data, and which broadcasts to it itself."""
    add_word(key, options.scale_view.ndim if options.has_scale else 0)
    add_word(key, options.shift_view.ndim if options.has_shift else 0)


cdef int64_t read_count(Call call, object value, int64_t lowest, int64_t highest) except? -1:
    try:
        count = value if type(value) is int else operator.index(value)
    except TypeError:
        raise call.error(TypeError, f"expected an integer, got {value!r}") from None
    if not lowest <= count <= highest:
        raise call.error(ValueError, f"expected {lowest} to {highest}, got {count}")
    return count


cdef dict rule_attrs(const Options* options):
    attrs = {
        "casting": <object>options.casting,
        "dtype": <object>options.dtype,
        "scale": <object>options.scale,
        "shift": <object>options.shift,
    }
    return {name: value for name, value in attrs.items() if value is not None}


cdef int require_scaled_leaf(Call call, const Options* options, bint found) except -1:
    if not found and (options.has_scale or options.has_shift):
        raise no_floating_leaf(call.operator)
    return 0
