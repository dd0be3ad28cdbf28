"""`pack`: sequences end to end."""

from libc.stdint cimport int64_t

from tensormove import frameworks
from tensormove.values.ragged import LoDTensor

from ..core.call cimport begin_on, locate, new_table
from ..core.dtypes cimport INT64
from ..core.views cimport MAX_RANK, View
from ..gpu.lanes cimport ordinal_of
from ..index.groups cimport owners_of
from ..index.tables cimport Table, publish
from ..plan.options cimport dtype_of_nothing, read_options, read_result_options
from ..plan.outputs cimport new_structured
from ..plan.results cimport allocate, deliver
from ..plan.running cimport run_moves
from ..read.arrays cimport type_name
from ..read.roles cimport DENSE, RAGGED, SEQUENCE, type_info
from ..read.trees cimport count_tree
from .columns cimport (
    column_over,
    items_of,
    joined_dtype,
    joined_home,
    offsets_along,
    read_column,
    sample_at,
)
from .joining cimport join_rows

from .copies import assign
from .differentiable import differentiable

cdef enum:
    # Stands for "ragged" in a rule's key, apart from any axis.
    PACKED_WORD = 1 << 20


cdef bint holds_sequences(const Column* column) except -1:
    """Whether the items are lists of sequences, going by the first that is not empty."""
    cdef int64_t at
    cdef int role
    for at in range(column.count):
        item = <object>column.values[at]
        role = type_info(item).role
        if role != SEQUENCE:
            return role == RAGGED
        if len(item):
            role = type_info(item[0]).role
            return role == SEQUENCE or role == RAGGED or (
                role == DENSE and getattr(item[0], "ndim", 1) > 0
            )
    return False


cdef Table descend(Call call, Column* column) except *:
    """Replaces a column of lists with a column of their items, and returns the lists' offsets."""
    cdef Table offsets = Table(new_table(call, column.count + 1), column.count + 1)
    cdef list items = []
    cdef int64_t at
    offsets.items[0] = 0
    for at in range(column.count):
        item = <object>column.values[at]
        if type_info(item).role not in (SEQUENCE, RAGGED):
            locate(call, column.argument, column.place, sample_at(column, at))
            raise call.error(TypeError, f"expected a list of sequences, got {type_name(item)}")
        items.extend(item)
        offsets.items[at + 1] = len(items)
    cdef Column outer = column[0]
    cdef int64_t* samples = owners_of(call, offsets.items, outer.count)
    for at in range(len(items)):
        samples[at] = sample_at(&outer, samples[at])
    column_over(call, column, outer.argument, tuple(items))
    column.place, column.in_tree, column.samples = outer.place, outer.in_tree, samples
    return offsets


cdef object nested_in(
    Call call, object empty, const Table* levels, int depth, const Options* options
):
    """Puts levels around a batch of no sequences, which still has a dtype and a step shape."""
    framework = None if options.framework < 0 else frameworks.NAMES[options.framework]
    device = None if options.device < 0 else f"cuda:{ordinal_of(call)}" if options.device else "cpu"
    empty = assign(
        empty, dtype=<object>options.dtype, device=device, framework=framework,
        casting=<object>options.casting,
    )
    outer = [
        [levels[level].items[at] for at in range(levels[level].count)] for level in range(depth)
    ]
    return LoDTensor(empty.data, offsets=outer + empty.lod)


cdef object pack_column(Call call, Column* column, const Options* options, dict attrs):
    cdef Table levels[MAX_RANK]
    cdef int64_t zero = 0, at
    cdef int depth = 0, level
    while holds_sequences(column):
        if depth == MAX_RANK - 1:
            raise call.error(ValueError, f"the lists are cyclic or more than {MAX_RANK} deep")
        ragged = <object>column.values[0]
        if depth == 2:
            count_tree(call, [<object>column.values[at] for at in range(column.count)])
        levels[depth] = descend(call, column)
        depth += 1
        if column.count == 0 and type_info(ragged).role == RAGGED:
            return nested_in(call, ragged, levels, depth, options)
    read_column(call, column, True)
    cdef int home = joined_home(column, options)
    cdef View empty = View(NULL, &zero, NULL, 0, 1, dtype_of_nothing(options, INT64), 0, home)
    if column.count:
        data = join_rows(
            call, column, joined_dtype(call, column, options, NULL, 0, PACKED_WORD, attrs), home,
            NULL,
        )
    else:
        data = allocate(call, &empty)
    offsets_along(call, column, 0, &levels[depth])
    structure = tuple(
        [publish(call, levels[level], INT64, home) for level in range(depth + 1)]
    )
    return new_structured(LoDTensor, data, structure, ())


@differentiable
def pack(sequences, *, dtype=None, device=None, framework=None, casting="same_kind", stream=None):
    """A `LoDTensor` of arrays, or of lists of numbers. Each further nesting is a further level."""
    cdef Call call = begin_on("pack", stream)
    cdef Options options
    cdef Column column
    read_options(call, &options, casting)
    read_result_options(call, &options, dtype, device, framework)
    column_over(call, &column, "sequences", items_of(call, "sequences", sequences))
    packed = pack_column(call, &column, &options, {})
    run_moves(call)
    return deliver(call, packed)
