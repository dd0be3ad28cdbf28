"""The result of `flatten`."""

from typing import Any, NamedTuple


class Flat(NamedTuple):
    """One 1-D buffer, and a tree whose leaves are views of it."""

    buffer: Any
    tree: Any
