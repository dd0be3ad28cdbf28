"""Descriptions of values that exist."""

import numbers
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .._native.read.leaves import describe_value
from .._native.read.nesting import array_of
from .._native.read.trees import TreeLayout
from .._native.values.variant import Tuple
from ..values.collections import LoDTensorArray, Variable
from .desc import VarDesc
from .schema import Schema

# A slot's variables, each a name and a description or a plain value: in a list if the caller gave
# a list, and otherwise in a tuple.
Variables = Sequence[tuple[str, Any]]


def is_plain(value: object) -> bool:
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


def describe_leaf(value: Any, operator: str, name: str) -> Any:
    """A leaf's description. A number, a string or None is its own."""
    if isinstance(value, VarDesc) or is_plain(value):
        return value
    if isinstance(value, Variable):
        return describe(value.get())
    if isinstance(value, LoDTensorArray):
        return _describe_array(value)
    if isinstance(value, Tuple):
        return VarDesc("tuple", items=value.descs)
    if isinstance(value, list | tuple | range):
        if len({array_of(item).shape for item in value}) > 1:
            raise TypeError(f"{operator}: {name}: pack an uneven list, or describe it")
        value = array_of(value, None if len(value) else np.int64)
    return describe_value(value, operator, None, name)


def describe_array(value: Any, operator: str, name: str) -> VarDesc:
    """The description of what must be an array. A number counts as one of no axes."""
    desc = describe_value(value, operator, None, name) if is_plain(value) else None
    desc = desc or describe_leaf(value, operator, name)
    if not isinstance(desc, VarDesc):
        raise TypeError(f"{operator}: {name}: expected an array, got {value!r}")
    return desc


def describe(value: Any) -> Any:
    """A value's `VarDesc`; for a tree, the same tree with its arrays replaced by theirs."""
    if isinstance(value, numbers.Number | np.generic):
        return describe_array(value, "describe", "value")
    tree = TreeLayout(value, "describe", "value", collections_are_leaves=True)
    leaves = zip(tree.leaves(), tree.paths(), strict=True)
    return tree.rebuild(describe_leaf(leaf, "describe", f"value{path}") for leaf, path in leaves)


def variables_in(
    schema: Schema, slot: str, value: Any, names: Mapping[str, Sequence[str]]
) -> Variables:
    """Names the variables in a slot, by `names` if that has the slot and else by position."""
    is_list = isinstance(value, list | tuple)
    # Where one array is expected, a list of numbers is that array.
    if (
        is_list
        and slot not in schema.lists
        and (slot not in schema.optional_lists or slot == "index")
    ):
        is_list = (slot == "index" and isinstance(value, tuple)) or not all(
            is_plain(item) or type(item) is list for item in value
        )
    takes_lists = not schema.is_builtin or slot in (*schema.lists, *schema.optional_lists)
    if (is_list and not takes_lists) or (slot in schema.lists and not is_list):
        expected = "one value" if is_list else "a list"
        raise TypeError(f"{schema.name}: {slot}: expected {expected}, got {type(value).__name__}")
    if not is_list:
        return ((names.get(slot, [slot])[0], value),)
    if not value and schema.is_builtin:
        raise ValueError(f"{schema.name}: {slot}: expected at least one value, got none")
    labels = names.get(slot) or [f"{slot}[{at}]" for at in range(len(value))]
    return list(zip(labels, value, strict=True))
