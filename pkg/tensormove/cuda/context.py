"""PyCUDA's part: the primary context, and the kernels and streams in it."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from .compiler import MISSING_EXTRA, compile_kernels, require_nvrtc

try:
    import pycuda.driver as cuda
except ImportError as error:
    raise RuntimeError(f"{MISSING_EXTRA} ({error})") from None

# As THREADS in cuda/tasks.h.
_BLOCK = (256, 1, 1)
_NON_BLOCKING = 1


def _translated(error: Exception) -> Exception:
    """PyCUDA's errors share only their names with the built-in ones."""
    return (MemoryError if isinstance(error, cuda.MemoryError) else RuntimeError)(str(error))


@contextlib.contextmanager
def _builtin_errors() -> Iterator[None]:
    try:
        yield
    except cuda.Error as error:
        raise _translated(error) from None


def device_names() -> list[str]:
    with _builtin_errors():
        return [cuda.Device(ordinal).name() for ordinal in range(cuda.Device.count())]


class PrimaryContext:
    """The context that PyTorch, CuPy and JAX use too."""

    callers_context = staticmethod(cuda.Context.get_current)

    def __init__(self, ordinal: int) -> None:
        require_nvrtc()
        with _builtin_errors():
            if ordinal >= cuda.Device.count():
                raise RuntimeError(f"this process sees {cuda.Device.count()} GPUs")
            device = cuda.Device(ordinal)
            self._architecture = "sm_{}{}".format(*device.compute_capability())
            self._context = device.retain_primary_context()
        self.handle: int = self._context.handle
        self._modules: dict[str, Any] = {}
        # PyCUDA unloads what nothing refers to, which two threads that race to load could cause.
        self._kept: list[Any] = []

    def make(self, constructor: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        """Makes one of PyCUDA's objects, which looks for its context on PyCUDA's own stack."""
        with _builtin_errors():
            self._context.push()
            try:
                return constructor(*arguments, **options)
            finally:
                cuda.Context.pop()

    def new_stream(self) -> Any:
        self._kept.append(stream := self.make(cuda.Stream, _NON_BLOCKING))
        return stream

    def launcher(self, source: str, name: str) -> Callable[[int, Any, bytes], None]:
        """A function that launches a kernel, given its blocks, its stream and its one struct."""
        if source not in self._modules:
            module = self.make(cuda.module_from_buffer, compile_kernels(source, self._architecture))
            self._kept.append(self._modules.setdefault(source, module))
        function = self.make(self._modules[source].get_function, name)

        def launch(blocks: int, stream: Any, job: bytes) -> None:
            if not hasattr(function, "arg_format"):
                function.prepare(f"{len(job)}s")
            try:
                function.prepared_async_call((blocks, 1), _BLOCK, stream, job)
            except cuda.Error as error:
                raise _translated(error) from None

        return launch
