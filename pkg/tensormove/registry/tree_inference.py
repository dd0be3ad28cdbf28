"""Applies a built-in rule to each leaf of its trees, as a real call does."""

import numbers
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from .._native.read.leaves import describe_value
from .._native.read.trees import TreeLayout
from ..dtypes import is_inexact
from ..rules.common import no_floating_leaf
from ..rules.joins import Path, unknown_key
from .context import StaticContext
from .desc import VarDesc
from .describing import describe_array, describe_leaf, is_plain, variables_in
from .schema import Schema

# What every slot holds at one place in the trees.
Leaves = dict[str, list[tuple[str, Any]]]
Names = Mapping[str, Sequence[str]]
# In these, a number is a leaf of its own. In the others, a list of numbers is an array.
_ELEMENTWISE = ("assign", "copy_to", "add_to", "lerp_to")
_COLLECTIONS = ("tuple", "lod_tensor_array")


def _item_of(array: VarDesc) -> VarDesc:
    kind = "lod_tensor" if array.lod_level else "tensor"
    return VarDesc(kind, array.shape, array.dtype, array.lod_level)


class _LeafInference:
    def __init__(self, schema: Schema, attrs: dict[str, Any], output_names: Names | None) -> None:
        self.schema, self.attrs, self.output_names = schema, attrs, output_names
        self.has_floating_leaf = self.has_met_collection = False

    def _error(self, kind: type[Exception], name: str, message: str) -> Exception:
        return kind(f"{self.schema.name}: {name}: {message}")

    def _mapped(self, leaves: Leaves, change: Callable[[VarDesc], VarDesc]) -> Leaves:
        return {
            slot: [(name, x if is_plain(x) else change(x)) for name, x in variables]
            if slot in self.schema.trees
            else variables
            for slot, variables in leaves.items()
        }

    def outputs(self, leaves: Leaves, path: Path | None) -> list[Any]:
        """The variables of the operator's one output slot."""
        paired = [each for slot in self.schema.trees for each in leaves.get(slot, ())]
        first = paired[0][1]
        is_join = self.schema.trees[0] in self.schema.lists
        if self.schema.name == "collate" and (first is None or isinstance(first, str)):
            return [[value for _, value in paired]]
        if is_plain(first) and not is_join:
            return self._plain(paired)
        if isinstance(first, VarDesc) and first.kind in _COLLECTIONS:
            return self._collection(leaves, paired, path or ())
        if "dst" in leaves and isinstance(leaves["src"][0][1], numbers.Number):
            # A number stands for a value just like the destination, but for its dtype.
            name, number = leaves["src"][0]
            dtype = describe_value(number, self.schema.name, first.dtype, name).dtype
            shape = () if "index" in leaves else first.shape
            leaves = {**leaves, "src": [(name, VarDesc(first.kind, shape, dtype, first.lod_level))]}
        inputs = {
            slot: [(name, describe_array(x, self.schema.name, name)) for name, x in variables]
            for slot, variables in leaves.items()
        }
        found = StaticContext(self.schema, inputs, self.attrs, self.output_names, path)._describe()
        self.has_floating_leaf |= any(d.dtype is None or is_inexact(d.dtype) for d in found["out"])
        return found["out"]

    def _plain(self, paired: list[tuple[str, Any]]) -> list[Any]:
        (name, first), *others = paired
        if self.schema.name not in _ELEMENTWISE:
            raise self._error(TypeError, name, f"expected an array, got {first!r}")
        if any(isinstance(other, VarDesc) or other != first for _, other in others):
            raise self._error(ValueError, name, f"{first!r} cannot be written")
        return [first]

    def _collection(self, leaves: Leaves, paired: list[tuple[str, Any]], path: Path) -> list[Any]:
        first = paired[0][1]
        self.has_met_collection = True
        for name, other in paired:
            if not is_plain(other) and (
                other.kind != first.kind or len(other.items) != len(first.items)
            ):
                raise self._error(TypeError, name, f"expected a {first}, got a {other}")
        if first.kind == "lod_tensor_array":
            items = self.outputs(self._mapped(leaves, _item_of), path)
            return [VarDesc(first.kind, each.shape, each.dtype, each.lod_level) for each in items]
        columns = []
        for at, item in enumerate(first.items):
            if item.shape == () and self.schema.name == "assign":
                # A scalar passes through, and its description is that of a 0-d tensor.
                columns.append([item if self.attrs["dtype"] is None else VarDesc("tensor", ())])
            else:
                items_at = self._mapped(leaves, lambda each, at=at: each.items[at])  # type: ignore[misc]
                columns.append(self.outputs(items_at, (*path, at)))
        return [VarDesc("tuple", items=row) for row in zip(*columns, strict=True)] or [first]


def _column(
    schema: Schema, tree: TreeLayout, slot: str, variable: tuple[str, Any], names: Names
) -> list[tuple[str, Any]]:
    """What a variable contributes to each leaf of the leading tree."""
    name, value = variable
    paths = tree.paths()
    if slot not in schema.trees:
        return [(name, describe_array(value, schema.name, name))] * len(paths)
    fills = slot == "src" and schema.trees[0] == "dst" and isinstance(value, numbers.Number)
    values = [value] * len(paths) if fills else tree.match(value, name)
    labels: Sequence[str] = [name + path for path in paths]
    if slot not in schema.lists and len(names.get(slot, ())) == len(paths):
        labels = names[slot]
    return [
        (label, describe_leaf(x, schema.name, label))
        for label, x in zip(labels, values, strict=True)
    ]


def infer_trees(
    schema: Schema,
    arguments: Mapping[str, Any],
    attrs: dict[str, Any],
    names: Names,
    output_names: Names | None,
) -> Any:
    """The tree of descriptions of the output; a list of such trees if the output is a list."""
    variables = {
        slot: [(slot, value)]
        if slot in schema.trees and slot not in schema.lists
        else variables_in(schema, slot, value, names)
        for slot, value in arguments.items()
    }
    leading = schema.trees[0]
    name, first = variables[leading][0]
    tree = TreeLayout(
        first,
        schema.name,
        name,
        schema.name not in _ELEMENTWISE and leading != "dst",
        collections_are_leaves=True,
    )
    unused = {*(attrs.get("pad") or ()), *attrs.get("ragged", ())} - set(tree.keys())
    if unused:
        raise unknown_key(unused)
    columns = {
        slot: [_column(schema, tree, slot, each, names) for each in found]
        for slot, found in variables.items()
    }
    gives_list = "out" in schema.lists
    inference = _LeafInference(schema, attrs, output_names if gives_list else None)
    results = [
        inference.outputs(
            {slot: [column[at] for column in found] for slot, found in columns.items()},
            None if tree.is_lone else path,
        )
        for at, path in enumerate(tree.keys())
    ]
    is_scaled = attrs.get("scale") is not None or attrs.get("shift") is not None
    is_lone_array = tree.is_lone and not inference.has_met_collection and not is_plain(first)
    if is_scaled and not is_lone_array and not inference.has_floating_leaf:
        raise no_floating_leaf(schema.name)
    if gives_list:
        return [tree.rebuild(part) for part in zip(*results, strict=True)]
    return tree.rebuild(result[0] for result in results)


def infer_flatten(schema: Schema, value: Any, attrs: dict[str, Any]) -> dict[str, Any]:
    """The one rule that sees all of a tree's leaves at once."""
    tree = TreeLayout(value, schema.name, "tree", collections_are_leaves=True)
    names = [f"tree{path}" for path in tree.paths()]
    leaves = [
        (n, describe_leaf(x, schema.name, n)) for n, x in zip(names, tree.leaves(), strict=True)
    ]
    arrays = [(name, leaf) for name, leaf in leaves if isinstance(leaf, VarDesc)]
    is_lone = tree.is_lone and not any(leaf.kind in _COLLECTIONS for _, leaf in arrays)
    outputs = StaticContext(
        schema, {"tree": arrays}, attrs, path=None if is_lone else ()
    )._describe()
    converted = iter(outputs["tree"])
    results = [next(converted) if isinstance(leaf, VarDesc) else leaf for _, leaf in leaves]
    return {"buffer": outputs["buffer"][0], "tree": tree.rebuild(results)}
