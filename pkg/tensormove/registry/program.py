"""`Program`: a list of operators over named variables, checked as it is built."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from .._native.values.buffer_args import Declaration
from .._native.values.variant import Tuple
from ..values.collections import UNSET
from .calling import run_kernel
from .context import EMPTY_VAR
from .desc import VarDesc
from .describing import describe
from .inference import infer_outputs
from .schema import Schema, schema_of
from .scope import Scope

Slots: TypeAlias = Mapping[str, str | Sequence[str]]
# Reads its inputs from the running program's values, and adds its outputs to them.
Step: TypeAlias = Callable[[dict[str, Any]], None]


def _names(names: Any) -> list[str]:
    return list(names) if isinstance(names, list | tuple) else [names]


@dataclass(frozen=True)
class _Operation:
    schema: Schema
    # A slot that was given a list of names gets a list of values.
    inputs: dict[str, str | list[str]]
    outputs: dict[str, list[str]]
    attrs: dict[str, Any]
    results: dict[str, VarDesc]
    list_outputs: set[str]

    def compile(self) -> Step:
        return self._builtin_step() if self.schema.is_builtin else self._kernel_step()

    def _kernel_step(self) -> Step:
        attrs = self.schema.checked_attrs(self.attrs)

        def step(values: dict[str, Any]) -> None:
            variables = {
                slot: ((names, values[names]),)
                if isinstance(names, str)
                else [(name, values[name]) for name in names]
                for slot, names in self.inputs.items()
            }
            for slot, found in run_kernel(self.schema, variables, attrs, self.outputs).items():
                names = self.outputs[slot]
                if len(found) < len(names):
                    names = [name for name in names if name != EMPTY_VAR]
                values.update(zip(names, found, strict=False))

        return step

    def _builtin_step(self) -> Step:
        function = self.schema.function
        if self.attrs:
            function = functools.partial(function, **self.attrs)
        sources = list(self.inputs.values())
        is_plain = tuple(self.inputs) == self.schema.required and all(
            isinstance(source, str) for source in sources
        )
        is_bare = len(self.outputs) == 1
        if is_plain and is_bare and not self.list_outputs and len(sources) <= 2:
            return _short_step(function, sources, self.outputs["out"][0])
        targets = [(slot, names, slot in self.list_outputs) for slot, names in self.outputs.items()]
        inputs = list(self.inputs.items())

        def step(values: dict[str, Any]) -> None:
            arguments = {}
            for slot, source in inputs:
                if isinstance(source, str):
                    arguments[slot] = values[source]
                else:
                    found = [values[name] for name in source]
                    # As an index, a list would be one array.
                    arguments[slot] = tuple(found) if slot == "index" else found
            result = function(**arguments)
            for slot, names, is_list in targets:
                value = result if is_bare else getattr(result, slot)
                if is_list:
                    values.update(zip(names, value, strict=False))
                else:
                    values[names[0]] = value

        return step

    def __str__(self) -> str:
        def shown(names: str | list[str]) -> str:
            return names if isinstance(names, str) else f"[{', '.join(names)}]"

        arguments = [f"{slot}={shown(names)}" for slot, names in self.inputs.items()]
        arguments += [f"{name}={value!r}" for name, value in self.attrs.items()]
        targets = [name for names in self.outputs.values() for name in names]
        left = ", ".join("_" if name == EMPTY_VAR else name for name in targets)
        lines = [f"{left} = {self.schema.name}({', '.join(arguments)})"]
        return "\n".join(lines + [f"    {name}: {desc}" for name, desc in self.results.items()])


def _short_step(function: Callable[..., Any], sources: list[Any], target: str) -> Step:
    """The common shapes of call, without the loops of the general one."""
    first, second = sources[0], sources[-1]

    def unary(values: dict[str, Any]) -> None:
        values[target] = function(values[first])

    def binary(values: dict[str, Any]) -> None:
        values[target] = function(values[first], values[second])

    return unary if len(sources) == 1 else binary


class Program:
    """Operators in order. Each is inferred when it is appended, so mistakes show at once."""

    def __init__(self) -> None:
        self._declared: dict[str, VarDesc] = {}
        self._descs: dict[str, VarDesc] = {}
        self._operations: list[_Operation] = []
        self._steps: list[Step] = []
        # The variables that are read before they are written, and those that are written.
        self._feeds: dict[str, Declaration] = {}
        self._written: dict[str, None] = {}

    def declare(self, name: str, desc: VarDesc) -> None:
        """Describes a variable that the scope will provide."""
        if not isinstance(name, str) or not isinstance(desc, VarDesc):
            raise TypeError(f"declare: expected a name and a VarDesc, got {name!r} and {desc!r}")
        if name in self._descs or name == EMPTY_VAR:
            raise ValueError(f"declare: the name {name!r} is taken")
        self._declared[name] = self._descs[name] = desc

    def desc(self, name: str) -> VarDesc:
        """A variable's description after the last operator."""
        if name not in self._descs:
            raise ValueError(f"the program has no variable {name!r}")
        return self._descs[name]

    def _check_slots(self, schema: Schema, inputs: Slots, outputs: Slots) -> None:
        for role, given, known in [
            ("input", inputs, schema.inputs),
            ("output", outputs, schema.outputs),
        ]:
            for slot, names in given.items():
                if slot not in known:
                    raise ValueError(f"{schema.name}: unknown {role} {slot!r}; it has {known}")
                if not all(isinstance(name, str) for name in _names(names)):
                    raise TypeError(
                        f"{schema.name}: {slot}: expected variable names, got {names!r}"
                    )
        for slot in schema.required:
            if not inputs.get(slot):
                raise ValueError(f"{schema.name}: the input {slot!r} is missing")
        for slot, names in inputs.items():
            for name in _names(names):
                if name not in self._descs:
                    raise ValueError(
                        f"{schema.name}: {slot}: the variable {name!r} is not declared"
                    )
        targets = [
            name for names in outputs.values() for name in _names(names) if name != EMPTY_VAR
        ]
        for name in targets:
            if targets.count(name) > 1:
                raise ValueError(f"{schema.name}: the variable {name!r} is written twice")

    def _infer(
        self,
        schema: Schema,
        inputs: dict[str, str | list[str]],
        outputs: dict[str, list[str]],
        attrs: dict[str, Any],
    ) -> _Operation:
        arguments = {
            slot: self._descs[names] if isinstance(names, str) else [self._descs[n] for n in names]
            for slot, names in inputs.items()
        }
        input_names = {slot: _names(names) for slot, names in inputs.items()}
        inferred = infer_outputs(schema, arguments, attrs, input_names, outputs)
        results: dict[str, VarDesc] = {}
        for slot, names in outputs.items():
            descs = inferred[slot] if isinstance(inferred[slot], list) else [inferred[slot]]
            if len(descs) != len(names) and names != [EMPTY_VAR]:
                raise ValueError(
                    f"{schema.name}: output {slot!r} has {len(names)} variables, {names}, "
                    f"but there are {len(descs)} shapes"
                )
            results.update(zip(names, descs, strict=False))
        results.pop(EMPTY_VAR, None)
        for name, desc in results.items():
            declared = self._declared.get(name, desc)
            is_read = name in self._feeds or any(name in each for each in input_names.values())
            if not is_read and not declared.agrees_with(desc):
                raise ValueError(f"{schema.name}: {name}: declared as {declared}, but gets {desc}")
        lists = {slot for slot in outputs if isinstance(inferred[slot], list)}
        return _Operation(schema, inputs, outputs, attrs, results, lists)

    def append(
        self, name: str, /, inputs: Slots, outputs: Slots | None = None, **attrs: Any
    ) -> None:
        """Adds an operator. A slot takes a variable's name or a list of them.

        An output that is left out, or named `EMPTY_VAR`, is dropped.
        """
        schema = schema_of(name)
        self._check_slots(schema, inputs, outputs or {})
        for attr, value in attrs.items():
            if isinstance(value, VarDesc):
                raise TypeError(f"{name}: {attr}: an attribute needs a value, got {value!r}")
        sources: dict[str, str | list[str]] = {}
        for slot in (slot for slot in schema.inputs if slot in inputs):
            names = _names(inputs[slot])
            is_list = len(names) != 1 or slot in schema.lists
            sources[slot] = names if is_list else names[0]
        targets = {slot: _names((outputs or {}).get(slot, EMPTY_VAR)) for slot in schema.outputs}
        operation = self._infer(schema, sources, targets, attrs)

        self._steps.append(operation.compile())
        self._operations.append(operation)
        for source in (each for names in sources.values() for each in _names(names)):
            if source not in self._written:
                self._feeds[source] = Declaration(self._declared[source])
        self._written.update(dict.fromkeys(operation.results))
        self._descs.update(operation.results)

    def _check_feed(self, name: str, value: Any) -> None:
        if value is UNSET:
            raise ValueError(f"run: the variable {name!r} is not set")
        try:
            # A tuple's given descriptions are only claims, and a number is no array.
            found = describe([Tuple(value) if isinstance(value, Tuple) else value])[0]
        except (TypeError, ValueError) as error:
            raise type(error)(f"run: {name}: {error}") from None
        declared = self._declared[name]
        if not isinstance(found, VarDesc) or not declared.agrees_with(found):
            shown = found if isinstance(found, VarDesc) else type(value).__qualname__
            raise declared.mismatch(found)(
                f"run: {name}: declared as {declared}, but it is {shown}"
            )

    def run(self, scope: Scope) -> None:
        """Checks the scope's variables, runs the operators, and only then sets the outputs."""
        if not isinstance(scope, Scope):
            raise TypeError(f"run: expected a Scope, got {type(scope).__qualname__}")
        values = {}
        own = scope._variables
        for name, declaration in self._feeds.items():
            variable = own.get(name) or scope.find_var(name)
            value = values[name] = UNSET if variable is None else variable._value
            if not declaration.admits(value):
                self._check_feed(name, value)
        for step in self._steps:
            step(values)
        for name in self._written:
            (own.get(name) or scope.var(name))._value = values[name]

    def __getstate__(self) -> Any:
        calls = [(op.schema.name, op.inputs, op.outputs, op.attrs) for op in self._operations]
        return self._declared, calls

    def __setstate__(self, state: Any) -> None:
        Program.__init__(self)
        for name, desc in state[0].items():
            self.declare(name, desc)
        for name, inputs, outputs, attrs in state[1]:
            self.append(name, inputs, outputs, **attrs)

    def __len__(self) -> int:
        return len(self._operations)

    def __str__(self) -> str:
        declarations = [f"{name}: {desc}" for name, desc in self._declared.items()]
        return "\n".join([*declarations, *map(str, self._operations)])

    __repr__ = __str__
