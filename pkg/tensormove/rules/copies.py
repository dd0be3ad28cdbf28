"""Rules of the operators that make deep copies."""

import math

import numpy as np

from ..dtypes import DType
from ..registry.context import InferContext
from ..registry.schema import Attr, builtin
from .common import AFFINE, NEW_VALUE, check_affine, converted_dtype, require_kind

# In a buffer of mixed dtypes, each leaf starts on a multiple of this many bytes.
MIXED_ALIGNMENT = 64


def _copy(ctx: InferContext, slot: str) -> None:
    dtype = converted_dtype(ctx, slot)
    check_affine(ctx, slot, ctx.input_dim(slot), dtype, ctx.input_kinds(slot)[0])
    ctx.share_dim(slot, "out")
    ctx.share_lod(slot, "out")
    ctx.set_output_dtype("out", dtype)


@builtin(("src",), {"keep_ties": Attr(bool, False), **AFFINE, **NEW_VALUE}, trees=("src",))
def assign(ctx: InferContext) -> None:
    _copy(ctx, "src")


@builtin(("x",), NEW_VALUE)
def tensor_move(ctx: InferContext) -> None:
    require_kind(ctx, "x", "tensor")
    _copy(ctx, "x")


def _buffer_length(ctx: InferContext, dtypes: list[DType | None]) -> int:
    shapes = ctx.input_dims("tree")
    sources = {(shape, ctx.input_dtype("tree", at)) for at, shape in enumerate(shapes)}
    # Leaves that look alike may be tied, and are then stored once.
    if len(sources) < len(shapes) or not set(ctx.input_kinds("tree")) <= {"tensor", "lod_tensor"}:
        return -1
    length = 0
    for shape, dtype in zip(shapes, dtypes, strict=True):
        if shape is None or -1 in shape or dtype is None:
            return -1
        size = math.prod(shape)
        nbytes = -(-size * dtype.itemsize // MIXED_ALIGNMENT) * MIXED_ALIGNMENT
        length += size if len(set(dtypes)) == 1 else nbytes
    return length


@builtin(("tree",), NEW_VALUE, outputs=("buffer", "tree"))
def flatten(ctx: InferContext) -> None:
    ctx.set_output_dims("tree", ctx.input_dims("tree"))
    dtypes = [converted_dtype(ctx, "tree", at) for at in range(len(ctx.inputs("tree")))]
    for at, dtype in enumerate(dtypes):
        ctx.share_lod("tree", "tree", at, at)
        ctx.set_output_dtype("tree", dtype, at)
    ctx.set_output_dim("buffer", [_buffer_length(ctx, dtypes)])
    if any(dtype is None for dtype in dtypes):
        ctx.set_output_dtype("buffer", None)
    elif len(set(dtypes)) > 1:
        ctx.set_output_dtype("buffer", np.uint8)
    else:
        ctx.set_output_dtype("buffer", dtypes[0] if dtypes else np.float32)
