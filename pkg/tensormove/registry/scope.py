"""`Scope`: variables by name."""

from collections.abc import Iterator
from typing import Any

from ..values.collections import UNSET, Variable


class Scope:
    """Maps names to variables. A child scope sees its parent's, and its own hide them."""

    def __init__(self, parent: "Scope | None" = None) -> None:
        self._parent = parent
        self._variables: dict[str, Variable] = {}

    def new_scope(self) -> "Scope":
        return Scope(self)

    def find_var(self, name: str) -> Variable | None:
        """The variable here or in the nearest ancestor that has one."""
        scope: Scope | None = self
        while scope is not None:
            if name in scope._variables:
                return scope._variables[name]
            scope = scope._parent
        return None

    def var(self, name: str) -> Variable:
        """This scope's own variable. A new one starts with the value that an ancestor has."""
        variable = self._variables.get(name)
        if variable is None:
            inherited = self.find_var(name)
            variable = self._variables[name] = Variable(inherited._value if inherited else UNSET)
        return variable

    def __getitem__(self, name: str) -> Any:
        """A variable's value."""
        variable = self.find_var(name)
        if variable is None:
            raise KeyError(name)
        if not variable.is_set():
            raise ValueError(f"the variable {name!r} is not set")
        return variable.get()

    def __setitem__(self, name: str, value: Any) -> None:
        self.var(name).set(value)

    def __contains__(self, name: str) -> bool:
        return self.find_var(name) is not None

    def __iter__(self) -> Iterator[str]:
        return iter(dict.fromkeys([*(self._parent or ()), *self._variables]))

    def __repr__(self) -> str:
        return f"Scope({', '.join(self)})"
