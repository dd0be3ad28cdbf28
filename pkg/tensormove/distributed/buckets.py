"""Lays a tree's arrays out as a few messages."""

import hashlib
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch

import tensormove as tm

from .._native.plan.aliasing import note_write
from .._native.read.trees import TreeLayout
from ..dtypes import DType
from ..frameworks import adapter
from ..frameworks.foreign import own_kind
from ..registry.describing import is_plain
from ..values.arrays import Array, layout
from ..values.structured import Structured, arrays_of
from .agreement import digest_of
from .leaves import by_path, device_of
from .wire import new_buffer, wire_device

# An array of this size is a message of its own: a collective costs less than copying it twice.
LARGE_NBYTES = 2 << 20
BUCKET_NBYTES = 8 << 20


class Wire(NamedTuple):
    """What the items of a message are, and where."""

    dtype: Any
    device: str


def _line(path: str, leaf: Any) -> str:
    if is_plain(leaf):
        return f"{path}: {leaf!r}"
    line = f"{path}: {tm.describe(leaf)} on {device_of(arrays_of(leaf)[-1]).partition(':')[0]}"
    if not isinstance(leaf, Structured):
        return line
    indices = tm.flatten(leaf._structure, dtype="int64", device="cpu", framework="numpy").buffer
    digest = hashlib.blake2b(indices.tobytes() + repr(leaf._settings).encode(), digest_size=4)
    return f"{line} with {leaf._structure_name} that hash to {digest.hexdigest()}"


def _new_bucket(wire: Wire, shapes: list[tuple[int, ...]]) -> tuple[Array, list[Array]]:
    """A message with one spare item at its end, and a view of it for each shape."""
    sizes = list(map(math.prod, shapes))
    # Inference mode would make tensors that cannot be written once it ends.
    with torch.inference_mode(False):
        message = new_buffer(sum(sizes) + 1, *wire)
        return message, list(map(torch.Tensor.view, message[:-1].split(sizes), shapes))


def _as_message(array: Array, wire: Wire) -> Array | None:
    """The array's own memory as a tensor, if it can travel as it is."""
    if type(array) is np.ndarray and array.flags.carray and array.dtype.isnative:
        array = tm.Tensor(array).torch()
    if not isinstance(array, torch.Tensor) or array.is_conj() or array.is_neg():
        return None
    is_ready = array.is_contiguous() and Wire(array.dtype, str(array.device)) == wire
    return array.detach().view(-1) if is_ready else None


class Parcel(NamedTuple):
    """One call's messages: the buckets, and then the large arrays."""

    messages: list[Array]
    # Arrays that are not messages themselves, and their places in the messages.
    arrays: list[Array]
    places: list[Array]
    # The messages that are the caller's own memory.
    in_place: list[Array]


class Plan:
    """How trees of some paths, shapes and dtypes travel. It holds none of a tree's arrays."""

    def __init__(
        self, title: str, tree: TreeLayout, wire_dtype: Callable[[DType], DType], group: Any
    ) -> None:
        leaves = list(map(own_kind, tree.leaves()))
        # By path, so that the order of a mapping's keys does not matter.
        order = sorted((path, at) for at, path in enumerate(by_path(tree, "tree")))
        self.description = [title, *(_line(path, leaves[at]) for path, at in order)]
        self.has_structure = any(isinstance(leaf, Structured) for leaf in leaves)
        self.large: list[tuple[int, Wire]] = []
        filling: dict[Wire, dict[int, tuple[int, ...]]] = {}
        nbytes: dict[Wire, int] = {}
        contents = []
        for at in (at for _, at in order if not is_plain(leaves[at])):
            array = arrays_of(leaves[at])[0]
            found = layout(array)
            dtype = wire_dtype(found.dtype)
            wire = Wire(adapter("torch").to_dtype(dtype), wire_device(group, device_of(array)))
            size = math.prod(found.shape) * dtype.itemsize
            if size >= LARGE_NBYTES:
                self.large.append((at, wire))
                continue
            if nbytes.get(wire, BUCKET_NBYTES) >= BUCKET_NBYTES:
                filling[wire], nbytes[wire] = {}, 0
                contents.append((wire, filling[wire]))
            filling[wire][at] = found.shape
            nbytes[wire] += size
        self.small = [at for _, shapes in contents for at in shapes]
        buckets = [_new_bucket(wire, list(shapes.values())) for wire, shapes in contents]
        self.buckets = [message for message, _ in buckets]
        self.places = [place for _, places in buckets for place in places]
        # Equal trees that are spread differently over devices fill different buckets.
        self.description.append(f"buckets of {list(map(len, self.buckets))} items")
        self.digest = digest_of(self.description)

    def parcel(self, leaves: list[Any]) -> Parcel:
        """The messages for a tree's leaves, with nothing copied into them yet."""
        if self.has_structure:
            leaves = [arrays_of(leaf)[0] for leaf in leaves]
        parcel = Parcel([*self.buckets], [leaves[at] for at in self.small], [*self.places], [])
        addresses = set()
        for at, wire in self.large:
            message = _as_message(leaves[at], wire)
            # Tied arrays must not be summed twice.
            if message is None or message.data_ptr() in addresses:
                shape = layout(leaves[at]).shape
                message = new_buffer(math.prod(shape), *wire)
                parcel.arrays.append(leaves[at])
                parcel.places.append(message.view(shape))
            else:
                addresses.add(message.data_ptr())
                parcel.in_place.append(message)
            parcel.messages.append(message)
        return parcel


def note_writes(parcel: Parcel, operator: str) -> None:
    for message in parcel.in_place:
        note_write(message, operator)
