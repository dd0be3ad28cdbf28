"""Attributes and checks that the built-in rules share."""

import numbers
import operator
from collections.abc import Callable, Mapping
from typing import Any

from .. import frameworks
from .._native.read.leaves import describe_value
from .._native.read.nesting import array_of
from ..devices import device_name, stream_handle
from ..dtypes import DType, as_dtype, conversion_loss, is_inexact, is_integer
from ..registry.context import InferContext
from ..registry.desc import Shape, VarDesc, extents_agree, shapes_agree
from ..registry.schema import Attr


def one_of(*choices: str) -> Callable[[Any], Any]:
    def check(value: Any) -> Any:
        if not isinstance(value, str) or value not in choices:
            raise ValueError(f"expected one of {choices}, got {value!r}")
        return value

    return check


def at_least(minimum: int) -> Callable[[Any], int]:
    def check(value: Any) -> int:
        count = operator.index(value)
        if count < minimum:
            raise ValueError(f"expected {minimum} or more, got {count}")
        return count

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
    desc: VarDesc | None = describe_value(
        array_of(value) if isinstance(value, list | tuple) else value, ""
    )
    if desc is None or desc.kind != "tensor":
        raise TypeError(f"expected a number or a dense array, got {value!r}")
    return desc


SPARSE_KINDS = ("selected_rows", "sparse_matrix")
EVERY_OPERATOR = {
    "casting": Attr(one_of("same_kind", "unsafe"), "same_kind"),
    "stream": Attr(stream_handle, None),
}
VALIDATE = {"validate": Attr(bool, True)}
SCALE = {"scale": Attr(operand, None)}
AFFINE = {**SCALE, "shift": Attr(operand, None)}
NEW_VALUE = {
    "dtype": Attr(_dtype_request, None),
    "device": Attr(device_name, None),
    "framework": Attr(one_of(*frameworks.NAMES), None),
    **EVERY_OPERATOR,
}


def no_floating_leaf(name: str) -> TypeError:
    return TypeError(
        f"{name}: in a tree, scale and shift apply to the floating leaves, and there is none"
    )


def require_kind(ctx: InferContext, slot: str, *kinds: str) -> str:
    """Checks the kind of every variable in a slot, and returns the first one's."""
    found = ctx.input_kinds(slot)
    for index, kind in enumerate(found):
        if kind not in kinds:
            raise ctx.error(
                TypeError, f"expected a {' or '.join(kinds)}, got a {kind}", slot, index
            )
    return found[0]


def require_integers(ctx: InferContext, slot: str) -> None:
    for index, shape in enumerate(ctx.input_dims(slot)):
        dtype = ctx.input_dtype(slot, index)
        # An empty array has no values to be wrong, and often no chosen dtype.
        if dtype is not None and not is_integer(dtype) and 0 not in (shape or ()):
            raise ctx.error(TypeError, f"expected integers, got {dtype}", slot, index)


def require_rank(ctx: InferContext, slot: str, minimum: int) -> Shape:
    """Checks the rank of every variable in a slot, and returns the first one's shape."""
    shapes = ctx.input_dims(slot)
    for index, shape in enumerate(shapes):
        if shape is not None and len(shape) < minimum:
            message = f"expected a rank of at least {minimum}, got shape {shape}"
            raise ctx.error(ValueError, message, slot, index)
    return shapes[0]


def with_rows(shape: Shape, count: int) -> Shape:
    return None if shape is None else (count, *shape[1:])


def count_of(ctx: InferContext, slot: str) -> int:
    """The length of a list. A real call shows its rule only the items that differ."""
    return -1 if ctx.is_runtime else len(ctx.inputs(slot))


def common_shape(ctx: InferContext, slot: str, free_axis: int = -1, advice: str = "") -> Shape:
    """What is known of the shape that a slot's variables must share; -1 on the free axis."""
    common: Shape = None
    first, depth = ctx.inputs(slot)[0], ctx.input_lod_level(slot)
    require_kind(ctx, slot, ctx.input_kinds(slot)[0])
    for index, shape in enumerate(ctx.input_dims(slot)):
        if (found := ctx.input_lod_level(slot, index)) != depth:
            message = f"expected lod_level {depth} like {first}, got {found}"
            raise ctx.error(ValueError, message, slot, index)
        if shape is None:
            continue
        masked = tuple(-1 if axis == free_axis else extent for axis, extent in enumerate(shape))
        if not shapes_agree(common, masked):
            message = f"expected shape {common} like {first}, got {shape}{advice}"
            raise ctx.error(ValueError, message, slot, index)
        common = masked if common is None else tuple(map(max, common, masked))
    return common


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


def joined_dtype(ctx: InferContext, slot: str) -> DType | None:
    """The dtype of the one result that a slot's variables go into, which may be `out`."""
    indices = range(len(ctx.inputs(slot)))
    if ctx.has_input("out"):
        require_kind(ctx, "out", "tensor")
        target = ctx.input_dtype("out")
        asked = requested_dtype(ctx, ctx.input_dtype(slot), ctx.path is not None)
        if asked is not None and target is not None and asked != target:
            raise ctx.error(TypeError, f"expected {asked}, as dtype= asks, got {target}", "out")
        for index in indices:
            check_conversion(ctx, slot, target, index)
        return target
    targets = [converted_dtype(ctx, slot, index) for index in indices]
    known = [(index, target) for index, target in enumerate(targets) if target is not None]
    for index, target in known:
        if target != known[0][1]:
            message = (
                f"expected {known[0][1]} like {ctx.inputs(slot)[known[0][0]]}, got {target}; "
                "choose one with dtype="
            )
            raise ctx.error(TypeError, message, slot, index)
    return known[0][1] if known else None


def set_result(ctx: InferContext, slot: str, shape: Shape, dtype: DType | None) -> None:
    """Describes an output, which must agree with `out` if that is given."""
    if ctx.has_input("out"):
        if ctx.output_kinds(slot)[0] in SPARSE_KINDS:
            raise ctx.error(TypeError, "a sparse result cannot go to out=", "out")
        require_shape(ctx, "out", shape)
    ctx.set_output_dim(slot, shape)
    ctx.set_output_dtype(slot, dtype)


def check_affine(
    ctx: InferContext, slot: str, shape: Shape, dtype: DType | None, kind: str = "tensor"
) -> None:
    """Checks `scale` and `shift` against a result that is made from a slot."""
    if ctx.path is not None and (dtype is None or not is_inexact(dtype)):
        return
    # They apply to a sparse result's stored values, whose positions they cannot vary with.
    if kind in SPARSE_KINDS:
        shape = () if kind == "sparse_matrix" else shape and shape[1:]
    for name in AFFINE:
        value = ctx.attrs.get(name)
        if value is None:
            continue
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
