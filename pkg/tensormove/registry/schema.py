"""The registry: each operator's slots, attributes, rule and kernels."""

import importlib
import numbers
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias, TypeVar

from ..dtypes import DType, as_dtype

Rule: TypeAlias = Callable[[Any], None]
Kernel: TypeAlias = Callable[..., Any]
F = TypeVar("F", bound=Callable[..., Any])

DEVICES = ("cpu", "cuda")
_REQUIRED: Any = object()
_NUMBER_TYPES = {int: numbers.Integral, float: numbers.Real}


@dataclass(frozen=True)
class Attr:
    """An attribute of an operator. It is required unless it has a default.

    `check` is a type, or a function that returns the value to use or raises.
    """

    check: Callable[[Any], Any] | None = None
    default: Any = _REQUIRED

    def checked(self, value: Any) -> Any:
        check = self.check
        if check is None or type(value) is check or (value is None and self.default is None):
            return value
        if not isinstance(check, type):
            return check(value)
        if not isinstance(value, _NUMBER_TYPES.get(check, check)) or (
            isinstance(value, bool) and check in _NUMBER_TYPES
        ):
            raise TypeError(f"expected {check.__name__}, got {value!r}")
        return check(value) if check in _NUMBER_TYPES else value


def _as_attr(declared: Any) -> Attr:
    if isinstance(declared, Attr):
        return declared
    if isinstance(declared, type):
        return Attr(declared)
    return Attr(None if declared is None else type(declared), declared)


@dataclass
class Schema:
    name: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attrs: dict[str, Attr]
    rule: Rule
    # By device and by the first input's dtype; None stands for any dtype.
    kernels: dict[tuple[str, DType | None], Kernel] = field(default_factory=dict)

    # The rest is for built-in operators, whose kernel is the function of the same name.
    is_builtin: bool = False
    # Inputs that may be left out. They are passed by keyword.
    optional: tuple[str, ...] = ()
    # Inputs that take trees, which are paired, so that the rule sees one leaf of each at a time.
    trees: tuple[str, ...] = ()
    # Inputs and outputs that are lists.
    lists: tuple[str, ...] = ()
    # Inputs that are one value or a list of them.
    optional_lists: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        self.required = tuple(slot for slot in self.inputs if slot not in self.optional)
        self.positional = (*self.required, *self.attrs)
        self.defaults = {
            name: attr.default for name, attr in self.attrs.items() if attr.default is not _REQUIRED
        }

    @property
    def function(self) -> Kernel:
        function: Kernel = getattr(importlib.import_module("tensormove"), self.name)
        return function

    def split_arguments(
        self, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        """Sorts a call's arguments into inputs and attributes."""
        if len(args) > len(self.positional):
            raise TypeError(
                f"{self.name}: expected at most {len(self.positional)} arguments, got {len(args)}"
            )
        given = {}
        for position, value in enumerate(args):
            given[self.positional[position]] = value
        for name, value in kwargs.items():
            if name in given:
                raise TypeError(f"{self.name}: {name!r} is given twice")
            given[name] = value
        inputs = {}
        for slot in self.inputs:
            value = given.pop(slot, None)
            if value is not None:
                inputs[slot] = value
            elif slot not in self.optional:
                raise TypeError(f"{self.name}: the input {slot!r} is missing")
        return inputs, given

    def checked_attrs(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """Every attribute's value: the one given, checked, or else its default."""
        attrs = self.defaults.copy()
        for name, value in given.items():
            if name not in self.attrs:
                known = ", ".join(self.attrs) or "none"
                raise TypeError(f"{self.name}: unknown attribute {name!r}; it has {known}")
            try:
                attrs[name] = self.attrs[name].checked(value)
            except (TypeError, ValueError) as error:
                kind = TypeError if isinstance(error, TypeError) else ValueError
                raise kind(f"{self.name}: {name}: {error}") from None
        if len(attrs) < len(self.attrs):
            missing = next(name for name in self.attrs if name not in attrs)
            raise TypeError(f"{self.name}: the attribute {missing!r} is missing")
        return attrs

    def kernel_for(self, device: str, dtype: DType | None) -> Kernel:
        kernel = self.kernels.get((device, dtype)) or self.kernels.get((device, None))
        if kernel is None:
            existing = ", ".join(map(_kernel_name, self.kernels)) or "none"
            raise TypeError(
                f"{self.name}: no kernel for {_kernel_name((device, dtype))}; it has {existing}"
            )
        return kernel


def _kernel_name(key: tuple[str, DType | None]) -> str:
    device, dtype = key
    return f"{device} ({'any dtype' if dtype is None else dtype})"


_schemas: dict[str, Schema] = {}


def ops() -> list[str]:
    """The names of all registered operators."""
    return sorted(_schemas)


def schema_of(name: str) -> Schema:
    try:
        return _schemas[name]
    except KeyError:
        raise ValueError(f"unknown operator {name!r}; there are {', '.join(ops())}") from None


def _register(schema: Schema) -> None:
    if _schemas.setdefault(schema.name, schema) is not schema:
        raise ValueError(f"register_op: {schema.name!r} is already registered")


def register_op(
    name: str,
    *,
    inputs: Iterable[str],
    outputs: Iterable[str],
    attrs: Mapping[str, Any] | Iterable[str] = (),
) -> Callable[[F], F]:
    """Registers an operator, with the decorated function as its rule.

    `attrs` maps each name to a default, a type or an `Attr`; or it lists required names.
    """
    if isinstance(inputs, str) or isinstance(outputs, str) or isinstance(attrs, str):
        raise TypeError(f"register_op: {name}: expected lists of names, got a string")
    inputs, outputs = tuple(inputs), tuple(outputs)
    declared = attrs if isinstance(attrs, Mapping) else dict.fromkeys(attrs, Attr())
    for names in ((*inputs, *declared, "out", "mode"), outputs):
        repeated = [each for each in names if names.count(each) > 1]
        if repeated:
            raise ValueError(f"register_op: {name}: the name {repeated[0]!r} is taken")

    def decorate(rule: F) -> F:
        checked = {attr: _as_attr(each) for attr, each in declared.items()}
        _register(Schema(name, inputs, outputs, checked, rule))
        return rule

    return decorate


def builtin(
    inputs: tuple[str, ...],
    attrs: dict[str, Attr],
    outputs: tuple[str, ...] = ("out",),
    **traits: Any,
) -> Callable[[F], F]:
    """Registers the decorated rule for the built-in operator of the same name."""

    def decorate(rule: F) -> F:
        _register(Schema(rule.__name__, inputs, outputs, attrs, rule, is_builtin=True, **traits))
        return rule

    return decorate


def register_kernel(
    name: str, *, device: str = "cpu", dtypes: Iterable[object] | None = None
) -> Callable[[F], F]:
    """Registers the decorated function to run an operator on a device.

    With `dtypes`, it serves only calls whose first input has one of them.
    """
    schema = schema_of(name)
    if device not in DEVICES:
        raise ValueError(f"register_kernel: expected a device among {DEVICES}, got {device!r}")
    dtypes = [dtypes] if isinstance(dtypes, str) else dtypes
    keys = [(device, dtype) for dtype in ([None] if dtypes is None else map(as_dtype, dtypes))]

    def decorate(kernel: F) -> F:
        for key in keys:
            if schema.is_builtin or key in schema.kernels:
                raise ValueError(
                    f"register_kernel: {name} already has a kernel for {_kernel_name(key)}"
                )
        schema.kernels.update(dict.fromkeys(keys, kernel))
        return kernel

    return decorate
