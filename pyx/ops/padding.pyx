"""`pad`."""

from libc.math cimport fabs, isfinite

from tensormove.dtypes import check_fits
from tensormove.values.ragged import Padded

from ..core.call cimport Place, begin_on, hold, locate, new_table
from ..core.dtypes cimport (
    BOOL,
    FLOAT8_E4M3,
    FLOAT64,
    INT64,
    is_inexact,
    is_signed,
    itemsize,
    numpy_dtype,
)
from ..core.moves cimport DST, SRC, Segments, Side
from ..core.views cimport HOST, MAX_RANK, NUMPY, UNTYPED, View, trailing
from ..index.patterns cimport read_offsets
from ..index.tables cimport Table, publish, scan_lengths
from ..plan.lowering cimport stage
from ..plan.options cimport (
    dtype_of_nothing,
    read_count,
    read_options,
    read_result_options,
    result_home,
    rule_attrs,
    start_leaf_key,
)
from ..plan.outputs cimport (
    new_structured,
    out_word,
    protect_sources,
    read_outputs,
    result_in,
    will_read,
    with_out,
)
from ..plan.results cimport deliver, share
from ..plan.rule_cache cimport UNKNOWN, Key, add_leaf, add_word, consult, named, recall
from ..plan.running cimport run_moves
from ..plan.segments cimport add_segments, bring_to_front, fill_with, new_segments
from ..read.arrays cimport read_array
from ..read.leaves cimport Leaf, read_leaf, require_unpadded_data
from ..read.numbers cimport read_number, read_numbers
from ..read.roles cimport COLLECTION, NUMBER, SEQUENCE, type_info
from ..read.trees cimport listed
from .columns cimport (
    column_over,
    items_of,
    joined_dtype,
    joined_home,
    offsets_along,
    place_items,
    read_column,
)

from .differentiable import differentiable

cdef enum:
    # Stands for "padded" in a rule's key, apart from any axis.
    PADDED_WORD = 2 << 20
    # The largest number that every floating dtype holds.
    FITS_ANY_FLOAT = 448


cdef bint read_side(Call call, object side) except -1:
    """Whether the padding is on the left."""
    if side != "right" and side != "left":
        locate(call, "side", call.place)
        raise call.error(ValueError, f"expected 'left' or 'right', got {side!r}")
    return side == "left"


cdef int read_padding(
    Call call, Padding* padding, value, length, max_length, multiple_of, side, time_major
) except -1:
    cdef int64_t largest = <int64_t>1 << 60
    padding.value = hold(call, value)
    locate(call, "length", call.place)
    padding.length = -1 if length is None else read_count(call, length, 0, largest)
    locate(call, "max_length", call.place)
    padding.max_length = -1 if max_length is None else read_count(call, max_length, 0, largest)
    locate(call, "multiple_of", call.place)
    padding.multiple_of = read_count(call, multiple_of, 1, largest)
    padding.on_left = read_side(call, side)
    padding.time_major = time_major
    return 0


cdef bint plainly_fits(object value, int dtype) except -1:
    if type(value) is int:
        if is_inexact(dtype):
            return abs(value) <= FITS_ANY_FLOAT
        bits = 1 if dtype == BOOL else 8 * itemsize(dtype) - is_signed(dtype)
        return (value >= 0 or is_signed(dtype)) and value.bit_length() <= bits
    if type(value) is float and is_inexact(dtype):
        return fabs(value) <= FITS_ANY_FLOAT or (not isfinite(value) and dtype != FLOAT8_E4M3)
    return False


cdef int read_fill(Call call, object value, int dtype, View* fill) except -1:
    """Reads the pad value as a private array of the result's dtype, which it must fit."""
    cdef int role = type_info(value).role
    locate(call, "value", call.place)
    if plainly_fits(value, dtype):
        read_number(call, value, dtype, fill)
    else:
        if role == NUMBER:
            read_number(call, value, dtype, fill)
        elif role == SEQUENCE:
            read_numbers(call, value, fill)
        else:
            read_array(call, value, fill)
        stage(call, fill, fill.dtype, HOST)
        try:
            check_fits(share(call, fill, None, NUMPY), numpy_dtype(dtype))
        except (TypeError, OverflowError) as error:
            raise call.relocated(error) from None
    if fill.dtype != dtype:
        stage(call, fill, dtype, HOST)
    return 0


cdef int64_t cut_and_measure(
    Call call, const Padding* padding, Table* offsets, Table* lengths
) except -1:
    """Applies `max_length` to the offsets, gives the lengths, and returns the width."""
    cdef int64_t count = offsets.count - 1, longest = 0, at
    cdef int64_t limit = padding.max_length if padding.max_length >= 0 else <int64_t>1 << 62
    lengths[0] = Table(new_table(call, count), count)
    for at in range(count):
        lengths.items[at] = offsets.items[at + 1] - offsets.items[at]
        longest = max(longest, lengths.items[at])
    if longest > limit:
        longest = limit
        for at in range(count):
            lengths.items[at] = min(lengths.items[at], limit)
        scan_lengths(call, lengths[0], offsets)
    for at in range(count if 0 <= padding.length < longest else 0):
        if lengths.items[at] > padding.length:
            call.sample = at
            raise call.error(
                ValueError,
                f"its length is {lengths.items[at]}, over length={padding.length}; "
                "max_length would cut it",
            )
    longest = max(longest, padding.length)
    return (longest + padding.multiple_of - 1) // padding.multiple_of * padding.multiple_of


cdef object lay_out_padded(
    Call call, const Padding* padding, Table offsets, View* result, const Leaf* out,
    Segments** segments,
):
    """Makes the result from a view of one step with its dtype and home.

    It leaves in `result` a batch-major view, and in `segments` all but the source.
    """
    cdef Table lengths
    cdef View step = result[0], fill
    cdef int64_t width = cut_and_measure(call, padding, &offsets, &lengths)
    cdef int axis
    result.ndim += 2
    result.shape = new_table(call, result.ndim)
    result.shape[padding.time_major], result.shape[not padding.time_major] = lengths.count, width
    for axis in range(step.ndim):
        result.shape[2 + axis] = step.shape[axis]
    data = result_in(call, result, out)
    bring_to_front(call, result, padding.time_major)
    segments[0] = new_segments(call, lengths.count, offsets.items)
    segments[0].right_aligned = DST if padding.on_left else -1

    cdef const char* argument = call.argument
    cdef const Place* place = call.place
    read_fill(call, <object>padding.value, result.dtype, &fill)
    fill_with(call, segments[0], result, &fill)
    locate(call, argument, place)
    structure = (publish(call, lengths, INT64, result.home),)
    settings = ("left" if padding.on_left else "right", bool(padding.time_major))
    return new_structured(Padded, data, structure, settings)


cdef object pad_column(
    Call call, Column* column, const Padding* padding, Options* options, Outputs* outputs,
    dict attrs,
):
    cdef const Leaf* out = outputs.leaves
    cdef View result = View(NULL, NULL, NULL, 1, 0, INT64, 0, NUMPY)
    cdef Segments* segments
    cdef Table offsets
    column.longest = padding.max_length
    read_column(call, column, True)
    will_read(call, outputs, column.views, column.count)
    protect_sources(call, outputs, options)
    if column.count:
        result.dtype = joined_dtype(call, column, options, out, 0, PADDED_WORD, attrs)
        result.ndim, result.shape = column.views.ndim - 1, column.views.shape + 1
    elif out != NULL and out.view.ndim >= 2:
        result = trailing(&out.view, 2)
    else:
        result.dtype = dtype_of_nothing(options, INT64)
    result.home = joined_home(column, options)
    offsets_along(call, column, 0, &offsets)
    if type(<object>padding.value) is float and has_no_type(column, offsets) and out == NULL:
        result.dtype = dtype_of_nothing(options, FLOAT64)
    padded = lay_out_padded(call, padding, offsets, &result, out, &segments)
    place_items(call, column, segments, &result, 2, NULL)
    return padded


cdef bint has_no_type(const Column* column, Table offsets) noexcept:
    """Whether there are only empty lists."""
    cdef int64_t at
    for at in range(column.count):
        if offsets.items[column.count] or not column.views[at].flags & UNTYPED:
            return False
    return True


cdef int padded_dtype(Call call, const Leaf* x, const Options* options, const Leaf* out) except -1:
    cdef Key key
    start_leaf_key(&key, call, options, x, False)
    add_leaf(&key, x, MAX_RANK)
    add_word(&key, out_word(out))
    cdef int dtype = recall(&key)
    if dtype == UNKNOWN:
        inputs = with_out(call, {"x": (named(call, "x", x),)}, out)
        dtype = consult(call, &key, inputs, rule_attrs(options), False)
    return dtype


cdef object pad_ragged(
    Call call, object value, const Padding* padding, Options* options, Outputs* outputs
):
    cdef Segments* segments
    cdef Table offsets
    cdef Leaf x
    locate(call, "x")
    read_leaf(call, value, &x)
    require_unpadded_data(call, "x", &x)
    cdef int dtype = padded_dtype(call, &x, options, outputs.leaves)
    will_read(call, outputs, &x.view, 1)
    protect_sources(call, outputs, options)
    locate(call, "x")
    read_offsets(call, &x, &offsets)
    cdef View step = trailing(&x.view, 1), result = step
    result.dtype, result.home = dtype, result_home(options, x.view.home)
    padded = lay_out_padded(call, padding, offsets, &result, outputs.leaves, &segments)
    segments.sides[SRC] = Side(offsets.items, x.view.byte_strides[0], x.view.byte_strides[0], 0)
    add_segments(call, segments, &result, 2, &step, NULL)
    return padded


@differentiable
def pad(
    x, value=0, *, length=None, max_length=None, multiple_of=1, side="right", time_major=False,
    out=None, dtype=None, device=None, framework=None, casting="same_kind", stream=None,
):
    """A `Padded` batch of a `LoDTensor`'s innermost sequences, or of a list of sequences.

    `max_length` first cuts longer sequences, keeping their start. The width is then `length`, or
    the longest, rounded up to `multiple_of`. `value` is a number or one step.
    """
    cdef Call call = begin_on("pad", stream)
    cdef Options options
    cdef Padding padding
    cdef Outputs outputs
    cdef Column column
    read_options(call, &options, casting)
    read_result_options(call, &options, dtype, device, framework)
    read_padding(call, &padding, value, length, max_length, multiple_of, side, time_major)
    read_outputs(call, &outputs, out, NULL)
    x = listed(x)
    if type_info(x).role in (SEQUENCE, COLLECTION):
        column_over(call, &column, "x", items_of(call, "x", x))
        padded = pad_column(call, &column, &padding, &options, &outputs, {})
    else:
        padded = pad_ragged(call, x, &padding, &options, &outputs)
    run_moves(call)
    return deliver(call, padded)
