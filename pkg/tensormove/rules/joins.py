"""Rules of the operators that join values and cut them apart."""

import operator
from collections.abc import Iterable, Mapping
from typing import Any

from ..registry.context import InferContext
from ..registry.desc import Shape, extents_agree
from ..registry.schema import Attr, builtin
from .batches import PAD_ATTRS, describe_packed, padded_shape, sequences_of
from .common import (
    AFFINE,
    NEW_VALUE,
    at_least,
    check_affine,
    common_shape,
    converted_dtype,
    count_of,
    joined_dtype,
    require_kind,
    set_result,
)

Path = tuple[Any, ...]
_AXIS = {"axis": Attr(int, 0)}
_JOIN = {"optional": ("out",), "trees": ("values", "out"), "lists": ("values",)}


def _axis(ctx: InferContext, slot: str, rank: int) -> int:
    axis: int = ctx.attrs.get("axis", 0)
    if not -rank <= axis < rank:
        raise ctx.error(ValueError, f"axis {axis} is outside a rank of {rank}", slot)
    if axis % rank and ctx.input_kinds(slot)[0] != "tensor":
        raise ctx.error(ValueError, f"a {ctx.input_kinds(slot)[0]} has only axis 0 for this", slot)
    return axis % rank


def _replaced(shape: tuple[int, ...], axis: int, extent: int) -> Shape:
    return (*shape[:axis], extent, *shape[axis + 1 :])


def _stacked(ctx: InferContext, slot: str, advice: str = "") -> None:
    require_kind(ctx, slot, "tensor")
    shape, dtype = common_shape(ctx, slot, advice=advice), joined_dtype(ctx, slot)
    if shape is not None:
        axis = _axis(ctx, slot, len(shape) + 1)
        shape = (*shape[:axis], count_of(ctx, slot), *shape[axis:])
    check_affine(ctx, slot, shape, dtype)
    set_result(ctx, "out", shape, dtype)


@builtin(("values", "out"), {**_AXIS, **AFFINE, **NEW_VALUE}, **_JOIN)
def stack(ctx: InferContext) -> None:
    _stacked(ctx, "values")


@builtin(("values", "out"), {**_AXIS, **NEW_VALUE}, **_JOIN)
def concat(ctx: InferContext) -> None:
    require_kind(ctx, "values", "tensor", "lod_tensor", "sparse_matrix")
    shapes = ctx.input_dims("values")
    shape = next((each for each in shapes if each is not None), None)
    axis = 0 if shape is None else _axis(ctx, "values", len(shape))
    shape = common_shape(ctx, "values", axis)
    if shape is not None and not ctx.is_runtime:
        extents = [-1 if each is None else each[axis] for each in shapes]
        shape = _replaced(shape, axis, -1 if -1 in extents else sum(extents))
    ctx.share_lod("values", "out")
    set_result(ctx, "out", shape, joined_dtype(ctx, "values"))


def _sizes(value: Iterable[Any]) -> list[int]:
    return [at_least(0)(operator.index(size)) for size in value]


@builtin(
    ("value",), {"sizes": Attr(_sizes), **_AXIS, **NEW_VALUE}, trees=("value",), lists=("out",)
)
def split(ctx: InferContext) -> None:
    (kind,), shape, sizes = ctx.input_kinds("value"), ctx.input_dim("value"), ctx.attrs["sizes"]
    shapes = [shape] * len(sizes)
    if shape is not None:
        axis = _axis(ctx, "value", len(shape))
        if kind != "lod_tensor" and not extents_agree(shape[axis], sum(sizes)):
            message = f"the sizes add up to {sum(sizes)}, but its extent is {shape[axis]}"
            raise ctx.error(ValueError, message, "value")
        shapes = [_replaced(shape, axis, -1 if kind == "lod_tensor" else size) for size in sizes]
    ctx.set_output_dims("out", shapes)
    ctx.share_lod("value", "out")
    ctx.set_output_dtype("out", converted_dtype(ctx, "value"))


def _path(key: Any) -> Path:
    return key if isinstance(key, tuple) else (key,)


def key_paths(keys: Any) -> set[Path]:
    """`collate`'s `ragged`, as paths."""
    return set(map(_path, [keys] if isinstance(keys, str | int) else keys))


def pad_arguments(pad: Any) -> dict[Path, dict[str, Any]]:
    """`collate`'s `pad`, as the arguments of `pad` for each path."""
    if not isinstance(pad, Mapping):
        raise TypeError(f"expected a mapping from keys to pad values, got {pad!r}")
    arguments = {
        _path(key): dict(given) if isinstance(given, Mapping) else {"value": given}
        for key, given in pad.items()
    }
    for given in arguments.values():
        if not given.keys() <= PAD_ATTRS.keys():
            raise TypeError(f"expected arguments among {list(PAD_ATTRS)}, got {list(given)}")
    return arguments


def unknown_key(paths: set[Path]) -> ValueError:
    keys = sorted(repr(path[0] if len(path) == 1 else path) for path in paths)
    return ValueError(f"collate: the samples have no leaf at {', '.join(keys)}")


@builtin(
    ("samples",),
    {"pad": Attr(pad_arguments, None), "ragged": Attr(key_paths, frozenset()), **NEW_VALUE},
    trees=("samples",),
    lists=("samples",),
)
def collate(ctx: InferContext) -> None:
    path, padded = ctx.path or (), ctx.attrs["pad"] or {}
    if path in ctx.attrs["ragged"]:
        describe_packed(ctx, "samples")
    elif path in padded:
        given = padded[path]
        options = {
            name: attr.checked(given[name]) if name in given else attr.default
            for name, attr in PAD_ATTRS.items()
        }
        shape, lengths, dtype = sequences_of(ctx, "samples")
        shape = padded_shape(ctx, options, shape, count_of(ctx, "samples"), lengths)
        set_result(ctx, "out", shape, dtype)
    else:
        _stacked(ctx, "samples", "; name its key in pad= or ragged=")
