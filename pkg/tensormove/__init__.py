"""Moves the values of a training loop, fast, in the memory of the framework that owns them."""

from . import (
    cuda,
    rules,  # noqa: F401 - registers the built-in operators
)
from ._native.core.pool import empty_cache, memory_stats
from ._native.cpu.dispatch import use_instruction_set as _use_instruction_set
from ._native.cpu.threads import get_num_threads, set_num_threads
from ._native.ops.binding import bind
from ._native.ops.collating import collate
from ._native.ops.compressing import to_sparse
from ._native.ops.copies import assign, tensor_move
from ._native.ops.densifying import to_dense
from ._native.ops.flattening import flatten
from ._native.ops.gathering import take
from ._native.ops.inplace import add_to, copy_to, lerp_to
from ._native.ops.joining import concat, stack
from ._native.ops.lookups import lookup, lookup_grad
from ._native.ops.merging import merge_rows
from ._native.ops.packing import pack
from ._native.ops.padding import pad
from ._native.ops.scattering import scatter_to
from ._native.ops.splitting import split
from ._native.ops.stepping import from_steps, to_steps
from ._native.ops.unpadding import unpad
from ._native.values.buffer_args import BufferArg, SequenceArg, SparseMatrixArg
from ._native.values.variant import Tuple, make_tuple
from .frameworks import wrap
from .gradients.stand_ins import add_stand_in as _add_stand_in
from .prefetching import prefetch
from .registry.calling import call
from .registry.context import EMPTY_VAR, InferContext
from .registry.desc import VarDesc
from .registry.describing import describe
from .registry.inference import infer
from .registry.modes import ArgType
from .registry.program import Program
from .registry.schema import Attr, ops, register_kernel, register_op
from .registry.scope import Scope
from .values.collections import LoDTensorArray, Variable
from .values.flat import Flat
from .values.ragged import LoDTensor, Padded
from .values.sparse import SelectedRows, SparseMatrix
from .values.tensor import Tensor, empty

__version__ = "0.1.0"

__all__ = [
    "EMPTY_VAR",
    "ArgType",
    "Attr",
    "BufferArg",
    "Flat",
    "InferContext",
    "LoDTensor",
    "LoDTensorArray",
    "Padded",
    "Program",
    "Scope",
    "SelectedRows",
    "SequenceArg",
    "SparseMatrix",
    "SparseMatrixArg",
    "Tensor",
    "Tuple",
    "VarDesc",
    "Variable",
    "add_to",
    "assign",
    "bind",
    "call",
    "collate",
    "concat",
    "copy_to",
    "cuda",
    "describe",
    "empty",
    "empty_cache",
    "flatten",
    "from_steps",
    "get_num_threads",
    "infer",
    "lerp_to",
    "lookup",
    "lookup_grad",
    "make_tuple",
    "memory_stats",
    "merge_rows",
    "ops",
    "pack",
    "pad",
    "prefetch",
    "register_kernel",
    "register_op",
    "scatter_to",
    "set_num_threads",
    "split",
    "stack",
    "take",
    "tensor_move",
    "to_dense",
    "to_sparse",
    "to_steps",
    "unpad",
    "wrap",
]

_use_instruction_set()
for _name in ops():
    _add_stand_in(globals()[_name])

_DEFINED_IN_PYTHON = 1 << 9
# Pickles name a class by its module, and only this one is promised to stay.
for _name in __all__:
    _export = globals()[_name]
    if isinstance(_export, type) and _export.__flags__ & _DEFINED_IN_PYTHON:
        _export.__module__ = __name__
