"""The built-in operators' rules, a module for each family. Importing them registers them."""

from . import copies, inplace

__all__ = ["copies", "inplace"]
