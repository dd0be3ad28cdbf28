"""JAX's arrays, which on the CPU are views of NumPy's and the other way round."""

from typing import Any

import jax
import numpy as np


def to_readable(array: Any) -> Any:
    """A NumPy view of an array on the CPU, and a DLPack capsule of any other."""
    if isinstance(array, jax.core.Tracer):
        raise TypeError("a JAX tracer has no storage; call this outside jit, grad and vmap")
    if all(device.platform == "cpu" for device in array.devices()):
        return np.asarray(array)
    return array.__dlpack__()


def from_numpy(array: Any) -> Any:
    """Takes one array or a list of them."""
    device = None if jax.default_backend() == "cpu" else jax.devices("cpu")[0]
    # By default JAX would narrow 64-bit values without a word.
    with jax.enable_x64(True):
        return jax.device_put(array, device, may_alias=True)
