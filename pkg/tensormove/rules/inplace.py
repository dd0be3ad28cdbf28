"""Rules of the elementwise operators that write into `dst`."""

import numbers
from typing import Any

from ..dtypes import is_narrow_float
from ..registry.context import InferContext
from ..registry.schema import Attr, builtin
from .common import (
    AFFINE,
    EVERY_OPERATOR,
    SCALE,
    SPARSE_KINDS,
    VALIDATE,
    broadcasts_to,
    check_affine,
    check_conversion,
    operand,
    require_kind,
    require_shape,
)

_PAIR = ("dst", "src")


def _weight(value: Any) -> Any:
    desc = operand(value) if not isinstance(value, numbers.Real) else None
    if desc is not None and (desc.shape or (desc.dtype is not None and desc.dtype.kind == "c")):
        raise TypeError(f"expected one real number, got {value!r}")
    return value


def same_as_dst(ctx: InferContext) -> None:
    ctx.share_dim("dst", "out")
    ctx.share_lod("dst", "out")
    ctx.set_output_dtype("out", ctx.input_dtype("dst"))


def _elementwise(ctx: InferContext) -> None:
    (kind,) = ctx.input_kinds("dst")
    source_kind = require_kind(ctx, "src", kind, *(SPARSE_KINDS if kind == "tensor" else ()))
    depth, source_depth = ctx.input_lod_level("dst"), ctx.input_lod_level("src")
    if source_depth != depth:
        raise ctx.error(ValueError, f"expected lod_level {depth}, got {source_depth}", "src")
    shape, source_shape = ctx.input_dim("dst"), ctx.input_dim("src")
    if source_kind != "tensor" or ctx.path is not None:
        require_shape(ctx, "src", shape)
    elif not broadcasts_to(source_shape, shape):
        raise ctx.error(ValueError, f"shape {source_shape} does not broadcast to {shape}", "src")
    check_conversion(ctx, "src", ctx.input_dtype("dst"))
    check_affine(ctx, "src", shape, ctx.input_dtype("dst"), kind)
    same_as_dst(ctx)


@builtin(_PAIR, {**AFFINE, **EVERY_OPERATOR, **VALIDATE}, trees=_PAIR)
def copy_to(ctx: InferContext) -> None:
    _elementwise(ctx)


@builtin(_PAIR, {**SCALE, **EVERY_OPERATOR, **VALIDATE}, trees=_PAIR)
def add_to(ctx: InferContext) -> None:
    _elementwise(ctx)


@builtin(_PAIR, {"weight": Attr(_weight), **EVERY_OPERATOR}, trees=_PAIR)
def lerp_to(ctx: InferContext) -> None:
    _elementwise(ctx)
    dtype = ctx.input_dtype("dst")
    if dtype is not None and is_narrow_float(dtype) and ctx.attrs["casting"] != "unsafe":
        message = f'small updates vanish in {dtype}; keep float32, or pass casting="unsafe"'
        raise ctx.error(TypeError, message, "dst")
