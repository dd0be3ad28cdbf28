"""`infer`: asking the rules about values that need not exist."""

import functools
from collections import namedtuple
from collections.abc import Mapping
from typing import Any

from .context import StaticContext
from .describing import Variables, describe_array, variables_in
from .schema import Schema, schema_of
from .tree_inference import Names, infer_flatten, infer_trees


def _described(schema: Schema, slot: str, value: Any, names: Names) -> Variables:
    variables = variables_in(schema, slot, value, names)
    described = [(name, describe_array(each, schema.name, name)) for name, each in variables]
    for name, desc in described:
        if not schema.is_builtin and desc.kind in ("tuple", "lod_tensor_array"):
            raise TypeError(f"{schema.name}: {name}: a kernel cannot take a {desc.kind}")
    return described if isinstance(variables, list) else tuple(described)


def infer_outputs(
    schema: Schema,
    arguments: Mapping[str, Any],
    attrs: Mapping[str, Any],
    input_names: Names | None = None,
    output_names: Names | None = None,
) -> dict[str, Any]:
    """For each output slot, a description, or a list or tree of them."""
    checked, names = schema.checked_attrs(attrs), input_names or {}
    if schema.name == "flatten":
        return infer_flatten(schema, arguments["tree"], checked)
    if schema.trees:
        return {"out": infer_trees(schema, arguments, checked, names, output_names)}
    inputs = {slot: _described(schema, slot, value, names) for slot, value in arguments.items()}
    context = StaticContext(schema, inputs, checked, None if schema.is_builtin else output_names)
    return {slot: x[0] if len(x) == 1 else x for slot, x in context._describe().items()}


@functools.cache
def _result_type(slots: tuple[str, ...]) -> Any:
    return namedtuple("Outputs", slots, rename=True)


def pack_outputs(outputs: dict[str, Any]) -> Any:
    """One output bare, and several as a named tuple."""
    if len(outputs) == 1:
        return next(iter(outputs.values()))
    return _result_type(tuple(outputs))(*outputs.values())


def infer(name: str, /, *args: Any, **kwargs: Any) -> Any:
    """Describes an operator's result, given `VarDesc`s (or arrays) in place of its inputs."""
    schema = schema_of(name)
    return pack_outputs(infer_outputs(schema, *schema.split_arguments(args, kwargs)))
