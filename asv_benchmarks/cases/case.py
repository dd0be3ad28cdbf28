"""What a case is, and the data that cases share."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, partial

import ml_dtypes  # noqa: F401 - teaches NumPy the narrow floats' names
import numpy as np

import tensormove as tm


@dataclass
class Contest:
    """Our call and its peers. Each returns its result; `reset` restores what they update."""

    ours: Callable
    peers: dict[str, Callable] = field(default_factory=dict)
    reset: Callable = lambda: None
    # For sums, whose order the peers choose for themselves.
    tolerance: float = 0.0
    # False where the peer is a yardstick that does other work, such as a plain copy.
    peers_agree: bool = True
    # Bytes that it must read and write, if that is not twice its result.
    traffic: int | None = None
    # Waits for work that the calls have only started.
    finish: Callable = lambda: None


@dataclass
class Case:
    group: str
    operators: tuple[str, ...]
    build: Callable[[], Contest]


CASES: dict[str, Case] = {}


def case(group, name, operators, **arguments):
    """Registers the decorated builder. Stack it to register several sets of arguments."""

    def register(build):
        CASES[name] = Case(group, tuple(operators.split()), partial(build, **arguments))
        return build

    return register


def generator():
    return np.random.default_rng(0)


def random(shape, dtype="float32", seed=0):
    """Random data in touched pages, at whatever alignment NumPy gives."""
    rng = np.random.default_rng(seed)
    if np.dtype(dtype).kind in "iu":
        return rng.integers(0, 127, shape, dtype=dtype)
    return rng.random(shape, dtype="float32").astype(dtype)


def as_torch(array):
    return tm.Tensor(array).torch()


@cache
def fbgemm():
    import fbgemm_gpu  # noqa: F401 - registers the operators
    import torch

    return torch.ops.fbgemm


def jitted(function, *arrays):
    """A JAX peer. It compiles on its first call, and its inputs are on the device by then."""
    state = {}

    def run():
        import jax

        with jax.enable_x64(True):
            if not state:
                state.update(function=jax.jit(function), inputs=list(map(jax.device_put, arrays)))
            return state["function"](*state["inputs"]).block_until_ready()

    return run
