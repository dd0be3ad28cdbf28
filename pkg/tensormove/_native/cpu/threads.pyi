def get_num_threads() -> int:
    """How many threads a large call uses. It is always 1 in a forked child."""

def set_num_threads(count: int | None) -> None:
    """Sets how many threads large calls use. `None` follows OpenMP and the CPU quota again."""
