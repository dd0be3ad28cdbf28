"""The gradient of `moved * scale + shift`, where `moved` is an operator's unscaled result."""

from typing import Any

import torch

from .._native.ops.copies import assign
from ..registry.describing import is_plain
from ..values.arrays import Array
from .elements import elements_of
from .links import Link, converted, requires_grad


def operand(value: Any) -> Any:
    """`scale` or `shift` as None, a number, or a tensor that can be saved for the backward pass."""
    if is_plain(value):
        return value
    array = elements_of(value)
    return array if torch.is_tensor(array) else assign(array, framework="torch")


def scaled(grad: Array, scale: Any, dtype: Any) -> Array:
    """The transpose of multiplying by `scale`."""
    if scale is None:
        return grad
    factor = scale.conj() if torch.is_tensor(scale) else scale.conjugate()
    return assign(grad, scale=factor, dtype=dtype, casting="unsafe")


def affine(moved: Array, scale: Any, shift: Any) -> Link:
    """It works in the dtype of `moved`, whose values matter only if `scale` requires grad."""
    scale_shape, shift_shape = (x.shape if requires_grad(x) else None for x in (scale, shift))
    factors, number = (scale, None) if torch.is_tensor(scale) else (None, scale)
    dtype = moved.dtype

    def summed(grad: Array, shape: Any) -> Array:
        # An operand may have surplus leading ones.
        return grad[(None,) * (len(shape) - grad.ndim)].sum_to_size(shape)

    def transpose(grad: Array, factors: Array | None, moved: Array | None) -> list[Array | None]:
        if scale_shape is not None or shift_shape is not None:
            grad = converted(grad, dtype, grad.device)
        return [
            scaled(grad, number if factors is None else factors, dtype),
            None if moved is None else summed(grad * moved.conj(), scale_shape),
            None if shift_shape is None else summed(grad, shift_shape),
        ]

    return Link([moved, scale, shift], transpose, [factors, None if scale_shape is None else moved])
