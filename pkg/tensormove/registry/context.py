"""What a rule sees: its operator's inputs and attributes, and the outputs that it describes."""

import copy
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar, TypeAlias

from ..dtypes import DType, as_dtype
from .desc import KINDS, Shape, VarDesc, as_shape
from .schema import Schema, schema_of

# Holds the place of an output that nobody wants.
EMPTY_VAR = "@EMPTY@"

# For each slot, its variables: a name, and a value, or a `VarDesc` or its like.
# They are in a list if the caller gave a list, and otherwise in a tuple.
Inputs: TypeAlias = Mapping[str, Sequence[tuple[str, Any]]]


class Output:
    """What a rule has said so far about one output."""

    kind = "tensor"
    shape: Shape = None
    dtype: DType | None = None
    lod_level = 0
    # At run time, the input whose offsets or sparse pattern it shares.
    structure_of: Any = None

    def __init__(self, name: str, dtype: DType | None) -> None:
        self.name = name
        self.dtype = dtype


class InferContext:
    """The interface between a rule and whoever asks it, before the data exists or with it.

    A slot holds a list of variables. A getter reads the first unless it is given an index; a
    setter with no index sets them all. An output has its first input's dtype until it is set.
    """

    is_runtime: ClassVar[bool]
    _set_as_lists: tuple[str, ...] = ()

    def __init__(
        self,
        schema: Schema,
        inputs: Inputs,
        attrs: dict[str, Any],
        outputs: Mapping[str, Sequence[str]] | None = None,
        path: tuple[Any, ...] | None = None,
    ) -> None:
        """Without `outputs`, each slot has one variable, or as many as `set_output_dims` gives."""
        self.attrs = attrs
        # The keys that lead to the leaf being inferred, if it is in a tree.
        self.path = path
        self._schema = schema
        self._inputs = inputs
        self._counts_are_open = outputs is None
        dtype = None
        for variables in inputs.values():
            if variables:
                dtype = variables[0][1].dtype
                break
        self._outputs: dict[str, list[Output]] = {}
        for slot in schema.outputs:
            if outputs is None:
                self._outputs[slot] = [Output(slot, dtype)]
            else:
                names = outputs.get(slot, (EMPTY_VAR,))
                self._outputs[slot] = [Output(name, dtype) for name in names]

    def error(
        self, kind: type[Exception], message: str, slot: str | None = None, index: int = 0
    ) -> Exception:
        """An exception that names the operator, and the input variable if a slot is given."""
        where = "" if slot is None else f"{self._inputs[slot][index][0]}: "
        return kind(f"{self._schema.name}: {where}{message}")

    def _variables(self, slot: str) -> Sequence[tuple[str, Any]]:
        if slot not in self._schema.inputs:
            raise self.error(ValueError, f"unknown input {slot!r}; it has {self._schema.inputs}")
        return self._inputs.get(slot, ())

    def _input(self, slot: str, index: int) -> Any:
        try:
            return self._inputs[slot][index][1]
        except LookupError:
            count = len(self._variables(slot))
        raise self.error(IndexError, f"input {slot!r} has {count} variables, so no index {index}")

    def _targets(self, slot: str, index: int | None = None) -> list[Output]:
        outputs = self._outputs.get(slot)
        if outputs is None:
            raise self.error(ValueError, f"unknown output {slot!r}; it has {self._schema.outputs}")
        if index is None:
            return outputs
        if not 0 <= index < len(outputs):
            raise self.error(
                IndexError, f"output {slot!r} has {len(outputs)} variables, so no index {index}"
            )
        return [outputs[index]]

    def has_input(self, slot: str) -> bool:
        return bool(self._inputs.get(slot))

    def has_list(self, slot: str) -> bool:
        """Whether an input was given as a list, even of one variable."""
        return isinstance(self._inputs.get(slot), list)

    def has_output(self, slot: str) -> bool:
        return any(output.name != EMPTY_VAR for output in self._outputs.get(slot, ()))

    def inputs(self, slot: str) -> list[str]:
        return [name for name, _ in self._variables(slot)]

    def outputs(self, slot: str) -> list[str]:
        return [output.name for output in self._targets(slot)]

    def input_dim(self, slot: str, index: int = 0) -> Any:
        """The shape, with -1 for an unknown extent; None if even the rank is unknown."""
        return self._input(slot, index).shape

    def input_dims(self, slot: str) -> list[Shape]:
        return [value.shape for _, value in self._variables(slot)]

    def input_kinds(self, slot: str) -> list[str]:
        return [value.kind for _, value in self._variables(slot)]

    def input_dtype(self, slot: str, index: int = 0) -> DType | None:
        dtype: DType | None = self._input(slot, index).dtype
        return dtype

    def input_lod_level(self, slot: str, index: int = 0) -> int:
        return int(self._input(slot, index).lod_level)

    def input_sequence_count(self, slot: str, index: int = 0) -> int:
        """How many innermost sequences a ragged input has; -1 before the data exists."""
        value = self._input(slot, index)
        if value.kind != "lod_tensor":
            raise self.error(TypeError, f"expected a lod_tensor, got a {value.kind}", slot, index)
        return -1 if isinstance(value, VarDesc) else len(value.sequence().offsets) - 1

    def output_kinds(self, slot: str) -> list[str]:
        return [output.kind for output in self._targets(slot)]

    def set_output_dim(
        self, slot: str, shape: Iterable[int] | None, index: int | None = None
    ) -> None:
        try:
            shape = as_shape(shape)
        except ValueError as error:
            raise self.error(ValueError, f"output {slot!r}: {error}") from None
        for output in self._targets(slot, index):
            output.shape = shape

    def set_output_dims(self, slot: str, shapes: Sequence[Iterable[int] | None]) -> None:
        """Sets one shape for each name in the slot, `EMPTY_VAR` included."""
        outputs = self._targets(slot)
        self._set_as_lists += (slot,)
        if self._counts_are_open and len(outputs) == 1:
            outputs[:] = [copy.copy(outputs[0]) for _ in shapes]
        if len(shapes) != len(outputs):
            raise self.error(
                ValueError,
                f"output {slot!r} has {len(outputs)} variables, {self.outputs(slot)}, "
                f"but there are {len(shapes)} shapes",
            )
        for index, shape in enumerate(shapes):
            self.set_output_dim(slot, shape, index)

    def set_output_dtype(self, slot: str, dtype: object, index: int | None = None) -> None:
        for output in self._targets(slot, index):
            output.dtype = None if dtype is None else as_dtype(dtype)

    def set_output_kind(self, slot: str, kind: str, index: int | None = None) -> None:
        if kind not in KINDS:
            raise self.error(ValueError, f"expected a kind among {KINDS}, got {kind!r}")
        for output in self._targets(slot, index):
            output.kind = kind

    def set_output_lod_level(self, slot: str, level: int, index: int | None = None) -> None:
        """Sets the depth. A dense output with a depth becomes ragged."""
        for output in self._targets(slot, index):
            output.lod_level = level
            if level and output.kind == "tensor":
                output.kind = "lod_tensor"

    def share_dim(
        self, source: str, slot: str, source_index: int = 0, index: int | None = None
    ) -> None:
        """Gives an output an input's shape."""
        shape = self._input(source, source_index).shape
        for output in self._targets(slot, index):
            output.shape = shape

    def share_lod(
        self, source: str, slot: str, source_index: int = 0, index: int | None = None
    ) -> None:
        """Gives an output an input's kind and depth, and at run time its offsets or pattern."""
        value = self._input(source, source_index)
        for output in self._targets(slot, index):
            output.kind, output.lod_level = value.kind, value.lod_level

    def _infer(self) -> dict[str, list[Output]]:
        self._schema.rule(self)
        return self._outputs


class StaticContext(InferContext):
    """Infers from descriptions, in which anything may be unknown."""

    is_runtime = False

    def _describe(self) -> dict[str, list[VarDesc]]:
        outputs = self._infer()
        try:
            return {
                slot: [VarDesc(each.kind, each.shape, each.dtype, each.lod_level) for each in found]
                for slot, found in outputs.items()
            }
        except ValueError as error:
            raise self.error(ValueError, str(error)) from None


class RuntimeContext(InferContext):
    """Infers from the arguments of a real call."""

    is_runtime = True

    def share_lod(
        self, source: str, slot: str, source_index: int = 0, index: int | None = None
    ) -> None:
        super().share_lod(source, slot, source_index, index)
        for output in self._targets(slot, index):
            output.structure_of = self._input(source, source_index)


def check_call(name: str, inputs: Inputs, attrs: Mapping[str, Any], in_tree: bool) -> DType | None:
    """Runs a built-in rule for one leaf of a real call, and returns its first output's dtype."""
    schema = schema_of(name)
    known = {attr: value for attr, value in attrs.items() if attr in schema.attrs}
    context = RuntimeContext(
        schema, inputs, schema.checked_attrs(known), path=() if in_tree else None
    )
    first = context._infer()[schema.outputs[0]]
    return first[0].dtype if first else context.input_dtype(schema.inputs[0])
