"""Tells `torch.compile` what to trace in place of a compiled operator, without importing torch."""

from collections.abc import Callable
from typing import Any


def add_stand_in(operator: Callable[..., Any]) -> None:
    name = operator.__name__

    def stand_in(*args: Any, **kwargs: Any) -> Any:
        from .tracing import trace

        return trace(name, args, kwargs)

    # Dynamo's `substitute_in_graph` takes no Cython function, and would need torch imported first.
    # These two attributes, which it knows from TorchScript's wrappers, need neither.
    vars(operator).update({"__script_if_tracing_wrapper": True, "__original_fn": stand_in})
