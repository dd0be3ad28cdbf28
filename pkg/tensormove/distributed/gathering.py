"""`all_gather` and `all_reduce_rows`: values whose sizes differ from rank to rank."""

import math
import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

import tensormove as tm

from .._native.read.trees import TreeLayout
from ..errors import GradientError
from ..frameworks import adapter
from ..frameworks.foreign import own_kind
from ..registry.describing import is_plain
from ..values.arrays import Array, layout
from ..values.structured import Structured, arrays_of
from .agreement import REFUSALS, agree, member_group
from .leaves import by_path, device_of
from .wire import MOST_NBYTES_AT_ONCE, gather_unevenly, new_buffer, wire_device

_ALIGNMENT = 64
# For each group, the size of a message that can travel with the check that the ranks agree.
_rooms: "weakref.WeakKeyDictionary[Any, int]" = weakref.WeakKeyDictionary()


class _Format(NamedTuple):
    """What the ranks' arrays at one place have in common: all but their length."""

    row_shape: tuple[int, ...]
    dtype: Any


def _prepared(operator: str, path: str, leaf: Any) -> Any:
    """The leaf in the form that travels, with index arrays of one dtype on every rank."""
    leaf = own_kind(leaf)
    if isinstance(leaf, tm.Padded) or is_plain(leaf):
        advice = "; use its .data or .unpad()" if isinstance(leaf, tm.Padded) else ""
        raise TypeError(f"{operator}: {path}: expected an array, got {type(leaf).__name__}{advice}")
    if isinstance(leaf, tm.SparseMatrix):
        leaf = leaf.to_format("csr")
        return leaf._like(leaf._elements, tm.assign(leaf._structure, dtype="int64"))
    if isinstance(leaf, Structured) or layout(leaf, operator, path).shape:
        return leaf
    return tm.stack([leaf])


def _line(path: str, leaf: Any) -> str:
    desc = tm.describe(leaf)
    shape = desc.shape if desc.kind == "selected_rows" else (-1, *desc.shape[1:])
    values = " with no values" * (arrays_of(leaf)[0] is None)
    device = device_of(arrays_of(leaf)[-1]).partition(":")[0]
    return f"{path}: {tm.VarDesc(desc.kind, shape, desc.dtype, desc.lod_level)}{values} on {device}"


def _requires_grad(leaf: Any) -> bool:
    return getattr(arrays_of(leaf)[0], "requires_grad", False)


def _places(formats: Sequence[_Format], lengths: Sequence[int]) -> tuple[list[slice], int]:
    """Where each array lies in a message, after the table of their lengths; and its size."""
    places, stop = [], 8 * len(formats)
    for (row_shape, dtype), length in zip(formats, lengths, strict=True):
        start = stop + -stop % _ALIGNMENT
        stop = start + length * math.prod(row_shape) * dtype.itemsize
        places.append(slice(start, stop))
    return places, stop


def _views(message: Array, formats: Sequence[_Format], lengths: Sequence[int]) -> list[Array]:
    return [
        message[place].view(dtype).view(length, *row_shape)
        for place, (row_shape, dtype), length in zip(
            _places(formats, lengths)[0], formats, lengths, strict=True
        )
    ]


def _packed(arrays: list[Array], device: str) -> tuple[Array, list[_Format]]:
    found = list(map(layout, arrays))
    formats = [_Format(each.shape[1:], adapter("torch").to_dtype(each.dtype)) for each in found]
    lengths = [each.shape[0] for each in found]
    message = new_buffer(_places(formats, lengths)[1], torch.uint8, device)
    table = message[: 8 * len(arrays)].view(torch.int64)
    tm.copy_to([table, *_views(message, formats, lengths)], [np.array(lengths, "i8"), *arrays])
    return message, formats


def _unpacked(message: Array, formats: list[_Format], models: list[Any]) -> list[Any]:
    """Another rank's leaves, as views of its message."""
    lengths = message[: 8 * len(formats)].view(torch.int64).tolist()
    arrays, leaves = iter(_views(message, formats, lengths)), []
    for model in models:
        elements, *structure = (None if x is None else next(arrays) for x in arrays_of(model))
        leaf = model._like(elements, tuple(structure)) if structure else elements
        if isinstance(leaf, tm.SparseMatrix):
            leaf._settings = ((len(leaf.indptr) - 1, model.shape[1]), "csr")
        leaves.append(leaf)
    return leaves


def _next_room(room: int, needed: int, group: Any) -> int:
    """A little more than the largest recent message, unless that is too large to be worth it."""
    wanted = needed + needed // 8
    if wanted > MOST_NBYTES_AT_ONCE // 2 // group.size():
        wanted = 0
    return max(wanted + -wanted % _ALIGNMENT, room * 7 // 8 // _ALIGNMENT * _ALIGNMENT)


def _exchange(
    operator: str, group: Any, prepare: Callable[[], dict[str, Any]]
) -> dict[str, Sequence[Any]]:
    """For each path that `prepare` gives a leaf for, every rank's leaf."""
    room = _rooms.get(group, 0)
    try:
        named = dict(sorted(prepare().items()))
        leaves = list(named.values())
        if torch.is_grad_enabled() and any(map(_requires_grad, leaves)):
            raise GradientError(
                f"{operator}: a value requires grad, and this would drop the gradient; "
                "call it under torch.no_grad(), or pass a detached tensor"
            )
        description = [operator, *map(_line, named, leaves)]
        arrays = [array for leaf in leaves for array in arrays_of(leaf) if array is not None]
        device = wire_device(group, max(map(device_of, arrays), default="cpu"))
        own, formats = _packed(arrays, device)
    except REFUSALS as error:
        agree(operator, group, error, room=room)
        raise
    sizes, messages = agree(operator, group, description, own, room)
    _rooms[group] = _next_room(room, max(sizes), group)
    if max(sizes) > room:
        messages = gather_unevenly(own, sizes, group)
    ranks = [
        leaves if rank == group.rank() else _unpacked(message, formats, leaves)
        for rank, message in enumerate(messages)
    ]
    return dict(zip(named, zip(*ranks, strict=True), strict=True))


def _placement(leaf: Any) -> dict[str, Any]:
    """The options that put a result in a leaf's framework and on its device."""
    array = next(each for each in arrays_of(leaf) if each is not None)
    return {"framework": layout(array).framework, "device": device_of(array)}


def _on_one_device(parts: Sequence[Any], device: str) -> Sequence[Any]:
    """The other ranks' parts are still where the group delivered them."""
    if len({device_of(arrays_of(part)[-1]) for part in parts}) == 1:
        return parts
    return list(tm.assign(parts, device=device, framework="tensormove"))


def _joined(parts: Sequence[Any], own: Any) -> Any:
    own = own_kind(own)
    placement = _placement(own)
    parts = _on_one_device(parts, placement["device"])
    if isinstance(own, tm.SelectedRows):
        value, rows = tm.concat(list(map(arrays_of, parts)), **placement)
        return tm.SelectedRows(rows, value, own.height)
    joined = tm.concat(parts, **placement)
    return joined.to_format(own.format) if isinstance(own, tm.SparseMatrix) else joined


def all_gather(value: Any, group: Any = None) -> Any:
    """Every rank's value, joined on the first axis in rank order; a tree, leaf by leaf.

    The ranks may have any number of rows or sequences, or none. Values with no axes are stacked.
    `SelectedRows` keep their height, and are not merged.
    """
    group = member_group("all_gather", group)
    tree: Any = None

    def prepare() -> dict[str, Any]:
        nonlocal tree
        tree = TreeLayout(value, "all_gather", "value")
        leaves = by_path(tree, "value").items()
        return {path: _prepared("all_gather", path, leaf) for path, leaf in leaves}

    gathered = _exchange("all_gather", group, prepare)
    return tree.rebuild(_joined(gathered[path], x) for path, x in by_path(tree, "value").items())


def all_reduce_rows(x: Any, group: Any = None) -> tm.SelectedRows:
    """The sum of every rank's `SelectedRows` or sparse gradient, merged. All get the same bits."""
    group = member_group("all_reduce_rows", group)

    def prepare() -> dict[str, Any]:
        rows = own_kind(x)
        if not isinstance(rows, tm.SelectedRows):
            raise TypeError(f"all_reduce_rows: x: expected SelectedRows, got {type(x).__name__}")
        return {"x": rows if rows._is_merged() else tm.merge_rows(rows)}

    parts = _exchange("all_reduce_rows", group, prepare)["x"]
    placement = _placement(parts[group.rank()])
    return tm.merge_rows(_on_one_device(parts, placement["device"]), **placement)
