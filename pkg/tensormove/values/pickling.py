"""Lets pickle's protocol 5 send a value's arrays out of band.

NumPy does that for its own dtypes only, and PyTorch not at all. Earlier protocols leave arrays to
their frameworks, which is how a `DataLoader` passes tensors through shared memory.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._native.ops.copies import tensor_move
from .sharing import is_spawning, place_in_block


@dataclass
class _Call:
    """Unpickles as the result of a call."""

    function: Any
    arguments: tuple[Any, ...]

    def __reduce__(self) -> tuple[Any, ...]:
        return self.function, self.arguments


def _portable(argument: Any) -> Any:
    from .tensor import Tensor

    if type(argument) is list:
        return list(map(_portable, argument))
    if isinstance(argument, np.ndarray) and argument.dtype.isbuiltin == 2:
        bits = argument.view(f"u{argument.itemsize}")
        return _Call(np.ndarray.view, (bits, argument.dtype))
    if not hasattr(argument, "untyped_storage") or argument.requires_grad or argument.is_cuda:
        return argument
    is_plain = argument.is_contiguous() and not (argument.is_conj() or argument.is_neg())
    array = Tensor(argument if is_plain else tensor_move(argument))._numpy()
    return _Call(Tensor.torch, (Tensor(array),))


def _for_spawning(argument: Any) -> Any:
    if type(argument) is list:
        return list(map(_for_spawning, argument))
    place = place_in_block(argument)
    return argument if place is None else _Call(np.ndarray, place)


def out_of_band(reduced: tuple[Any, ...], protocol: Any) -> tuple[Any, ...]:
    """Adapts the result of a value's `__reduce__` to a protocol."""
    constructor, arguments, *state = reduced
    if is_spawning():
        arguments = tuple(map(_for_spawning, arguments))
    elif protocol >= 5:
        arguments = tuple(map(_portable, arguments))
    return constructor, arguments, *state


class Picklable:
    __slots__ = ()

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return out_of_band(self.__reduce__(), protocol)  # type: ignore[arg-type]
