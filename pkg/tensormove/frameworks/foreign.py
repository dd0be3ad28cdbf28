"""Brings other libraries' ragged and sparse values to our kinds."""

from typing import Any

import torch

from . import wrap, wrapper_for


def own_kind(value: Any) -> Any:
    """Such a value as ours, and anything else as it is."""
    if isinstance(value, torch.Tensor):
        return value if value.layout is torch.strided else wrap(value)
    return wrap(value) if wrapper_for(type(value)) else value
