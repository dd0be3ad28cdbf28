from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

T = TypeVar("T")

def bind(operator: Callable[..., T], /, *args: Any, **kwargs: Any) -> partial[T]:
    """`functools.partial` for the `*_to` operators, which checks `dst` and `src` once."""
