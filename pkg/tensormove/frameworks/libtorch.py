"""What `pyx/read/libtorch` asks about a tensor with: libtorch's own functions, or else Python."""

import ctypes
from pathlib import Path
from typing import Any

import torch

_PROBES = {
    "is_neg": "_ZN2at6native6is_negERKNS_6TensorE",
    "is_conj": "_ZN2at6native7is_conjERKNS_6TensorE",
    "version_counter": "_ZN5torch8autograd4impl15version_counterERKN2at6TensorE",
    "bump_version": "_ZN5torch8autograd4impl12bump_versionERKN2at6TensorE",
    "requires_grad": "_ZNK3c1010TensorImpl13requires_gradEv",
    **{
        name: f"aoti_torch_get_{name}"
        for name in (
            "layout",
            "storage_size",
            "device_type",
            "dtype",
            "dim",
            "sizes",
            "strides",
            "data_ptr",
            "storage_offset",
        )
    },
}


def native_probes() -> dict[str, int] | None:
    """The addresses of libtorch's functions that describe a tensor, and where their argument is.

    None if this build of PyTorch lacks any of it.
    """
    try:
        library = ctypes.CDLL(str(Path(torch.__file__).parent / "lib" / "libtorch_cpu.so"))
        found = {
            name: ctypes.cast(getattr(library, symbol), ctypes.c_void_p).value or 0
            for name, symbol in _PROBES.items()
        }
        sample = torch.Tensor.__new__(torch.Tensor)
        words = (ctypes.c_size_t * (torch._C.TensorBase.__basicsize__ // 8)).from_address(
            id(sample)
        )
        return {**found, "handle_offset": 8 * list(words).index(sample._cdata)}
    except (OSError, AttributeError, ValueError):
        return None


def _lacks_storage(tensor: Any) -> bool:
    if not torch._C._has_storage(tensor):
        return True
    offset, size = tensor.storage_offset(), tensor.element_size()
    reach = sum(
        (extent - 1) * stride for extent, stride in zip(tensor.shape, tensor.stride(), strict=True)
    )
    is_short = (offset + reach + 1) * size > tensor.untyped_storage().nbytes()
    return bool(is_short or tensor.data_ptr() == offset * size)


def flags(tensor: Any) -> int:
    """The bits of pyx/read/libtorch.pxd."""
    strided = tensor.layout is torch.strided
    freed = strided and _lacks_storage(tensor)
    bits = (tensor.is_neg(), tensor.is_conj(), tensor.requires_grad, not strided, freed)
    return sum(bit << position for position, bit in enumerate(bits))
