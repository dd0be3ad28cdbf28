"""The state of the GPU back end. Operators use it by themselves, going by their arguments."""

from .._native.gpu.devices import empty_cache, require_driver

__all__ = ["device_names", "empty_cache", "is_available"]


def device_names() -> list[str]:
    """The name of each GPU. If none can be used, a `RuntimeError` says what is missing."""
    require_driver()
    from . import compiler, context

    compiler.require_nvrtc()
    return context.device_names()


def is_available() -> bool:
    """Whether there is a GPU, a driver and the `cuda` extra. It never raises."""
    try:
        return bool(device_names())
    except (RuntimeError, MemoryError):
        return False
