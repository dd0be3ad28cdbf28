"""Each differentiable operator's gradient, in terms of the other operators.

A function here has its operator's arguments, which the operator has accepted, and gives a `Link`
for each leaf of the result, leaving out `scale` and `shift`. Where only a shape matters, it reads
only the shape.
"""

import functools
import math
import weakref
from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate
from typing import Any

import torch

import tensormove as tm

from ..frameworks.foreign import own_kind
from ..values.arrays import Array
from ..values.structured import Structured
from .elements import elements_of, layout_of, numbered
from .links import Link, attach, converted, requires_grad, work_dtype

Transpose = Callable[..., Sequence[Array]]


def _parts(array: Array, sizes: Sequence[int], axis: int = 0) -> list[Array]:
    return tm.split(array, sizes=sizes, axis=axis)


def _checking(options: dict[str, Any]) -> dict[str, Any]:
    """Indices that went unchecked on the way forward do so on the way back."""
    return {"validate": options["validate"]} if "validate" in options else {}


def _kept(indices: Any, device: Any) -> Array:
    """A copy for the backward pass, since the caller may reuse its own by then."""
    options: Any = {"dtype": "int64", "framework": "torch", "casting": "unsafe"}
    return tm.stack([indices], device=str(device), **options)[0]


def _added_into_zeros(
    rows: Array, index: Sequence[Array], shape: Sequence[int], dtype: Any = None, **checking: Any
) -> Array:
    """The transpose of `take`."""
    with torch.no_grad():
        total = tm.assign(rows.new_zeros((), dtype=dtype).expand(shape))
        tm.scatter_to(total, tuple(index), rows, mode="add", casting="unsafe", **checking)
    return attach(total, Link([rows], lambda grad, *at: [tm.take(grad, at, **checking)], index))


def _taken(source: Array, index: Sequence[Any], **checking: Any) -> Link:
    if not requires_grad(source):
        return Link([], lambda grad: [])
    shape, dtype, device = source.shape, source.dtype, source.device

    def transpose(grad: Array, *index: Array) -> list[Array]:
        picked = torch.broadcast_shapes(*(each.shape for each in index))
        rows = grad.to(device).reshape(picked + shape[len(index) :])
        return [_added_into_zeros(rows, index, shape, dtype, **checking)]

    return Link([source], transpose, [_kept(each, device) for each in index])


def _end_to_end(sources: Sequence[Array]) -> Transpose:
    """For a result that holds the sources' elements in order, whatever its shape."""
    shapes = [tuple(source.shape) for source in sources]

    def transpose(grad: Array) -> list[Array]:
        parts = _parts(grad.reshape(-1), [math.prod(shape) for shape in shapes])
        return [part.view(shape) for part, shape in zip(parts, shapes, strict=True)]

    return transpose


def _arrays_in(sequences: Any) -> list[Array]:
    """The arrays in nested lists, in order. A list of numbers is one array."""
    arrays = []
    for leaf in layout_of(sequences).leaves():
        is_nested = type(leaf) is list and leaf and isinstance(leaf[0], list | tuple)
        arrays.append(tm.pack(leaf).data if is_nested else elements_of(leaf))
    return arrays


def _columns(values: Sequence[Any]) -> Iterable[Sequence[Any]]:
    layout = layout_of(values[0])
    return zip(*(layout.match(value, "values") for value in values), strict=True)


def assign(src: Any, **_: Any) -> list[Link]:
    leaves = layout_of(src, number_lists_are_leaves=False).leaves()
    return [Link([elements_of(leaf)], lambda grad: [grad]) for leaf in leaves]


def tensor_move(x: Any, **_: Any) -> list[Link]:
    return assign(x)


def take(src: Any, index: Any, **options: Any) -> list[Link]:
    if type(index) is list and index and type(index[0]) is list:
        index = tm.pack(index)
    axes = index if type(index) is tuple else (elements_of(index),)
    links = []
    for leaf in map(own_kind, layout_of(src).leaves()):
        source, at = elements_of(leaf), axes
        if isinstance(leaf, Structured) and requires_grad(source):
            at = (elements_of(tm.take(numbered(leaf), index, **_checking(options))),)
        links.append(_taken(source, at, **_checking(options)))
    return links


def stack(values: Sequence[Any], axis: int = 0, **_: Any) -> list[Link]:
    def transpose(grad: Array) -> list[Array]:
        return [part.squeeze(axis) for part in _parts(grad, [1] * grad.shape[axis], axis)]

    return [Link(list(map(elements_of, column)), transpose) for column in _columns(values)]


def _concatenated(column: Sequence[Any], axis: int) -> Link:
    sources = list(map(elements_of, column))
    axis = 0 if isinstance(column[0], Structured) else axis
    sizes = [source.shape[axis] for source in sources]
    if all(getattr(value, "format", None) != "csc" for value in column):
        return Link(sources, lambda grad: _parts(grad, sizes, axis))
    # The entries of CSC matrices interleave.
    origins = tm.concat(list(map(numbered, column, accumulate(sizes, initial=0)))).values

    def transpose(grad: Array, origins: Array) -> list[Array]:
        return _parts(_added_into_zeros(grad, [origins.to(grad.device)], grad.shape), sizes)

    return Link(sources, transpose, [origins])


def concat(values: Sequence[Any], axis: int = 0, **_: Any) -> list[Link]:
    return [_concatenated(list(map(own_kind, column)), axis) for column in _columns(values)]


def pack(sequences: Sequence[Any], **_: Any) -> list[Link]:
    sources = _arrays_in(list(sequences))
    return [Link(sources, _end_to_end(sources))]


def pad(
    x: Any,
    value: Any = 0,
    *,
    max_length: int | None = None,
    side: Any = "right",
    time_major: bool = False,
    **_: Any,
) -> list[Link]:
    x, fill = own_kind(x), elements_of(value)
    if isinstance(x, tm.LoDTensor):
        sources, lengths = [elements_of(x)], tm.assign(x.lengths, framework="torch")
    else:
        sources, lengths = _arrays_in(list(x)), torch.tensor(list(map(len, x)), dtype=torch.int64)
    to_sources, fill_shape = _end_to_end(sources), fill.shape if requires_grad(fill) else None

    def transpose(grad: Array, lengths: Array) -> list[Array | None]:
        lengths = lengths.to(grad.device)
        kept = lengths if max_length is None else lengths.clamp(max=max_length)
        padded = tm.Padded(grad, kept, side, time_major)
        steps = padded.unpad()
        rows = steps.data
        if max_length is not None:
            starts = (lengths.cumsum(0) - lengths).repeat_interleave(kept)
            shape = (int(lengths.sum()), *rows.shape[1:])
            rows = _added_into_zeros(rows, [starts + steps.positions()], shape)
        if fill_shape is None:
            return [*to_sources(rows), None]
        wide = converted(grad, work_dtype([grad]), grad.device)
        return [*to_sources(rows), wide[~padded.mask()].sum_to_size(fill_shape)]

    return [Link([*sources, fill], transpose, [lengths])]


def unpad(
    data: Any, lengths: Any, *, side: Any = "right", time_major: bool = False, **_: Any
) -> list[Link]:
    source = elements_of(data)
    width = source.shape[0 if time_major else 1]

    def transpose(grad: Array, lengths: Array) -> list[Array]:
        steps = tm.LoDTensor(grad, lengths.to(grad.device))
        return [tm.pad(steps, length=width, side=side, time_major=time_major).data]

    return [Link([source], transpose, [_kept(lengths, source.device)])]


def _after_backward(callback: Callable[[], None]) -> None:
    """Queued twice, so as to follow the callback in which DDP waits for its own use of `.grad`."""
    queue = torch.autograd.Variable._execution_engine.queue_callback
    queue(lambda: queue(callback))


def _restore_coalesced(table: Callable[[], Array], rows: Array) -> None:
    """Autograd forgets that a gradient is coalesced when it keeps it as `.grad` without a copy."""
    leaf = table()
    grad = leaf.grad if leaf is not None and leaf.is_leaf else None
    if grad is not None and grad.is_sparse and grad._indices().data_ptr() == rows.data_ptr():
        grad._coalesced_(True)


def lookup(table: Any, ids: Any, *, reduce: Any = "sum", **options: Any) -> list[Link]:
    source, checking = elements_of(table), _checking(options)
    shape, dtype, device = source.shape, source.dtype, source.device
    table_reference = weakref.ref(source)
    # Few of torch's operators can pass a sparse gradient on.
    is_computed = not source.is_leaf

    def transpose(grad: Array, members: Array, offsets: Array) -> list[Array]:
        grad = grad.to(device)
        bags = tm.LoDTensor(members, offsets=offsets)
        with torch.no_grad():
            merged = tm.lookup_grad(
                grad, bags, shape[0], reduce=reduce, dtype=dtype, casting="unsafe", **checking
            )

        def look_up_again(rows_grad: Array, rows: Array, members: Array, offsets: Array) -> Any:
            places = tm.LoDTensor(torch.searchsorted(rows, members), offsets=offsets)
            return [tm.lookup(rows_grad, places, reduce=reduce, **checking)]

        value = attach(merged.value, Link([grad], look_up_again, [merged.rows, members, offsets]))
        _after_backward(functools.partial(_restore_coalesced, table_reference, merged.rows))
        sparse = torch.sparse_coo_tensor(
            merged.rows[None], value, shape, is_coalesced=True, check_invariants=False
        )
        return [sparse.to_dense() if is_computed else sparse]

    bags = tm.pack(ids) if isinstance(ids, list | tuple) else own_kind(ids)
    return [Link([source], transpose, [_kept(bags.data, device), _kept(bags.offsets, device)])]
