"""Adapters to other libraries. Each is imported only when one of its arrays or names turns up."""

import functools
import importlib
import sys
from typing import Any

# In the order of the enum in pyx/core/views.pxd.
NAMES = ("numpy", "torch", "jax", "paddle", "tensormove", "cupy", "pycuda")

# The ragged and sparse classes of other libraries: adapter, module, class names.
_FOREIGN_CLASSES = (
    ("torch", "torch", ("Tensor",)),
    ("scipy", "scipy.sparse", ("sparray", "spmatrix")),
    ("arrow", "pyarrow", ("ListArray", "LargeListArray", "FixedSizeListArray", "ChunkedArray")),
)


@functools.cache
def adapter(name: str) -> Any:
    return importlib.import_module(f"{__name__}.{name}")


def wrapper_for(cls: type) -> str | None:
    """The name of the adapter that can wrap instances of a class."""
    for name, module, classes in _FOREIGN_CLASSES:
        if any(issubclass(cls, getattr(sys.modules.get(module), each, ())) for each in classes):
            return name
    return None


def wrap(value: object) -> Any:
    """Views another library's ragged or sparse value as the matching kind of ours.

    It takes SciPy's CSR and CSC matrices, torch's sparse COO, CSR and CSC and jagged nested
    tensors, and Arrow's list arrays.
    """
    name = wrapper_for(type(value))
    if name is not None:
        return adapter(name).wrap(value)
    if hasattr(value, "_structure"):
        return value
    raise TypeError(
        "wrap: expected a sparse or ragged value of SciPy, PyTorch or Arrow, "
        f"got {type(value).__qualname__}"
    )
