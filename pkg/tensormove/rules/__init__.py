"""The built-in operators' rules, a module for each family. Importing them registers them."""

from . import batches, copies, inplace, joins, sparse

__all__ = ["batches", "copies", "inplace", "joins", "sparse"]
