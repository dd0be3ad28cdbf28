"""What the collectives need to know about a tree's leaves."""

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
