"""Attributes and checks that the built-in rules share."""

import numbers
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from .. import frameworks
from .._native.read.leaves import describe_value
from ..dtypes import DType, as_dtype, conversion_loss, is_inexact
from ..registry.context import InferContext
from ..registry.desc import Shape, VarDesc, extents_agree, shapes_agree
from ..registry.schema import Attr


def one_of(*choices: str) -> Callable[[Any], Any]:
    def check(value: Any) -> Any:
        if not isinstance(value, str) or value not in choices:
            raise ValueError(f"expected one of {choices}, got {value!r}")
        return value

    return check


def _dtype_request(value: Any) -> DType | dict[DType, DType]:
    if isinstance(value, Mapping):
        return {as_dtype(source): as_dtype(target) for source, target in value.items()}
    return as_dtype(value)


def operand(value: Any) -> VarDesc:
    """Describes a number or an array that is given as an attribute."""
    if isinstance(value, VarDesc):
        return value
    is_integral = isinstance(value, numbers.Integral)
    if is_integral and not -(2**63) <= value < 2**63:
        value = float(value)
    desc = describe_value(np.asarray(value) if isinstance(value, list | tuple) else value, "")
    if desc is None or desc.kind != "tensor":
        raise TypeError(f"expected a number or a dense array, got {value!r}")
    return desc


CASTING = {"casting": Attr(one_of("same_kind", "unsafe"), "same_kind")}
SCALE = {"scale": Attr(operand, None)}
AFFINE = {**SCALE, "shift": Attr(operand, None)}
NEW_VALUE = {
    "dtype": Attr(_dtype_request, None),
    "device": Attr(None, None),
    "framework": Attr(one_of(*frameworks.NAMES), None),
    **CASTING,
}


def no_floating_leaf(operator: str) -> TypeError:
    return TypeError(
        f"{operator}: in a tree, scale and shift apply to the floating leaves, and there is none"
    )


def require_kind(ctx: InferContext, slot: str, *kinds: str) -> str:
    """Checks the kind of every variable in a slot, and returns the first one's."""
    found = ctx.input_kinds(slot)
    for index, kind in enumerate(found):
        if kind not in kinds:
            raise ctx.error(TypeError, f"expected a {' or '.join(kinds)}, got a {kind}", slot, index)
    return found[0]


def require_shape(ctx: InferContext, slot: str, expected: Shape, index: int = 0) -> None:
    found = ctx.input_dim(slot, index)
    if not shapes_agree(found, expected):
        raise ctx.error(ValueError, f"expected shape {expected}, got {found}", slot, index)


def broadcasts_to(shape: Shape, target: Shape) -> bool:
    """Whether a shape may broadcast to a target. As in NumPy, it may have surplus leading ones."""
    if shape is None or target is None:
        return True
    padded = (1,) * (len(shape) - len(target)) + target
    return all(
        extent == 1 or extents_agree(extent, wanted)
        for extent, wanted in zip(shape[::-1], padded[::-1], strict=False)
    )


def check_conversion(ctx: InferContext, slot: str, target: DType | None, index: int = 0) -> None:
    source = ctx.input_dtype(slot, index)
    if source is None or target is None or ctx.attrs["casting"] == "unsafe":
        return
    loss = conversion_loss(source, target)
    if loss is not None:
        message = f'converting {source} to {target} loses {loss}; casting="unsafe" allows it'
        raise ctx.error(TypeError, message, slot, index)


def requested_dtype(ctx: InferContext, source: DType | None, in_tree: bool) -> DType | None:
    """What `dtype=` makes of a source's dtype. None if it does not apply, or is not known."""
    request: DType | dict[DType, DType] | None = ctx.attrs["dtype"]
    if isinstance(request, dict):
        return None if source is None else request.get(source)
    if request is not None and in_tree and is_inexact(request):
        return request if source is not None and is_inexact(source) else None
    return request


def converted_dtype(ctx: InferContext, slot: str, index: int = 0) -> DType | None:
    """The dtype of the new value that an input becomes."""
    source = ctx.input_dtype(slot, index)
    target = requested_dtype(ctx, source, ctx.path is not None)
    target = source if target is None else target
    check_conversion(ctx, slot, target, index)
    return target


def check_affine(ctx: InferContext, slot: str, shape: Shape, dtype: DType | None) -> None:
    """Checks `scale` and `shift` against a result that is made from, or written to, a slot."""
    if ctx.path is not None and (dtype is None or not is_inexact(dtype)):
        return
    is_sparse = ctx.input_kinds(slot)[0] in ("selected_rows", "sparse_matrix")
    for name in AFFINE:
        value = ctx.attrs.get(name)
        if value is None:
            continue
        if is_sparse and (name == "shift" or value.shape):
            message = f"a sparse value takes one number as its scale, and no shift; got a {name}"
            raise ctx.error(ValueError, message, slot)
        if not broadcasts_to(value.shape, shape):
            message = f"{name} of shape {value.shape} does not broadcast to {shape}"
            raise ctx.error(ValueError, message, slot)
        if dtype is None or value.dtype is None:
            continue
        if value.dtype.kind == "c" and dtype.kind != "c":
            raise ctx.error(TypeError, f"a complex {name} cannot give a {dtype} result", slot)
        if not is_inexact(dtype) and ctx.attrs["casting"] != "unsafe":
            loss = conversion_loss(value.dtype, dtype)
            if loss is not None:
                message = (
                    f"a {value.dtype} {name} with a {dtype} result loses {loss}; "
                    'choose a floating result, or pass casting="unsafe"'
                )
                raise ctx.error(TypeError, message, slot)
