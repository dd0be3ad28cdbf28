"""`collate`: a list of samples becomes a batch."""

from libc.stdint cimport int64_t

from tensormove.rules.joins import key_paths, pad_arguments, unknown_key

from ..core.call cimport Call, begin_on, locate
from ..plan.options cimport Options, read_options, read_result_options
from ..plan.outputs cimport Outputs, finish_tree
from ..plan.running cimport run_moves
from ..read.arrays cimport type_name
from ..read.trees cimport Tree, keys_to
from .columns cimport Column, columns_of, items_of, read_column
from .joining cimport stack_column
from .packing cimport pack_column
from .padding cimport Padding, pad_column, read_padding


cdef inline bint is_text(object value):
    return value is None or isinstance(value, (str, bytes))


cdef list list_column(Call call, const Column* column):
    cdef list items = [<object>column.values[at] for at in range(column.count)]
    for at, item in enumerate(items):
        if not is_text(item):
            locate(call, column.argument, column.place, at)
            raise call.error(TypeError, f"expected a string or None, got {type_name(item)}")
    return items


cdef tuple by_position(object sample, tuple path):
    """A path with the field names of named tuples replaced by their positions."""
    if not path or type(sample) is dict and len(path) == 1:
        return path
    key = path[0]
    if isinstance(sample, tuple) and key in getattr(sample, "_fields", ()):
        key = sample._fields.index(key)
    try:
        child = sample[key]
    except (LookupError, TypeError):
        child = getattr(sample, str(key), None)
    return (key, *by_position(child, path[1:]))


cdef object pad_with(Call call, Column* column, dict arguments, Options* options):
    cdef Outputs outputs = Outputs(NULL, NULL, 0, 0)
    cdef Padding padding
    call.place = column.place
    read_padding(
        call, &padding, arguments.get("value", 0), arguments.get("length"),
        arguments.get("max_length"), arguments.get("multiple_of", 1),
        arguments.get("side", "right"), arguments.get("time_major", False),
    )
    return pad_column(call, column, &padding, options, &outputs, {"pad": {(): 0}})


def collate(
    samples, *, pad=None, ragged=(), dtype=None, device=None, framework=None, casting="same_kind",
    stream=None,
):
    """Turns a list of like trees into a tree of batches. Leaves are stacked, strings listed.

    `pad` maps a key to its pad value, or to a dict of `pad`'s arguments, and gives `Padded`.
    Keys in `ragged` give `LoDTensor`s. A key is a top-level name or position, or a tuple path.
    """
    cdef Call call = begin_on("collate", stream)
    cdef Options options
    cdef Tree tree
    cdef Column* column
    cdef int64_t at
    read_options(call, &options, casting)
    read_result_options(call, &options, dtype, device, framework)
    cdef tuple items = items_of(call, "samples", samples)
    locate(call, NULL)
    try:
        padded = {} if pad is None else pad_arguments(pad)
        packed = set() if ragged is None or ragged == () else key_paths(ragged)
    except (TypeError, ValueError) as error:
        raise call.relocated(error) from None
    if items and (padded or packed):
        padded = {by_position(items[0], path): arguments for path, arguments in padded.items()}
        packed = {by_position(items[0], path) for path in packed}
    named = {*padded, *packed}
    if len(named) < len(padded) + len(packed):
        raise call.error(
            ValueError, f"{min(packed & set(padded), key=str)} is in both pad and ragged"
        )
    cdef Column* columns = columns_of(call, "samples", items, &tree, named)
    cdef list results = [], paths = [None] * tree.leaf_count
    for at in range(tree.leaf_count if named else 0):
        paths[at] = () if tree.is_lone else keys_to(columns[at].place)
    if not named.issubset(paths):
        raise unknown_key(named.difference(paths))
    for at in range(tree.leaf_count):
        column, path = &columns[at], paths[at]
        if path in padded:
            results.append(pad_with(call, column, padded[path], &options))
        elif path in packed:
            results.append(pack_column(call, column, &options, {"ragged": [()]}))
        elif is_text(<object>column.values[0]):
            results.append(list_column(call, column))
        else:
            read_column(call, column, False)
            results.append(stack_column(call, column, &options, NULL, 0))
    run_moves(call)
    return finish_tree(call, &tree, results, None, None)
