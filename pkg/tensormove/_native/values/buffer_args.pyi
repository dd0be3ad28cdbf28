from typing import Any, Final

from numpy.typing import NDArray

from ...dtypes import DType
from ...registry.desc import VarDesc
from ...registry.modes import ArgType

class BufferArg:
    """A typed view of a value, and how to write to it."""

    value: Final[Any]
    kind: Final[str]
    shape: Final[tuple[int, ...]]
    dtype: Final[DType]
    lod_level: Final[int]
    mode: Final[ArgType]
    framework: Final[str]
    device: Final[str]
    data_ptr: Final[int]
    __cuda_array_interface__: Final[dict[str, Any]]
    @staticmethod
    def of(value: Any, mode: str = "assign") -> BufferArg: ...
    def numpy(self) -> NDArray[Any]:
        """The elements, without a copy. A kernel's inputs are read-only."""
    def write(self, src: Any) -> None:
        """Assigns or adds, by `mode`."""
    def sequence(self) -> SequenceArg: ...
    def sparse(self) -> SparseMatrixArg: ...

class SequenceArg(BufferArg):
    offsets: Final[NDArray[Any]]

class SparseMatrixArg(BufferArg):
    indptr: Final[NDArray[Any]]
    indices: Final[NDArray[Any]]
    nnz: Final[int]
    format: Final[str]
    has_values: Final[bool]

class Declaration:
    def __init__(self, desc: VarDesc) -> None: ...
    def admits(self, value: Any, /) -> bool: ...

def new_arg(operator: str, argument: str, value: Any, mode: str, is_input: bool) -> BufferArg: ...
