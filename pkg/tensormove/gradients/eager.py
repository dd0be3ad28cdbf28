"""Runs an operator on tensors that require grad."""

import functools
from collections.abc import Callable
from typing import Any

import torch

from .._native.ops.copies import assign
from .._native.ops.gathering import take
from .._native.read.trees import TreeLayout
from ..devices import chosen_stream, device_name, stream_handle
from ..dtypes import DTYPES, is_inexact
from ..errors import GradientError
from ..frameworks.foreign import own_kind
from ..registry.describing import is_plain
from ..values.arrays import layout
from ..values.structured import Structured
from . import transposes
from .elements import elements_of, layout_of, numbered, with_elements
from .links import Link, attach, requires_grad, work_dtype
from .scaling import affine, operand

Operator = Callable[..., Any]


def _refusal(operator: Operator, reason: str) -> GradientError:
    return GradientError(
        f"{operator.__name__}: an argument requires grad, {reason}; "
        "call it under torch.no_grad(), or pass a detached tensor"
    )


def _layout_of(result: Any) -> TreeLayout:
    return layout_of(result, number_lists_are_leaves=False)


def _is_floating(leaf: Any) -> bool:
    return not is_plain(leaf) and is_inexact(layout(elements_of(leaf)).dtype)


def _attach_leaf(operator: Operator, leaf: Any, link: Link) -> Any:
    # As in torch, integers carry no gradient.
    if not any(map(requires_grad, link.sources)) or not _is_floating(leaf):
        return leaf
    elements = leaf._elements if isinstance(leaf, Structured) else leaf
    if not isinstance(elements, torch.Tensor):
        raise _refusal(operator, 'which only a result with framework="torch" can carry')
    return with_elements(leaf, attach(elements, link))


def _with_scaling(
    call: Callable[..., Any], leaves: list[Any], links: list[Link], scale: Any, shift: Any
) -> list[Link]:
    """Puts a step for `scale` and `shift` after each link.

    The value between the two is wide, since a scale is often what makes it fit a narrow result.
    """
    arrays: list[Any] = [elements_of(leaf) if _is_floating(leaf) else None for leaf in leaves]
    dtype = work_dtype([scale, *arrays, *(source for link in links for source in link.sources)])
    if requires_grad(scale):
        options = {"dtype": dict.fromkeys(DTYPES, dtype), "casting": "unsafe", "framework": "torch"}
        with torch.no_grad():
            unscaled = _layout_of(call(scale=None, shift=None, **options)).leaves()
        between = list(map(elements_of, unscaled))
    else:
        between = [
            x.new_empty((), dtype=dtype).expand(x.shape) if torch.is_tensor(x) else None
            for x in arrays
        ]
    return [
        affine(attach(moved, link), scale, shift)
        if torch.is_tensor(array)
        else Link([*link.sources, scale, shift], link.transpose)
        for array, moved, link in zip(arrays, between, links, strict=True)
    ]


def _move(operator: Operator, *args: Any, **kwargs: Any) -> Any:
    call = functools.partial(operator, *args, **kwargs)
    with torch.no_grad():
        tree = _layout_of(call())
    leaves, links = tree.leaves(), getattr(transposes, operator.__name__)(*args, **kwargs)
    # With `keep_ties`, one array stands for several leaves, and stays one for each source.
    keys = [(id(leaf), *map(id, link.sources)) for leaf, link in zip(leaves, links, strict=True)]
    scale, shift = operand(kwargs.get("scale")), operand(kwargs.get("shift"))
    if scale is not None or shift is not None:
        links = _with_scaling(call, leaves, links, scale, shift)
    attached = {
        key: _attach_leaf(operator, leaf, link)
        for key, leaf, link in zip(keys, leaves, links, strict=True)
    }
    return tree.rebuild(map(attached.get, keys))


def _split_leaf(split: Operator, leaf: Any, sizes: Any, axis: int, **options: Any) -> list[Any]:
    """Torch makes the views, and knows their gradient."""
    leaf = own_kind(leaf)
    source = elements_of(leaf)
    with torch.no_grad():
        parts: list[Any] = split(leaf, sizes=sizes, axis=axis, **options)
    if not requires_grad(source):
        return parts
    if isinstance(leaf, Structured):
        axis = 0
    if hasattr(leaf, "rows") or getattr(leaf, "format", None) == "csc":
        # These are sorted into their parts, so they are no views.
        origins = map(elements_of, split(numbered(leaf), sizes=sizes, **options))
        return [
            with_elements(part, take(source, at)) for part, at in zip(parts, origins, strict=True)
        ]
    views = source.split_with_sizes([elements_of(part).shape[axis] for part in parts], axis)
    return list(map(with_elements, parts, views))


def _split(split: Operator, value: Any, *, sizes: Any, axis: int = 0, **options: Any) -> list[Any]:
    conversion = {name: options.pop(name, None) for name in ("dtype", "device", "framework")}
    with torch.no_grad():
        count = len(split(value, sizes=sizes, axis=axis, **options))
    tree = layout_of(value)
    columns = [_split_leaf(split, leaf, sizes, axis, **options) for leaf in tree.leaves()]
    parts = [tree.rebuild(column[at] for column in columns) for at in range(count)]
    dtype, device, framework = conversion.values()
    devices = [layout(elements_of(leaf)).device for leaf in tree.leaves()]
    stays = device is None or all(each.startswith(device_name(device)) for each in devices)
    if stays and dtype is None and framework is None:
        return parts
    return [assign(part, **conversion, **options) for part in parts]


def _with_own_kinds(operator: Operator, value: Any) -> Any:
    """Wraps torch's sparse tensors now: with grad mode off, their values would come detached."""
    tree = TreeLayout(value, operator.__name__, operator.__code__.co_varnames[0], True)
    leaves = tree.leaves()
    if all(leaf.layout is torch.strided for leaf in leaves if torch.is_tensor(leaf)):
        return value
    return tree.rebuild(map(own_kind, leaves))


def call_with_gradients(operator: Operator, args: list[Any], kwargs: dict[str, Any]) -> Any:
    if kwargs.get("out") is not None:
        raise _refusal(operator, "which out= cannot carry")
    run = _split if operator.__name__ == "split" else _move
    # The indices that are kept for the backward pass must be read on the call's stream too.
    stream = kwargs.get("stream")
    token = chosen_stream.set(chosen_stream.get() if stream is None else stream_handle(stream))
    try:
        return run(operator, _with_own_kinds(operator, args[0]), *args[1:], **kwargs)
    finally:
        chosen_stream.reset(token)
