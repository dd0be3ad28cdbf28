"""PyTorch's arrays: what DLPack does not cover."""

import functools
from collections.abc import Callable
from typing import Any

import torch

from .._native.ops.copies import tensor_move
from .._native.plan.results import view_as
from ..dtypes import DType
from ..values.ragged import LoDTensor
from ..values.sparse import SelectedRows, SparseMatrix

Tensor = torch.Tensor
is_grad_enabled = torch.is_grad_enabled
forward_ad = torch.autograd.forward_ad
get_worker_info = torch.utils.data.get_worker_info
bump_versions = torch._C._increment_version
# Unlike `__dlpack__`, these take tensors that require grad.
to_capsule = torch.utils.dlpack.to_dlpack
from_capsule = from_gpu_tensor = torch.utils.dlpack.from_dlpack
current_gpu = torch.cuda.current_device


def is_wrapper(cls: Any) -> bool:
    """Whether a subclass computes its values, so that its storage does not show them."""
    return cls.__torch_dispatch__ is not Tensor.__torch_dispatch__


def forbid_resizing(tensor: Any) -> None:
    """Keeps a storage where it is, which PyTorch does for one that NumPy has seen."""
    torch.empty(0, dtype=torch.uint8, device="cpu").set_(tensor.untyped_storage()).numpy()


@functools.cache
def to_dtype(dtype: DType) -> Any:
    return getattr(torch, dtype.name)


def current_stream(ordinal: int) -> int:
    # A tenth of the cost of `torch.cuda.current_stream`, and what Triton's launcher calls too.
    return int(torch._C._cuda_getCurrentRawStream(ordinal)) if torch.cuda.is_initialized() else 0


def gpu_empty(shape: tuple[int, ...], dtype: DType, ordinal: int) -> Any:
    if not torch.backends.cuda.is_built():
        raise RuntimeError(f"a torch result on cuda:{ordinal} needs a build of PyTorch with CUDA")
    return torch.empty(shape, dtype=to_dtype(dtype), device=ordinal)


def _wrap_rows(tensor: Any) -> SelectedRows:
    if tensor.sparse_dim() != 1:
        raise TypeError(
            f"wrap: expected a COO tensor with one sparse axis, got {tensor.sparse_dim()}; "
            "convert a matrix with .to_sparse_csr()"
        )
    # Only `values()` carries a gradient, and only a coalesced tensor has it.
    if tensor.requires_grad and is_grad_enabled():
        tensor = tensor.coalesce()
    value = tensor.values() if tensor.is_coalesced() else tensor._values()
    return SelectedRows(tensor._indices()[0], value, tensor.shape[0])


def _wrap_matrix(tensor: Any) -> SparseMatrix:
    if tensor.ndim != 2:
        raise TypeError(f"wrap: expected a sparse matrix, got shape {tuple(tensor.shape)}")
    if tensor.layout is torch.sparse_csr:
        return SparseMatrix(
            tensor.crow_indices(), tensor.col_indices(), tensor.values(), tensor.shape, "csr"
        )
    return SparseMatrix(
        tensor.ccol_indices(), tensor.row_indices(), tensor.values(), tensor.shape, "csc"
    )


def _wrap_jagged(tensor: Any) -> LoDTensor:
    if tensor.lengths() is not None or tensor._ragged_idx != 1:
        raise ValueError("wrap: a narrowed or transposed jagged tensor must be made contiguous")
    offsets = tensor.offsets()
    first, last = int(offsets[0]), int(offsets[-1])
    values = tensor.values()
    if (first, last) != (0, len(values)):
        values, offsets = values[first:last], offsets - first
    return LoDTensor(values, offsets=offsets)


_WRAPPERS: dict[Any, Callable[[Any], Any]] = {
    torch.sparse_coo: _wrap_rows,
    torch.sparse_csr: _wrap_matrix,
    torch.sparse_csc: _wrap_matrix,
    torch.jagged: _wrap_jagged,
}


def wrap(tensor: Any) -> Any:
    if tensor.layout in _WRAPPERS:
        return _WRAPPERS[tensor.layout](tensor)
    if is_wrapper(type(tensor)):
        raise TypeError(f"a {type(tensor).__qualname__} has no storage of its own")
    raise TypeError(f"wrap: expected a sparse or jagged tensor, got layout {tensor.layout}")


def _as_tensor(array: Any) -> Any:
    if isinstance(array, Tensor):
        return array
    try:
        return view_as(array, "torch", "to_torch")
    except ValueError:
        return tensor_move(array, framework="torch")


def from_ragged(ragged: LoDTensor) -> Any:
    if ragged.lod_level != 1:
        raise ValueError(f"to_torch: a jagged tensor has one level, got {ragged.lod_level}")
    ragged = LoDTensor(_as_tensor(ragged.data), offsets=ragged.offsets)
    longest = int(ragged.lengths.max()) if len(ragged) else 0
    return torch.nested.nested_tensor_from_jagged(ragged.data, ragged.offsets, max_seqlen=longest)


def from_rows(rows: SelectedRows) -> Any:
    rows = SelectedRows(rows.rows, _as_tensor(rows.value), rows.height)
    is_merged = rows._is_merged()
    return torch.sparse_coo_tensor(
        rows.rows[None], rows.value, rows.shape, is_coalesced=is_merged, check_invariants=False
    )


def from_matrix(matrix: SparseMatrix) -> Any:
    indptr, indices, values = map(_as_tensor, matrix._canonical()._with_values())
    if indptr.dtype != indices.dtype:
        indptr, indices = indptr.long(), indices.long()
    layout = torch.sparse_csr if matrix.format == "csr" else torch.sparse_csc
    return torch.sparse_compressed_tensor(
        indptr, indices, values.contiguous(), matrix.shape, layout=layout, check_invariants=False
    )
