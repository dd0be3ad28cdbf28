"""Results in a `DataLoader` worker, and their way to its parent. Only a worker imports this."""

import math
import weakref
from multiprocessing.reduction import ForkingPickler
from typing import Any

import numpy as np
import torch
from torch.multiprocessing.reductions import reduce_tensor

from .._native.ops.copies import tensor_move
from .._native.plan.results import view_as
from ..dtypes import DType
from .torch import to_dtype

# Passing a storage's descriptor takes a socket and a handshake: 250 µs, or 500 kB through the pipe.
_LARGEST_PIPED_NBYTES = 256 << 10
# By id, since tensors compare by their elements.
_small_results: "weakref.WeakValueDictionary[int, Any]" = weakref.WeakValueDictionary()


def shared_empty(shape: tuple[int, ...], dtype: DType) -> Any:
    nbytes = math.prod(shape) * dtype.itemsize
    storage = torch.UntypedStorage._new_shared(nbytes)
    tensor = torch.empty(0, dtype=to_dtype(dtype), device="cpu").set_(storage, 0, shape)
    if nbytes <= _LARGEST_PIPED_NBYTES:
        _small_results[id(tensor)] = tensor
    return tensor


def _received(data: bytes, dtype: str, shape: tuple[int, ...]) -> Any:
    return tensor_move(np.ndarray(shape, dtype, data), framework="torch")


def _reduce(tensor: Any) -> Any:
    """Any tensor but a small result of ours travels as torch would have it."""
    if id(tensor) not in _small_results or tensor.requires_grad:
        return reduce_tensor(tensor)
    array = view_as(tensor, "numpy")
    return _received, (array.tobytes(), array.dtype.name, array.shape)


ForkingPickler.register(torch.Tensor, _reduce)
