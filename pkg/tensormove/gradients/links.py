"""Joins a result that has been computed already to autograd's graph."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import torch

from .._native.ops.copies import assign
from ..values.arrays import Array


class Link(NamedTuple):
    """How one array of a result depends on the arguments' arrays."""

    sources: Sequence[Array]
    # Takes the result's gradient and then `saved`, and gives one gradient for each source. It holds
    # no tensor itself, so that autograd can free them all after the backward pass.
    transpose: Callable[..., Sequence[Array]]
    saved: Sequence[Array] = ()


def requires_grad(array: Any) -> bool:
    return isinstance(array, torch.Tensor) and bool(array.requires_grad)


def work_dtype(values: Iterable[Any]) -> Any:
    """What a gradient is computed in, on its way between these tensors: 32 bits or more."""
    dtypes = {x.dtype for x in values if isinstance(x, torch.Tensor)}
    is_double = not dtypes.isdisjoint((torch.float64, torch.complex128))
    real = torch.float64 if is_double else torch.float32
    return real.to_complex() if any(dtype.is_complex for dtype in dtypes) else real


def converted(gradient: Array, dtype: Any, device: Any) -> Array:
    if gradient.dtype == dtype and gradient.device == device:
        return gradient
    return assign(gradient, dtype=dtype, device=str(device), casting="unsafe")


class Move(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(ctx: Any, boxed_result: list[Array], link: Link, *sources: Array) -> Array:
        ctx.transpose = link.transpose
        ctx.types = [(each.dtype, each.device) if requires_grad(each) else None for each in sources]
        ctx.save_for_backward(*link.saved)
        # Autograd would take a bare result for an input, and return a view of it.
        return boxed_result[0].detach()

    @staticmethod
    def backward(ctx: Any, gradient: Array) -> tuple[Array | None, ...]:
        dense = gradient.to_dense() if gradient.is_sparse else gradient
        pairs = zip(ctx.transpose(dense, *ctx.saved_tensors), ctx.types, strict=True)
        return None, None, *(types and converted(found, *types) for found, types in pairs)


def attach(result: Array, link: Link) -> Array:
    """A tensor over the result's memory, whose gradient goes through the link."""
    if not torch.is_grad_enabled() or not any(map(requires_grad, link.sources)):
        return result
    return Move.apply([result], link, *link.sources)
