"""What `torch.compile` traces in place of an operator. Dynamo must be able to follow all of it.

A call whose result's shape follows from its arguments' shapes becomes one node of the graph. Any
other breaks the graph, and runs as it does without compilation.
"""

from collections.abc import Iterator
from typing import Any

import torch

import tensormove as tm

from . import eager  # noqa: F401 - only what is loaded can be hidden
from .graph_ops import LEADING, add_node
from .opaque import hide_from_dynamo

hide_from_dynamo()

_CONSTANTS = (type(None), bool, int, float, str, torch.dtype, torch.device)


@torch.compiler.disable(reason="its result's shape depends on data, or it has no graph form")  # type: ignore[untyped-decorator]
def _run_eagerly(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return getattr(tm, name)(*args, **kwargs)


def _holds_only(value: Any, kinds: tuple[type, ...]) -> bool:
    if type(value) is dict:
        return all([type(key) in (str, int) for key in value]) and _holds_only(
            list(value.values()), kinds
        )
    if type(value) in (list, tuple):
        return len(value) > 0 and all([_holds_only(item, kinds) for item in value])
    if isinstance(value, torch.Tensor) and (value.layout is not torch.strided or value.is_nested):
        return False
    return isinstance(value, kinds)


def _is_flat_ragged(value: Any) -> bool:
    return (
        type(value) is tm.LoDTensor
        and len(value._structure) == 1
        and isinstance(value._elements, torch.Tensor)
    )


def _is_tensor_list(value: Any) -> bool:
    return (
        type(value) in (list, tuple)
        and all([isinstance(item, torch.Tensor) for item in value])
        and _holds_only(value, (torch.Tensor,))
    )


def _has_gradient(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and value.requires_grad and torch.is_grad_enabled()


def _has_graph_form(name: str, data: Any, options: dict[str, Any]) -> bool:
    indices: Any = options.get("index", options.get("ids"))
    others = [value for key, value in options.items() if key not in ("index", "ids")]
    if (
        options.get("out") is not None
        # A graph knows nothing of another stream, and would reuse memory that is busy there.
        or options.get("stream") is not None
        or options.get("keep_ties")
        or options.get("framework") not in (None, "torch")
        or any([_has_gradient(value) for value in others])
        or not all([torch.is_tensor(value) or _holds_only(value, _CONSTANTS) for value in others])
    ):
        return False
    if name == "pad":
        return _is_tensor_list(data) or (
            _is_flat_ragged(data) and options.get("length") is not None
        )
    if name == "pack":
        return _is_tensor_list(data)
    if name == "lookup":
        # Inductor fails on a sum of sparse gradients, as when a table is used twice.
        return (
            isinstance(data, torch.Tensor) and not _has_gradient(data) and _is_flat_ragged(indices)
        )
    if name == "take" and not _is_flat_ragged(indices) and type(indices) is not int:
        is_list = type(indices) is list and all([isinstance(item, int) for item in indices])
        is_list = is_list and len(indices) > 0
        if not (is_list or _is_tensor_list(indices if type(indices) is tuple else [indices])):
            return False
    return _holds_only(data, (torch.Tensor,))


def _encoded(value: Any, tensors: list[Any]) -> Any:
    """The value as nested tuples of constants, with its tensors moved to a list."""
    if isinstance(value, torch.Tensor):
        tensors.append(value)
        return ("tensor", len(tensors) - 1)
    if type(value) is tm.LoDTensor:
        return ("ragged", _encoded((value._elements, value._structure[0]), tensors))
    if type(value) is dict:
        return ("dict", _encoded(list(value.items()), tensors))
    if type(value) in (list, tuple):
        kind = "list" if type(value) is list else "tuple"
        return (kind, tuple([_encoded(item, tensors) for item in value]))
    return ("constant", value)


def _structured(cls: type, outputs: Iterator[Any], settings: tuple[Any, ...]) -> Any:
    value: Any = object.__new__(cls)
    value._elements, value._structure, value._settings = next(outputs), (next(outputs),), settings
    return value


def _mapped(tree: Any, function: Any) -> Any:
    if type(tree) is dict:
        return {key: _mapped(item, function) for key, item in tree.items()}
    if type(tree) in (list, tuple):
        return type(tree)([_mapped(item, function) for item in tree])
    return function(tree)


def _split(value: Any, sizes: Any, axis: int = 0, **conversion: Any) -> list[Any]:
    parts = [
        _mapped(value, lambda leaf, at=at: leaf.split_with_sizes(sizes, axis)[at])
        for at in range(len(sizes))
    ]
    if all([conversion.get(name) is None for name in ("dtype", "framework")]):
        return parts
    return [trace("assign", (part,), conversion) for part in parts]


def trace(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if name not in LEADING or not 0 < len(args) <= len(LEADING[name]):
        return _run_eagerly(name, args, kwargs)
    options = dict(zip(LEADING[name][1:], args[1:], strict=False), **kwargs)
    if not _has_graph_form(name, args[0], options):
        return _run_eagerly(name, args, kwargs)
    if name == "split":
        if not isinstance(options.get("sizes"), list | tuple) or options.get("device") is not None:
            return _run_eagerly(name, args, kwargs)
        return _split(args[0], **options)
    tensors: list[Any] = []
    recipe = _encoded({LEADING[name][0]: args[0], **options}, tensors)
    # A node's results are all on one device.
    if options.get("device") is None and any([x.device != tensors[0].device for x in tensors]):
        return _run_eagerly(name, args, kwargs)
    outputs = iter(add_node(name, recipe, tensors))
    if name == "pad":
        settings = (options.get("side", "right"), bool(options.get("time_major")))
        return _structured(tm.Padded, outputs, settings)
    if name == "pack":
        return _structured(tm.LoDTensor, outputs, ())
    tree = args[0][0] if name in ("concat", "stack") else args[0]
    if type(options.get("index")) is tm.LoDTensor:
        return _mapped(tree, lambda _: _structured(tm.LoDTensor, outputs, ()))
    return _mapped(tree, lambda _: next(outputs))
