"""Arrow's list arrays."""

from typing import Any

import numpy as np
import pyarrow as pa

from .._native.ops.copies import tensor_move
from ..values.arrays import as_numpy
from ..values.ragged import LoDTensor


def _refuse_nulls(array: Any, depth: int) -> None:
    if array.null_count:
        position = array.is_null().index(True).as_py()
        where = f"at position {position}" + f" of level {depth}" * bool(depth)
        raise ValueError(f"wrap: the Arrow array has a null {where}; fill or drop nulls first")


def wrap(array: Any) -> LoDTensor:
    """Lists become levels, and the fixed-size lists inside them become axes of a step."""
    if isinstance(array, pa.ChunkedArray):
        if array.num_chunks > 1:
            raise ValueError(f"wrap: got {array.num_chunks} chunks; call .combine_chunks() first")
        array = array.chunk(0) if array.num_chunks else array.combine_chunks()
    levels: list[Any] = []
    step: list[int] = []
    rows = 0
    while isinstance(array, pa.ListArray | pa.LargeListArray | pa.FixedSizeListArray):
        _refuse_nulls(array, len(levels) + len(step))
        if not isinstance(array, pa.FixedSizeListArray):
            if step:
                raise TypeError("wrap: a list inside a step of fixed size is not supported")
            offsets = array.offsets.to_numpy() if len(array) else np.zeros(1, np.int64)
            levels.append(offsets - offsets[0] if offsets[0] else offsets)
            rows = int(levels[-1][-1])
        elif levels:
            step.append(array.type.list_size)
        else:
            levels.append(np.arange(len(array) + 1) * array.type.list_size)
            rows = int(levels[-1][-1])
        array = array.flatten()
    kinds = (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean)
    if not levels or not any(is_kind(array.type) for is_kind in kinds):
        raise TypeError(f"wrap: expected Arrow lists of numbers, got values of {array.type}")
    _refuse_nulls(array, len(levels) + len(step))
    # Arrow packs booleans into bits, so only they are copied.
    data = array.to_numpy(zero_copy_only=not pa.types.is_boolean(array.type))
    return LoDTensor(data.reshape(rows, *step), offsets=levels)


def from_ragged(ragged: LoDTensor) -> Any:
    ragged = LoDTensor(ragged.data, offsets=ragged.lod)
    data = as_numpy(ragged.data)
    if data.dtype.isbuiltin == 2 or data.dtype.kind == "c":
        raise TypeError(f"to_arrow: Arrow has no {data.dtype}")
    if not (data.flags.c_contiguous and data.dtype.isnative):
        data = tensor_move(data)
    array = pa.array(data.reshape(-1))
    for extent in reversed(data.shape[1:]):
        array = pa.FixedSizeListArray.from_arrays(array, extent)
    for offsets in reversed(ragged.lod):
        array = pa.LargeListArray.from_arrays(as_numpy(offsets), array)
    return array
