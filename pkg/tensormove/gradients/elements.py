"""Finds the dense array inside a value of any kind, and puts another in its place."""

from typing import Any

import torch

from .._native.ops.joining import stack
from .._native.read.nesting import array_of
from .._native.read.trees import TreeLayout
from ..frameworks.foreign import own_kind
from ..registry.describing import is_plain
from ..values.arrays import Array
from ..values.structured import Structured
from ..values.tensor import Tensor


def layout_of(tree: Any, number_lists_are_leaves: bool = True) -> TreeLayout:
    return TreeLayout(tree, "", "", number_lists_are_leaves)


def elements_of(value: Any) -> Array:
    """The array that a gradient would belong to. Lists and numbers become arrays."""
    value = own_kind(value)
    if isinstance(value, Structured):
        # A pattern has no values, but as many places for them as indices.
        value = value._structure[-1] if value._elements is None else value._elements
    if isinstance(value, Tensor):
        return value._source
    if isinstance(value, list | tuple) and any(map(torch.is_tensor, layout_of(value).leaves())):
        return stack([elements_of(item) for item in value], framework="torch")
    if is_plain(value) or isinstance(value, list | tuple | range):
        return array_of(value)
    return value if hasattr(value, "shape") else Tensor(value)._source


def with_elements(value: Any, elements: Array) -> Any:
    if isinstance(value, Structured):
        return value._like(elements, value._structure)
    return Tensor._over(elements) if isinstance(value, Tensor) else elements


def numbered(value: Structured, start: int = 0) -> Any:
    """The value with each row's number for its elements, to learn where an operator sends it."""
    device = getattr(elements_of(value), "device", None)
    stop = start + len(elements_of(value))
    numbers = torch.arange(
        start, stop, device=device if isinstance(device, torch.device) else "cpu"
    )
    return value._like(numbers, value._structure)
