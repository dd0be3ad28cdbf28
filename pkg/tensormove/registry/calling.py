"""`call`: running an operator by name. For a user's operator it infers, allocates and runs."""

import itertools
from collections.abc import Mapping, Sequence
from operator import attrgetter
from typing import Any

import numpy as np

from .._native.ops.copies import assign
from .._native.ops.inplace import add_to, copy_to
from .._native.plan.aliasing import may_overlap, note_write
from .._native.plan.results import new_array
from .._native.values.buffer_args import BufferArg, new_arg
from ..frameworks import adapter
from ..values.arrays import as_array, as_numpy, layout
from .context import EMPTY_VAR, Inputs, Output, RuntimeContext
from .desc import VarDesc
from .inference import pack_outputs
from .modes import ArgType
from .schema import Schema, schema_of

_VALUE = attrgetter("value")


def _allocate(operator: str, output: Output, framework: str, device: str) -> Any:
    shape, source = output.shape, output.structure_of
    if shape is None or -1 in shape or output.dtype is None:
        raise ValueError(
            f"{operator}: {output.name}: the rule must give a shape and a dtype when the data "
            f"exists, but gave {shape} and {output.dtype}"
        )
    if output.kind == "tensor":
        return new_array(shape, output.dtype, framework, operator, device)
    if source is None or (source.kind, source.lod_level) != (output.kind, output.lod_level):
        raise ValueError(
            f"{operator}: {output.name}: a {output.kind} output takes its structure from an "
            "input, through share_lod"
        )
    fixed_axes = 2 if source.kind == "sparse_matrix" else 1
    if shape[:fixed_axes] != source.shape[:fixed_axes]:
        raise ValueError(
            f"{operator}: {output.name}: shape {shape} does not fit the structure of an input "
            f"of shape {source.shape}"
        )
    value = source.value
    count = shape[0] if source.kind == "lod_tensor" else len(value._structure[-1])
    elements = new_array((count, *shape[fixed_axes:]), output.dtype, framework, operator, device)
    index_framework: Any = "numpy" if framework in ("jax", "tensormove") else framework
    if device != "cpu":
        index_framework = layout(elements).framework
    return value._like(elements, assign(value._structure, framework=index_framework, device=device))


def _elements(arg: BufferArg) -> Any:
    return getattr(arg.value, "_elements", arg.value)


def _to_jax(value: Any) -> Any:
    if hasattr(value, "_structure"):
        return value._like(_to_jax(value._elements), value._structure)
    return adapter("jax").from_numpy(value)


def _checked_destination(operator: str, output: Output, value: Any, mode: str) -> BufferArg:
    arg = new_arg(operator, "out", value, mode, False)
    expected = VarDesc(output.kind, output.shape, output.dtype, output.lod_level)
    found = VarDesc(arg.kind, arg.shape, arg.dtype, arg.lod_level)
    if not expected.agrees_with(found):
        raise expected.mismatch(found)(f"{operator}: out: expected {expected}, got {found}")
    if output.kind != "tensor" and output.structure_of is not None:
        ours, theirs = arg.value, output.structure_of.value
        pairs = zip(ours._structure, theirs._structure, strict=True)
        if ours._settings != theirs._settings or not all(
            np.array_equal(as_numpy(a), as_numpy(b)) for a, b in pairs
        ):
            raise ValueError(f"{operator}: out: its {ours._structure_name} differ from the input's")
    note_write(_elements(arg), operator)
    return arg


def _apart(
    operator: str, name: str, arg: BufferArg, destinations: dict[str, list[BufferArg]]
) -> BufferArg:
    """An input that no write can reach: itself, or a copy."""
    source = _elements(arg)
    if source is not None and any(
        may_overlap(source, _elements(each)) for args in destinations.values() for each in args
    ):
        return new_arg(operator, name, assign(arg.value), "assign", True)
    return arg


def _bare(items: list[Any]) -> Any:
    return items[0] if len(items) == 1 else items


def _destinations(
    operator: str, outputs: dict[str, list[Output]], out: Mapping[str, Any], mode: str
) -> dict[str, list[BufferArg]]:
    destinations = {}
    for slot, given in out.items():
        values = given if isinstance(given, list) else [given]
        if len(values) != len(outputs[slot]):
            raise ValueError(f"{operator}: out: expected {len(outputs[slot])} values for {slot!r}")
        destinations[slot] = [
            _checked_destination(operator, output, value, mode)
            for output, value in zip(outputs[slot], values, strict=True)
        ]
    written = [_elements(arg) for args in destinations.values() for arg in args]
    if any(itertools.starmap(may_overlap, itertools.combinations(written, 2))):
        raise ValueError(f"{operator}: out: the destinations share elements")
    return destinations


def run_kernel(
    schema: Schema,
    variables: Inputs,
    attrs: dict[str, Any],
    output_names: Mapping[str, Sequence[str]] | None = None,
    out: Mapping[str, Any] | None = None,
    mode: str = "assign",
) -> dict[str, list[Any]]:
    """Runs a user's operator, and returns the values in each output slot.

    It is written with plain loops: each comprehension would add a tenth to a small call.
    """
    operator = schema.name
    inputs: dict[str, Sequence[tuple[str, BufferArg]]] = {}
    has_lists = False
    first = None
    for slot, found in variables.items():
        named = []
        for name, value in found:
            named.append((name, new_arg(operator, name, value, "assign", True)))
            first = first or named[0][1]
        has_lists |= type(found) is list
        inputs[slot] = named if type(found) is list else tuple(named)
    context = RuntimeContext(schema, inputs, attrs, output_names)
    outputs = context._infer()
    framework, device = (first.framework, first.device) if first else ("numpy", "cpu")
    kernel = schema.kernel_for(device.partition(":")[0], first.dtype if first else None)

    given = _destinations(operator, outputs, out, mode) if out else {}
    input_args, output_args, results = {}, {}, {}
    for slot, found in inputs.items():
        args = []
        for name, arg in found:
            args.append(_apart(operator, name, arg, given) if given else arg)
        input_args[slot] = args if type(found) is list else args[0]
    for slot, described in outputs.items():
        args = given.get(slot, [])
        # An unwanted output is scratch space, so that a kernel need not ask which are wanted.
        for output in () if args else described:
            if output.name != EMPTY_VAR or output.shape is not None:
                value = _allocate(operator, output, framework, device)
                args.append(new_arg(operator, slot, value, "assign", False))
        results[slot] = list(map(_VALUE, args))
        if has_lists and slot in context._set_as_lists:
            output_args[slot] = args
        elif args:
            output_args[slot] = _bare(args)

    kernel(input_args, output_args, **attrs)
    for slot in results.keys() - given.keys() if (framework, device) == ("jax", "cpu") else ():
        results[slot] = list(map(_to_jax, results[slot]))
    return results


def _named(slot: str, value: Any) -> Sequence[tuple[str, Any]]:
    if not isinstance(value, (list, tuple)):
        return ((slot, value),)
    if value and isinstance(value[0], int | float | complex | list):
        return ((slot, as_array(value)),)
    return [(f"{slot}[{at}]", each) for at, each in enumerate(value)]


def _by_slot(schema: Schema, out: Any) -> Mapping[str, Any]:
    if len(schema.outputs) == 1 and not isinstance(out, Mapping):
        return {schema.outputs[0]: out}
    if isinstance(out, tuple | list) and len(out) == len(schema.outputs):
        return dict(zip(schema.outputs, out, strict=True))
    if not isinstance(out, Mapping) or not set(out) <= set(schema.outputs):
        raise TypeError(f"{schema.name}: out: expected a value for each of {schema.outputs}")
    return out


def _call_builtin(schema: Schema, args: Any, kwargs: dict[str, Any], out: Any, mode: str) -> Any:
    if out is None:
        return schema.function(*args, **kwargs)
    if mode == "assign" and "out" in schema.optional:
        return schema.function(*args, out=out, **kwargs)
    write = copy_to if mode == "assign" else add_to
    shared = {name: kwargs[name] for name in ("casting", "stream") if name in kwargs}
    return write(out, schema.function(*args, **kwargs), **shared)


def call(name: str, /, *args: Any, out: Any = None, mode: str = "assign", **kwargs: Any) -> Any:
    """Runs an operator. With `out`, the result is assigned or added to it, as `mode` says."""
    schema = schema_of(name)
    if "mode" in schema.attrs:
        mode, kwargs["mode"] = "assign", mode
    if mode != "assign":
        if mode not in tuple(ArgType):
            raise ValueError(f"{name}: expected mode 'assign' or 'add', got {mode!r}")
        if out is None:
            raise ValueError(f"{name}: mode 'add' needs an `out` to add to")
    if schema.is_builtin:
        return _call_builtin(schema, args, kwargs, out, mode)
    variables, attrs = schema.split_arguments(args, kwargs)
    for slot, value in variables.items():
        variables[slot] = _named(slot, value)
    given = None if out is None else _by_slot(schema, out)
    results = run_kernel(schema, variables, schema.checked_attrs(attrs), None, given, mode)
    if len(results) == 1:
        return _bare(results.popitem()[1])
    return pack_outputs({slot: _bare(values) for slot, values in results.items()})
