from ...cuda.context import PrimaryContext

def require_driver() -> None: ...
def empty_cache() -> None:
    """Waits for each GPU in use, and gives back the memory that is kept there for reuse."""

def primary_context(ordinal: int) -> PrimaryContext: ...
