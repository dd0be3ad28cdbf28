"""Runs an operator on tensors that require grad."""

from collections.abc import Callable
from typing import Any

import torch

from .._native.ops.copies import assign
from .._native.ops.gathering import take
from .._native.read.trees import TreeLayout
from ..devices import chosen_stream, stream_handle
from ..dtypes import is_inexact
from ..errors import GradientError
from ..frameworks.foreign import own_kind
from ..registry.describing import is_plain
from ..values.arrays import Array, layout
from ..values.structured import Structured
from . import transposes
from .elements import elements_of, layout_of, numbered, with_elements
from .links import Link, attach, requires_grad

Operator = Callable[..., Any]


def _refusal(operator: Operator, reason: str) -> GradientError:
    return GradientError(
        f"{operator.__name__}: an argument requires grad, {reason}; "
        "call it under torch.no_grad(), or pass a detached tensor"
    )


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


def scaled(grad: Array, scale: Any) -> Array:
    """The transpose of multiplying by `scale`."""
    if scale is None:
        return grad
    return assign(grad, scale=scale.conj() if torch.is_tensor(scale) else scale.conjugate())


def _affine(moved: Array, scale: Any, shift: Any) -> Link:
    """For `moved * scale + shift`. The values of `moved` matter only if `scale` requires grad."""
    scale_shape, shift_shape = (x.shape if requires_grad(x) else None for x in (scale, shift))
    factors, number = (scale, None) if torch.is_tensor(scale) else (None, scale)

    def summed(grad: Array, shape: Any) -> Array:
        # An operand may have surplus leading ones.
        return grad[(None,) * (len(shape) - grad.ndim)].sum_to_size(shape)

    def transpose(grad: Array, factors: Array | None, moved: Array | None) -> list[Array | None]:
        return [
            scaled(grad, number if factors is None else factors),
            None if moved is None else summed(grad * moved.conj(), scale_shape),
            None if shift_shape is None else summed(grad, shift_shape),
        ]

    return Link([moved, scale, shift], transpose, [factors, None if scale_shape is None else moved])


def operand(value: Any) -> Any:
    """`scale` or `shift` as None, a number, or a tensor that can be saved for the backward pass."""
    if is_plain(value):
        return value
    array = elements_of(value)
    return array if torch.is_tensor(array) else assign(array, framework="torch")


def _move(operator: Operator, *args: Any, **kwargs: Any) -> Any:
    with torch.no_grad():
        result = operator(*args, **kwargs)
    tree = layout_of(result, number_lists_are_leaves=False)
    leaves = moved = tree.leaves()
    scale, shift = operand(kwargs.get("scale")), operand(kwargs.get("shift"))
    if requires_grad(scale):
        with torch.no_grad():
            moved = tree.match(operator(*args, **kwargs | {"scale": None, "shift": None}), "")
    links = getattr(transposes, operator.__name__)(*args, **kwargs)
    # With `keep_ties`, one array stands for several leaves, and stays one for each source.
    attached: dict[tuple[int, ...], Any] = {}
    results = []
    for leaf, unscaled, link in zip(leaves, moved, links, strict=True):
        key = (id(leaf), *map(id, link.sources))
        if key not in attached:
            attached[key] = _attach_leaf(operator, unscaled, link)
            if scale is not None or shift is not None:
                affine = _affine(elements_of(attached[key]), scale, shift)
                attached[key] = _attach_leaf(operator, leaf, affine)
        results.append(attached[key])
    return tree.rebuild(results)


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
    if all(wanted is None for wanted in conversion.values()):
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
