from collections.abc import Hashable
from typing import Any

def read_destinations(tree: Any, operator: str) -> tuple[list[Any], Hashable | None]: ...
