from typing import Any

from ...dtypes import DType

def describe_value(
    value: Any, operator: str, target: DType | None = None, name: str = ""
) -> Any: ...
def layout_of(
    value: Any, operator: str, argument: str
) -> tuple[tuple[int, ...], DType, tuple[int, ...], int, str, str]: ...
