"""The `device=` and `stream=` arguments."""

import operator
import re
import sys
from contextvars import ContextVar
from typing import Any

from .frameworks import adapter

# DLPack's and the driver's name for the default stream, which frameworks call 0.
LEGACY_STREAM = 1
# What `stream=` named, for the calls that an operator makes in its turn; 0 if nothing did.
chosen_stream: ContextVar[int] = ContextVar("chosen_stream", default=0)


def device_name(device: object) -> str:
    """ "cpu", "cuda:N", or "cuda" for the current GPU."""
    name = str(device)
    if not re.fullmatch(r"cpu(:0)?|cuda(:[0-9]{1,4})?", name):
        raise ValueError(f"expected device 'cpu' or 'cuda:N', got {device!r}")
    return "cpu" if name == "cpu:0" else name


def stream_handle(stream: Any) -> int:
    """The driver's handle for a stream of PyTorch, CuPy or PyCUDA, or for such a handle."""
    if hasattr(stream, "__cuda_stream__"):
        handle = stream.__cuda_stream__()[1]
    else:
        names = [name for name in ("cuda_stream", "ptr", "handle") if hasattr(stream, name)]
        handle = getattr(stream, names[0]) if names else stream
    if isinstance(handle, bool) or not hasattr(handle, "__index__") or not 0 <= handle < 2**64:
        raise TypeError(f"expected a CUDA stream or its handle, got {stream!r}")
    return operator.index(handle) or LEGACY_STREAM


def ambient_framework() -> str:
    """Whose current GPU and stream count when no argument belongs to a framework that has them."""
    torch = sys.modules.get("torch")
    if torch is not None and torch.cuda.is_initialized():
        return "torch"
    return "cupy" if "cupy" in sys.modules else "pycuda"


def current_gpu() -> int:
    return int(adapter(ambient_framework()).current_gpu())
