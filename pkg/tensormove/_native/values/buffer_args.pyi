from typing import Any

from numpy.typing import NDArray

from ...dtypes import DType
from ...registry.desc import VarDesc
from ...registry.modes import ArgType

class BufferArg:
    """A typed view of a value, and how to write to it."""

    value: Any
    kind: str
    shape: tuple[int, ...]
    dtype: DType
    lod_level: int
    mode: ArgType
    framework: str
    device: str
    data_ptr: int
    __cuda_array_interface__: dict[str, Any]
    @staticmethod
    def of(value: Any, mode: str = "assign") -> BufferArg: ...
    def numpy(self) -> NDArray[Any]: ...
    def write(self, src: Any) -> None: ...
    def sequence(self) -> SequenceArg: ...
    def sparse(self) -> SparseMatrixArg: ...

class SequenceArg(BufferArg):
    offsets: NDArray[Any]

class SparseMatrixArg(BufferArg):
    indptr: NDArray[Any]
    indices: NDArray[Any]
    nnz: int
    format: str
    has_values: bool

class Declaration:
    def __init__(self, desc: VarDesc) -> None: ...
    def admits(self, value: Any, /) -> bool: ...

def new_arg(operator: str, argument: str, value: Any, mode: str, is_input: bool) -> BufferArg: ...
