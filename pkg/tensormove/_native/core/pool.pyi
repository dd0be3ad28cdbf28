def memory_stats() -> dict[str, int]:
    """Bytes of the host pool that live results hold (`in_use`) and that await reuse (`cached`)."""

def empty_cache() -> None:
    """Gives the pool's cached memory back to the system."""
