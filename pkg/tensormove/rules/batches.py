"""Rules of the operators that gather rows and lay out sequences."""

from typing import Any

import numpy as np

from ..dtypes import DType
from ..registry.context import InferContext
from ..registry.desc import Shape, extents_agree, shapes_agree
from ..registry.schema import Attr, builtin
from .common import (
    AFFINE,
    EVERY_OPERATOR,
    NEW_VALUE,
    VALIDATE,
    at_least,
    broadcasts_to,
    check_affine,
    check_conversion,
    common_shape,
    converted_dtype,
    count_of,
    joined_dtype,
    one_of,
    operand,
    require_integers,
    require_kind,
    require_rank,
    require_shape,
    set_result,
    with_rows,
)
from .inplace import same_as_dst

_LAYOUT = {"side": Attr(one_of("left", "right"), "right"), "time_major": Attr(bool, False)}
PAD_ATTRS = {
    "value": Attr(operand, operand(0)),
    "length": Attr(at_least(0), None),
    "max_length": Attr(at_least(0), None),
    "multiple_of": Attr(at_least(1), 1),
    **_LAYOUT,
}


def _index_shape(ctx: InferContext) -> Shape:
    """The shape that the index arrays broadcast to."""
    shapes = ctx.input_dims("index")
    require_kind(ctx, "index", "tensor", *["lod_tensor"] * (len(shapes) == 1))
    require_integers(ctx, "index")
    known = [shape for shape in shapes if shape is not None]
    if len(known) < len(shapes):
        return None
    rank = max(map(len, known))
    result = []
    for extents in zip(*((1,) * (rank - len(shape)) + shape for shape in known), strict=True):
        stretched = [extent for extent in extents if extent not in (1, -1)]
        if any(extent != stretched[0] for extent in stretched):
            raise ctx.error(ValueError, f"shapes {known} do not broadcast together", "index")
        result.append(stretched[0] if stretched else min(extents))
    return tuple(result)


def _picked_shape(ctx: InferContext, slot: str) -> Shape:
    """The shape of the rows that the index picks from a dense value."""
    index, axes = _index_shape(ctx), len(ctx.inputs("index"))
    shape = require_rank(ctx, slot, axes)
    return None if index is None or shape is None else index + shape[axes:]


@builtin(
    ("src", "index", "out"),
    {**AFFINE, **NEW_VALUE, **VALIDATE},
    optional=("out",),
    trees=("src", "out"),
    optional_lists=("index",),
)
def take(ctx: InferContext) -> None:
    kind = require_kind(ctx, "src", "tensor", "lod_tensor", "sparse_matrix")
    if kind == "tensor":
        shape = _picked_shape(ctx, "src")
        ctx.share_lod("index", "out")
    else:
        index = _index_shape(ctx)
        if ctx.input_kinds("index") != ["tensor"] or not shapes_agree(index, (-1,)):
            raise ctx.error(ValueError, f"a {kind} takes one dense index of one axis", "index")
        count = index[0] if index and kind == "sparse_matrix" else -1
        shape = with_rows(ctx.input_dim("src"), count)
        ctx.share_lod("src", "out")
    dtype = joined_dtype(ctx, "src")
    check_affine(ctx, "src", shape, dtype, kind)
    set_result(ctx, "out", shape, dtype)


@builtin(
    ("dst", "index", "src"),
    {"mode": Attr(one_of("assign", "add"), "assign"), **EVERY_OPERATOR, **VALIDATE},
    trees=("dst", "src"),
    optional_lists=("index",),
)
def scatter_to(ctx: InferContext) -> None:
    require_kind(ctx, "dst", "tensor")
    require_kind(ctx, "src", "tensor", *ctx.input_kinds("index")[:1])
    rows, shape = _picked_shape(ctx, "dst"), ctx.input_dim("src")
    if ctx.path is not None and shape != ():
        require_shape(ctx, "src", rows)
    elif not broadcasts_to(shape, rows):
        raise ctx.error(ValueError, f"shape {shape} does not broadcast to {rows}", "src")
    check_conversion(ctx, "src", ctx.input_dtype("dst"))
    same_as_dst(ctx)


def sequences_of(
    ctx: InferContext, slot: str, *other_kinds: str
) -> tuple[Shape, list[int], DType | None]:
    """For a list of sequences: the shape that they share, their lengths, and the result's dtype."""
    require_kind(ctx, slot, "tensor", *other_kinds)
    require_rank(ctx, slot, 1)
    lengths = [-1 if shape is None else shape[0] for shape in ctx.input_dims(slot)]
    return common_shape(ctx, slot, 0), [-1] if ctx.is_runtime else lengths, joined_dtype(ctx, slot)


def describe_packed(ctx: InferContext, slot: str) -> None:
    shape, lengths, dtype = sequences_of(ctx, slot, "lod_tensor")
    set_result(ctx, "out", with_rows(shape, -1 if -1 in lengths else sum(lengths)), dtype)
    ctx.set_output_lod_level("out", ctx.input_lod_level(slot) + 1)


@builtin(("sequences",), NEW_VALUE, lists=("sequences",))
def pack(ctx: InferContext) -> None:
    describe_packed(ctx, "sequences")


def padded_shape(
    ctx: InferContext, options: dict[str, Any], shape: Shape, count: int, lengths: list[int]
) -> Shape:
    """The shape that sequences of the given shape and lengths are padded to."""
    if options["max_length"] is not None:
        lengths = [min(length, options["max_length"]) for length in lengths]
    width = options["length"]
    if width is None:
        width = -1 if -1 in lengths else max(lengths)
    elif max(lengths) > width:
        raise ctx.error(ValueError, f"a sequence of {max(lengths)} is over length={width}")
    if width > 0:
        width += -width % options["multiple_of"]
    if shape is None:
        return None
    if not broadcasts_to(options["value"].shape, shape[1:]):
        message = f"value: shape {options['value'].shape} does not broadcast to {shape[1:]}"
        raise ctx.error(ValueError, message)
    return ((width, count) if options["time_major"] else (count, width)) + shape[1:]


@builtin(
    ("x", "out"),
    {**PAD_ATTRS, **NEW_VALUE},
    outputs=("data", "lengths"),
    optional=("out",),
    optional_lists=("x",),
)
def pad(ctx: InferContext) -> None:
    if ctx.has_list("x"):
        count = count_of(ctx, "x")
        shape, lengths, dtype = sequences_of(ctx, "x")
    else:
        is_array = require_kind(ctx, "x", "lod_tensor", "lod_tensor_array") != "lod_tensor"
        if is_array and ctx.input_lod_level("x"):
            raise ctx.error(TypeError, "expected dense items, got ragged ones", "x")
        count, lengths = -1, [-1]
        shape, dtype = require_rank(ctx, "x", 1), joined_dtype(ctx, "x")
    set_result(ctx, "data", padded_shape(ctx, ctx.attrs, shape, count, lengths), dtype)
    ctx.set_output_dim("lengths", (count,))
    ctx.set_output_dtype("lengths", np.int64)


def _count_of_lengths(ctx: InferContext) -> int:
    # A real call checks its lengths as it reads them.
    if not ctx.has_input("lengths"):
        return -1
    require_kind(ctx, "lengths", "tensor")
    require_integers(ctx, "lengths")
    require_shape(ctx, "lengths", (-1,))
    return int((ctx.input_dim("lengths") or (-1,))[0])


@builtin(("data", "lengths"), {**_LAYOUT, **NEW_VALUE})
def unpad(ctx: InferContext) -> None:
    require_kind(ctx, "data", "tensor")
    shape, count = require_rank(ctx, "data", 2), _count_of_lengths(ctx)
    expected = -1 if shape is None else shape[ctx.attrs["time_major"]]
    if not extents_agree(count, expected):
        raise ctx.error(ValueError, f"expected {expected} lengths, got {count}", "lengths")
    set_result(ctx, "out", shape and (-1, *shape[2:]), converted_dtype(ctx, "data"))
    ctx.set_output_lod_level("out", 1)


@builtin(("x",), NEW_VALUE)
def to_steps(ctx: InferContext) -> None:
    require_kind(ctx, "x", "lod_tensor")
    ctx.set_output_kind("out", "lod_tensor_array")
    ctx.set_output_lod_level("out", ctx.input_lod_level("x") - 1)
    set_result(ctx, "out", with_rows(ctx.input_dim("x"), -1), converted_dtype(ctx, "x"))


@builtin(("steps", "lengths"), NEW_VALUE, optional_lists=("steps",))
def from_steps(ctx: InferContext) -> None:
    require_kind(
        ctx, "steps", *(["tensor", "lod_tensor"] if ctx.has_list("steps") else ["lod_tensor_array"])
    )
    require_rank(ctx, "steps", 1)
    _count_of_lengths(ctx)
    set_result(ctx, "out", common_shape(ctx, "steps", 0), joined_dtype(ctx, "steps"))
    ctx.set_output_lod_level("out", ctx.input_lod_level("steps") + 1)
