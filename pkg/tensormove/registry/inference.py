"""`describe` and `infer`: asking the rules about values that need not exist."""

import functools
import numbers
from collections import namedtuple
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .._native.read.leaves import describe_value
from .._native.read.trees import TreeLayout
from ..dtypes import is_inexact
from ..rules.common import no_floating_leaf
from ..rules.joins import unknown_key
from ..values.arrays import as_array
from ..values.collections import LoDTensorArray, Variable
from .context import StaticContext
from .desc import VarDesc
from .schema import Schema, schema_of

# For each slot, its variables: a name, and a description or a value.
Leaves = dict[str, list[tuple[str, Any]]]


def _is_plain(value: object) -> bool:
    return value is None or isinstance(value, str | numbers.Number | np.generic)


def _describe_array(array: LoDTensorArray) -> VarDesc:
    items = [describe_value(item, "describe") for item in array]
    dtypes = {item.dtype for item in items}
    dtype = dtypes.pop() if len(dtypes) == 1 else None
    if len({(len(item.shape), item.lod_level) for item in items}) != 1:
        return VarDesc("lod_tensor_array", None, dtype)
    axes = zip(*(item.shape for item in items), strict=True)
    shape = [extents[0] if len(set(extents)) == 1 else -1 for extents in axes]
    return VarDesc("lod_tensor_array", shape, dtype, items[0].lod_level)


def describe_leaf(value: Any, operator: str) -> Any:
    if isinstance(value, VarDesc):
        return value
    if isinstance(value, Variable):
        return describe(value.get())
    if isinstance(value, LoDTensorArray):
        return _describe_array(value)
    if hasattr(value, "descs"):
        return VarDesc("tuple", items=value.descs)
    return describe_value(value, operator)


def describe(value: Any) -> Any:
    """A value's `VarDesc`; for a tree, the same tree of them. Strings and None give None."""
    tree = TreeLayout(value, "describe", "value", collections_are_leaves=True)
    return tree.rebuild(describe_leaf(leaf, "describe") for leaf in tree.leaves())


def _item_of(array: VarDesc) -> VarDesc:
    kind = "lod_tensor" if array.lod_level else "tensor"
    return VarDesc(kind, array.shape, array.dtype, array.lod_level)


class _TreeInference:
    """Applies a built-in rule to each leaf of its trees, as a real call does."""

    def __init__(self, schema: Schema, attrs: dict[str, Any], counts: Any) -> None:
        self.schema, self.attrs, self.output_names = schema, attrs, counts
        self.has_floating_leaf = False

    def _mapped(self, leaves: Leaves, change: Any) -> Leaves:
        return {
            slot: [(name, change(value)) for name, value in variables]
            if slot in self.schema.trees
            else variables
            for slot, variables in leaves.items()
        }

    def leaf(self, leaves: Leaves, path: tuple[Any, ...] | None) -> list[Any]:
        """The variables of the one output, for one place in the trees."""
        paired = [each for slot in self.schema.trees for each in leaves.get(slot, ())]
        name, first = paired[0]
        if self.schema.trees[0] in self.schema.lists:
            if self.schema.name == "collate" and (first is None or isinstance(first, str)):
                return [[value for _, value in paired]]
            leaves = self._mapped(leaves, lambda each: describe_leaf(each, self.schema.name))
        elif _is_plain(first):
            return self._plain(name, first, paired)
        if isinstance(first, VarDesc) and first.kind in ("tuple", "lod_tensor_array"):
            return self._collection(leaves, first, paired, path or ())
        if "dst" in leaves and isinstance(leaves["src"][0][1], numbers.Number | np.generic):
            # A number stands for a value just like the destination, but for its dtype.
            name, number = leaves["src"][0]
            dtype = describe_value(number, self.schema.name, first.dtype).dtype
            shape = first.shape if "index" not in leaves else ()
            leaves = {**leaves, "src": [(name, VarDesc(first.kind, shape, dtype, first.lod_level))]}
        for name, value in (each for variables in leaves.values() for each in variables):
            if not isinstance(value, VarDesc):
                raise TypeError(f"{self.schema.name}: {name}: expected an array, got {value!r}")
        context = StaticContext(self.schema, leaves, self.attrs, self.output_names, path)
        outputs = context._describe()["out"]
        self.has_floating_leaf |= any(d.dtype is None or is_inexact(d.dtype) for d in outputs)
        return outputs

    def _plain(self, name: str, first: Any, paired: list[tuple[str, Any]]) -> list[Any]:
        if self.schema.name != "assign" and self.schema.trees[0] != "dst":
            raise TypeError(f"{self.schema.name}: {name}: expected an array, got {first!r}")
        if any(isinstance(other, VarDesc) or other != first for _, other in paired[1:]):
            raise ValueError(f"{self.schema.name}: {name}: {first!r} cannot be written")
        return [first]

    def _collection(
        self, leaves: Leaves, first: VarDesc, paired: list[tuple[str, Any]], path: tuple[Any, ...]
    ) -> list[Any]:
        for name, other in paired:
            if not _is_plain(other) and (other.kind, len(other.items)) != (
                first.kind,
                len(first.items),
            ):
                raise TypeError(f"{self.schema.name}: {name}: expected a {first}, got a {other}")
        if first.kind == "lod_tensor_array":
            items = self._mapped(leaves, lambda each: each if _is_plain(each) else _item_of(each))
            return [
                VarDesc(first.kind, each.shape, each.dtype, each.lod_level)
                for each in self.leaf(items, path)
            ]
        columns = []
        for at, item in enumerate(first.items):
            items = self._mapped(leaves, lambda x, at=at: x if _is_plain(x) else x.items[at])
            results = self.leaf(items, (*path, at))
            # A scalar passes through unconverted, and its description is that of a 0-d tensor.
            is_vague = item.shape == () and results[0].dtype != item.dtype
            columns.append([VarDesc("tensor", ())] if is_vague else results)
        return [VarDesc("tuple", items=row) for row in zip(*columns, strict=True)] or [first]


def _described(value: Any, operator: str) -> Any:
    if _is_plain(value):
        return value
    return describe_leaf(np.asarray(value) if isinstance(value, list | range) else value, operator)


def _variables(schema: Schema, slot: str, value: Any, names: Any) -> list[tuple[str, Any]]:
    """The variables in a slot: one, or those of a list."""
    is_list = isinstance(value, list | tuple) and (
        slot in schema.lists
        or (schema.name, slot) == ("pad", "x")
        or (slot == "index" and isinstance(value, tuple))
        or any(not _is_plain(each) and type(each) is not list for each in value)
    )
    if slot in schema.lists and slot in schema.trees and not is_list:
        raise TypeError(f"{schema.name}: {slot}: expected a list, got {type(value).__qualname__}")
    values = value if is_list else [value]
    labels = [f"{slot}[{at}]" for at in range(len(values))] if is_list else [slot]
    return list(zip(names.get(slot, labels), values, strict=True))


def _plain_variables(
    schema: Schema, slot: str, value: Any, names: Any
) -> Sequence[tuple[str, Any]]:
    """The described variables of an operator that takes no trees."""
    variables = _variables(schema, slot, value, names)
    described = [(name, _array_desc(each, schema.name, name)) for name, each in variables]
    if not described and schema.is_builtin:
        raise ValueError(f"{schema.name}: {slot}: expected at least one value, got none")
    is_lone = len(variables) == 1 and variables[0][1] is value
    return tuple(described) if is_lone else described


def _array_desc(value: Any, operator: str, name: str) -> VarDesc:
    if operator == "pack" and isinstance(value, list) and not all(map(_is_plain, value)):
        raise TypeError(f"pack: {name}: only a flat list of sequences can be inferred")
    desc = describe_leaf(as_array(value), operator)
    if not isinstance(desc, VarDesc):
        raise TypeError(f"{operator}: {name}: expected an array, got {value!r}")
    return desc


def _infer_trees(
    schema: Schema, arguments: Mapping[str, Any], attrs: dict[str, Any], names: Any, outputs: Any
) -> Any:
    variables = {
        slot: [(slot, value)]
        if slot in schema.trees and slot not in schema.lists
        else _variables(schema, slot, value, names)
        for slot, value in arguments.items()
    }
    leading = schema.trees[0]
    if not variables[leading]:
        raise ValueError(f"{schema.name}: {leading}: expected at least one value, got none")
    name, first = variables[leading][0]
    tree = TreeLayout(
        first, schema.name, name, leading in schema.lists, collections_are_leaves=True
    )
    paths = tree.paths()

    def column(slot: str, name: str, value: Any) -> list[tuple[str, Any]]:
        if slot not in schema.trees:
            return [(name, _array_desc(value, schema.name, name))] * len(paths)
        fills = slot == "src" and leading == "dst" and isinstance(value, numbers.Number)
        values = [value] * len(paths) if fills else tree.match(value, name)
        labels = [name + path for path in paths]
        if slot not in schema.lists and len(names.get(slot, ())) == len(paths):
            labels = names[slot]
        return [
            (label, _described(x, schema.name)) for label, x in zip(labels, values, strict=True)
        ]

    columns = {slot: [column(slot, *each) for each in found] for slot, found in variables.items()}
    has_list = "out" in schema.lists
    inference = _TreeInference(schema, attrs, outputs if has_list else None)
    results = [
        inference.leaf(
            {slot: [each[at] for each in found] for slot, found in columns.items()},
            None if tree.is_lone else keys,
        )
        for at, keys in enumerate(tree.keys())
    ]
    unused = {*(attrs.get("pad") or ()), *attrs.get("ragged", ())} - set(tree.keys())
    if unused:
        raise unknown_key(unused)
    is_scaled = attrs.get("scale") is not None or attrs.get("shift") is not None
    is_lone = tree.is_lone and getattr(results[0][0] if results[0] else None, "kind", "") not in (
        "tuple",
        "lod_tensor_array",
    )
    if is_scaled and not is_lone and not inference.has_floating_leaf:
        raise no_floating_leaf(schema.name)
    if has_list:
        return [tree.rebuild(part) for part in zip(*results, strict=True)]
    return tree.rebuild(result[0] for result in results)


def _infer_flatten(schema: Schema, value: Any, attrs: dict[str, Any]) -> dict[str, Any]:
    """The one rule that sees all of a tree's leaves at once."""
    tree = TreeLayout(value, schema.name, "tree", collections_are_leaves=True)
    leaves = [_described(leaf, schema.name) for leaf in tree.leaves()]
    arrays = [
        (f"tree{path}", leaf)
        for path, leaf in zip(tree.paths(), leaves, strict=True)
        if isinstance(leaf, VarDesc)
    ]
    context = StaticContext(schema, {"tree": arrays}, attrs, path=None if tree.is_lone else ())
    outputs = context._describe()
    converted = iter(outputs["tree"])
    results = [next(converted) if isinstance(leaf, VarDesc) else leaf for leaf in leaves]
    return {"buffer": outputs["buffer"][0], "tree": tree.rebuild(results)}


def infer_outputs(
    schema: Schema,
    arguments: Mapping[str, Any],
    attrs: Mapping[str, Any],
    input_names: Mapping[str, Sequence[str]] | None = None,
    output_names: Mapping[str, Sequence[str]] | None = None,
) -> dict[str, Any]:
    """For each output slot, a description, or a list or tree of them."""
    checked = schema.checked_attrs(attrs)
    names = input_names or {}
    if schema.name == "flatten":
        return _infer_flatten(schema, arguments["tree"], checked)
    if schema.trees:
        return {"out": _infer_trees(schema, arguments, checked, names, output_names)}
    inputs = {
        slot: _plain_variables(schema, slot, value, names) for slot, value in arguments.items()
    }
    outputs = StaticContext(
        schema, inputs, checked, None if schema.is_builtin else output_names
    )._describe()
    return {slot: found[0] if len(found) == 1 else found for slot, found in outputs.items()}


@functools.cache
def _result_type(slots: tuple[str, ...]) -> Any:
    return namedtuple("Outputs", slots, rename=True)


def pack_outputs(outputs: dict[str, Any]) -> Any:
    """One output bare, and several as a named tuple."""
    if len(outputs) == 1:
        return next(iter(outputs.values()))
    return _result_type(tuple(outputs))(*outputs.values())


def infer(name: str, /, *args: Any, **kwargs: Any) -> Any:
    """Describes an operator's result, given `VarDesc`s (or values) in place of its inputs."""
    schema = schema_of(name)
    return pack_outputs(infer_outputs(schema, *schema.split_arguments(args, kwargs)))
