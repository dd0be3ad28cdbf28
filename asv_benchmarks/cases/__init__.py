"""Every benchmark case, by name."""

from . import batch, dense, framework, permutations, sparse
from .case import CASES

__all__ = ["CASES", "batch", "dense", "framework", "permutations", "sparse"]
