"""Rules of the operators that make and sum sparse values."""

from ..dtypes import DType, is_inexact
from ..registry.context import InferContext
from ..registry.schema import Attr, builtin
from .common import (
    NEW_VALUE,
    VALIDATE,
    at_least,
    common_shape,
    converted_dtype,
    joined_dtype,
    one_of,
    require_integers,
    require_kind,
    require_rank,
    require_shape,
    set_result,
    with_rows,
)

_REDUCE = {"reduce": Attr(one_of("sum", "mean"), "sum")}


@builtin(("x",), {**NEW_VALUE, **VALIDATE}, optional_lists=("x",))
def merge_rows(ctx: InferContext) -> None:
    require_kind(ctx, "x", "selected_rows")
    ctx.set_output_kind("out", "selected_rows")
    set_result(ctx, "out", common_shape(ctx, "x"), joined_dtype(ctx, "x"))


def _pooled_dtype(ctx: InferContext, slot: str) -> DType | None:
    require_kind(ctx, "ids", "lod_tensor")
    require_integers(ctx, "ids")
    require_shape(ctx, "ids", (-1,))
    dtype = converted_dtype(ctx, slot)
    if ctx.attrs["reduce"] == "mean" and dtype is not None and not is_inexact(dtype):
        raise ctx.error(TypeError, f"a mean needs a floating result, got {dtype}", slot)
    return dtype


@builtin(("table", "ids"), {**_REDUCE, **NEW_VALUE, **VALIDATE})
def lookup(ctx: InferContext) -> None:
    require_kind(ctx, "table", "tensor")
    shape = with_rows(require_rank(ctx, "table", 1), -1)
    set_result(ctx, "out", shape, _pooled_dtype(ctx, "table"))
    ctx.set_output_lod_level("out", ctx.input_lod_level("ids") - 1)


@builtin(("grad", "ids"), {"height": Attr(at_least(0)), **_REDUCE, **NEW_VALUE, **VALIDATE})
def lookup_grad(ctx: InferContext) -> None:
    require_kind(ctx, "grad", "tensor", "lod_tensor")
    shape = with_rows(require_rank(ctx, "grad", 1), ctx.attrs["height"])
    ctx.set_output_kind("out", "selected_rows")
    set_result(ctx, "out", shape, _pooled_dtype(ctx, "grad"))


@builtin(("x",), {**NEW_VALUE, **VALIDATE})
def to_dense(ctx: InferContext) -> None:
    require_kind(ctx, "x", "selected_rows", "sparse_matrix", "tensor")
    set_result(ctx, "out", ctx.input_dim("x"), converted_dtype(ctx, "x"))


@builtin(("x",), {"format": Attr(one_of("csr", "csc", "rows"), "csr"), **NEW_VALUE})
def to_sparse(ctx: InferContext) -> None:
    kind = "selected_rows" if ctx.attrs["format"] == "rows" else "sparse_matrix"
    require_kind(ctx, "x", "tensor", kind)
    shape = require_rank(ctx, "x", 1)
    if kind == "sparse_matrix":
        require_shape(ctx, "x", (-1, -1))
    ctx.set_output_kind("out", kind)
    set_result(ctx, "out", shape, converted_dtype(ctx, "x"))
