"""The types of the arguments that operators share."""

from collections.abc import Mapping
from typing import Any, Literal, TypeAlias

Casting: TypeAlias = Literal["same_kind", "unsafe"]
Framework: TypeAlias = Literal["numpy", "torch", "jax", "paddle", "tensormove", "cupy", "pycuda"]
Side: TypeAlias = Literal["left", "right"]
# A dtype or its name, or a mapping from source dtypes to target dtypes.
DTypeRequest: TypeAlias = Mapping[Any, Any] | object
# A number, or an array that broadcasts to the result.
Operand: TypeAlias = Any
# Integers: an array of any framework, a list or a range.
Indices: TypeAlias = Any
