"""The nodes that stand for an operator's call, and for its gradient, in a compiled graph.

A node's `recipe` is the call's arguments as JSON, with each tensor replaced by its position.
"""

import functools
import json
import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch

import tensormove as tm

from ..frameworks import adapter
from ..values.arrays import Array
from ..values.structured import arrays_of
from . import transposes
from .elements import layout_of
from .links import converted, work_dtype
from .scaling import operand, scaled

# The operators that have a graph form, and their positional parameters.
LEADING = {
    "assign": ("src",),
    "tensor_move": ("x",),
    "take": ("src", "index"),
    "concat": ("values", "axis"),
    "stack": ("values", "axis"),
    "split": ("value",),
    "pack": ("sequences",),
    "pad": ("x", "value"),
    "lookup": ("table", "ids"),
}
# Arguments that only say where and how a call runs, which no rule needs.
_PLACEMENT = ("device", "stream", "validate")
_parsed = functools.lru_cache(1024)(json.loads)


def _ragged(data: Array, offsets: Array) -> tm.LoDTensor:
    """Unchecked, as the operator will check it."""
    value = object.__new__(tm.LoDTensor)
    value._elements, value._structure, value._settings = data, (offsets,), ()
    return value


def _decoded(node: Any, tensors: Sequence[Any], ragged: Callable[..., Any] = _ragged) -> Any:
    kind, content = node
    if kind in ("tensor", "constant"):
        return tensors[content] if kind == "tensor" else content
    if kind in ("list", "tuple"):
        items = [_decoded(item, tensors, ragged) for item in content]
        return items if kind == "list" else tuple(items)
    parts = _decoded(content, tensors, ragged)
    return dict(parts) if kind == "dict" else ragged(*parts)


@torch.library.custom_op("tensormove::call", mutates_args=())  # type: ignore[untyped-decorator]
def _call(name: str, recipe: str, tensors: list[torch.Tensor]) -> list[torch.Tensor]:
    with torch.no_grad():
        result = getattr(tm, name)(**_decoded(_parsed(recipe), tensors))
    return [array for leaf in layout_of(result).leaves() for array in arrays_of(leaf)]


@_call.register_fake  # type: ignore[untyped-decorator]
def _infer(name: str, recipe: str, tensors: list[Array]) -> list[Array]:
    descs = [tm.VarDesc("tensor", each.shape, each.dtype) for each in tensors]
    offset_counts = []

    def describe_ragged(data: tm.VarDesc, offsets: Any) -> tm.VarDesc:
        offset_counts.append(offsets.shape[0])
        return tm.VarDesc("lod_tensor", data.shape, data.dtype)

    arguments = _decoded(_parsed(recipe), descs, describe_ragged)
    device = arguments.get("device") or tensors[0].device
    found = tm.infer(name, **{key: x for key, x in arguments.items() if key not in _PLACEMENT})
    # A description does not say how many sequences there are, which the offsets' shape does.
    count = offset_counts[0] - 1 if offset_counts else None
    if name == "pack":
        count = len(arguments["sequences"])
    outputs = []
    for desc in layout_of(found).leaves():
        shape = [count if type(x) is int and x == -1 else x for x in desc.shape]
        dtype = adapter("torch").to_dtype(desc.dtype)
        outputs.append(tensors[0].new_empty(shape, dtype=dtype, device=device))
        if desc.kind == "lod_tensor":
            outputs.append(outputs[-1].new_empty([count + 1], dtype=torch.int64))  # type: ignore[operator]
    return outputs


@torch.library.custom_op("tensormove::transpose", mutates_args=())  # type: ignore[untyped-decorator]
def _transpose(
    name: str,
    recipe: str,
    grads: list[torch.Tensor],
    tensors: list[torch.Tensor],
    wanted: list[int],
) -> list[torch.Tensor]:
    """The gradients of the `wanted` tensors, of which only shape, dtype and device are read."""
    tensors = [x.detach().requires_grad_(at in wanted) for at, x in enumerate(tensors)]
    arguments = _decoded(_parsed(recipe), tensors)
    scale = operand(arguments.get("scale"))
    found: dict[int, Array] = {}
    with torch.no_grad():
        links = getattr(transposes, name)(**arguments)
        # Each leaf's elements come before its one index array, if it has one.
        for link, grad in zip(links, grads[:: len(grads) // len(links)], strict=True):
            if grad.is_floating_point() or grad.is_complex():
                unscaled = scaled(grad, scale, work_dtype([grad, scale, *link.sources]))
                parts = link.transpose(unscaled, *link.saved)
                found.update(zip(map(id, link.sources), parts, strict=True))
        # A node's results may share storage with nothing, and torch expects them contiguous.
        return [
            tm.assign(converted(found[id(x)], x.dtype, x.device))
            if id(x) in found
            else x.new_zeros(x.shape)
            for x in (tensors[at] for at in wanted)
        ]


@_transpose.register_fake  # type: ignore[untyped-decorator]
def _infer_gradients(
    name: str, recipe: str, grads: list[Array], tensors: list[Array], wanted: list[int]
) -> list[Array]:
    return [tensors[at].new_empty(tensors[at].shape) for at in wanted]


def _save(ctx: Any, inputs: tuple[str, str, list[Array]], output: list[Array]) -> None:
    ctx.name, ctx.recipe, tensors = inputs
    ctx.wanted = [at for at, each in enumerate(tensors) if each.requires_grad]
    # A source's values play no part in its gradient, so they need not be kept.
    ctx.save_for_backward(
        *(x.new_zeros(()).expand(x.shape) if x.requires_grad else x for x in tensors)
    )


def _backward(ctx: Any, grads: list[Array]) -> tuple[None, None, list[Array | None]]:
    tensors = list(ctx.saved_tensors)
    gradients = _transpose(ctx.name, ctx.recipe, grads, tensors, ctx.wanted)
    found = dict(zip(ctx.wanted, gradients, strict=True))
    return None, None, [found.get(at) for at in range(len(tensors))]


_call.register_autograd(_backward, setup_context=_save)


def _for_json(constant: Any) -> Any:
    """A number that Dynamo has made symbolic is fixed at its present value."""
    if isinstance(constant, torch.SymInt):
        return operator.index(constant)
    return float(constant) if isinstance(constant, torch.SymFloat) else str(constant)


@torch.compiler.allow_in_graph  # type: ignore[untyped-decorator]
def add_node(name: str, recipe: Any, tensors: list[Array]) -> Any:
    return _call(name, json.dumps(recipe, default=_for_json), tensors)
