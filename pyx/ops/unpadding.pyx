"""`unpad`."""

from tensormove.values.ragged import LoDTensor

from ..core.call cimport begin_on, locate
from ..core.dtypes cimport INT64
from ..core.moves cimport SRC, Segments, Side
from ..core.views cimport trailing
from ..index.tables cimport check_lengths, publish, read_table, scan_lengths
from ..plan.options cimport Options, read_options, read_result_options, result_home
from ..plan.outputs cimport new_structured, with_rows
from ..plan.results cimport allocate, deliver
from ..plan.running cimport run_moves
from ..plan.segments cimport add_segments, bring_to_front, new_segments
from ..read.leaves cimport Leaf, read_argument
from .copies cimport copied_dtype
from .padding cimport read_side

from .differentiable import differentiable


cdef int read_lengths(Call call, object lengths, const View* padded, Table* offsets) except -1:
    """Checks lengths against a batch-major view, and gives their offsets."""
    cdef Table table
    locate(call, "lengths")
    read_table(call, lengths, &table)
    if table.count != padded.shape[0]:
        raise call.error(ValueError, f"expected {padded.shape[0]} lengths, got {table.count}")
    check_lengths(call, table, padded.shape[1])
    return scan_lengths(call, table, offsets)


@differentiable
def unpad(
    data, lengths, *, side="right", time_major=False, dtype=None, device=None, framework=None,
    casting="same_kind", stream=None,
):
    """The real steps of a padded batch, as a one-level `LoDTensor`."""
    cdef Call call = begin_on("unpad", stream)
    cdef Options options
    cdef Table offsets
    cdef Leaf leaf
    read_options(call, &options, casting)
    read_result_options(call, &options, dtype, device, framework)
    cdef bint on_left = read_side(call, side)
    read_argument(call, "data", data, &leaf)
    cdef int result_dtype = copied_dtype(call, "data", &leaf, &options, False)
    cdef View padded = leaf.view
    bring_to_front(call, &padded, bool(time_major))
    read_lengths(call, lengths, &padded, &offsets)

    cdef View sequence = trailing(&padded, 1), step = trailing(&padded, 2)
    cdef View result = with_rows(
        call, &sequence, offsets.items[offsets.count - 1], result_dtype,
        result_home(&options, padded.home),
    )
    cdef Segments* segments = new_segments(call, offsets.count - 1, offsets.items)
    segments.sides[SRC] = Side(NULL, padded.byte_strides[0], padded.byte_strides[1], 0)
    if on_left:
        segments.right_aligned, segments.width = SRC, padded.shape[1]
    array = allocate(call, &result)
    locate(call, "data")
    add_segments(call, segments, &result, 1, &step, NULL)
    run_moves(call)
    structure = (publish(call, offsets, INT64, result.home),)
    return new_structured(LoDTensor, deliver(call, array), structure, ())
