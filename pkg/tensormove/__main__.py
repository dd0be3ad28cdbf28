"""`python -m tensormove`: what a bug report needs to say about this installation."""

import platform
from importlib import metadata

from . import __version__, cuda, get_num_threads
from ._native.cpu.dispatch import instruction_set, instruction_sets

LIBRARIES = ("numpy", "ml_dtypes", "torch", "jax", "paddlepaddle", "scipy", "pyarrow", "pycuda")


def libraries() -> str:
    """Read from their metadata, since importing a framework can itself fail."""
    found = (each for name in LIBRARIES for each in metadata.distributions(name=name))
    return ", ".join(f"{each.name} {each.version}" for each in found)


def gpus() -> str:
    try:
        return ", ".join(cuda.device_names())
    except (RuntimeError, MemoryError) as error:
        return f"none: {error}"


if __name__ == "__main__":
    print(f"tensormove       {__version__}")
    print(f"Python           {platform.python_version()} on {platform.platform()}")
    print(f"libraries        {libraries()}")
    print(f"instruction set  {instruction_set()}, of {', '.join(instruction_sets())}")
    print(f"threads          {get_num_threads()}")
    print(f"GPUs             {gpus()}")
