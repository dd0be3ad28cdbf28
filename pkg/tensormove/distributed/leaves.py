"""What the collectives need to know about a tree's leaves, and memory for sending them."""

from typing import Any

import torch

import tensormove as tm

from .._native.read.trees import TreeLayout
from ..values.arrays import Array


def by_path(tree: TreeLayout, argument: str) -> dict[str, Any]:
    leaves = dict(zip((argument + path for path in tree.paths()), tree.leaves(), strict=True))
    if len(leaves) < len(tree.leaves()):
        raise ValueError(f"{argument}: ranks pair keys by their repr, and two have the same")
    return leaves


def device_of(array: Array) -> str:
    return str(array.device) if isinstance(array, torch.Tensor) else tm.Tensor(array).device


def new_buffer(count: int, dtype: Any, device: str) -> Array:
    """On the host it comes from the pool, whose pages need not be faulted in again."""
    if device == "cpu":
        return tm.empty(count, dtype).torch()
    return torch.empty(count, dtype=dtype, device=device)
