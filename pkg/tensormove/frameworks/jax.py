"""JAX's arrays, which on the CPU are views of NumPy's and the other way round."""

from typing import Any

import jax
import numpy as np


def to_numpy(array: Any) -> Any:
    if isinstance(array, jax.core.Tracer):
        raise TypeError("a JAX tracer has no storage; call this outside jit, grad and vmap")
    platforms = {device.platform for device in array.devices()}
    if platforms != {"cpu"}:
        raise ValueError(f"expected an array on the CPU, got one on {', '.join(platforms)}")
    return np.asarray(array)


def from_numpy(array: Any) -> Any:
    """Takes one array or a list of them."""
    device = None if jax.default_backend() == "cpu" else jax.devices("cpu")[0]
    # By default JAX would narrow 64-bit values without a word.
    with jax.enable_x64(True):
        return jax.device_put(array, device, may_alias=True)
