"""Every benchmark case, by name."""

from . import batch, collectives, dense, framework, loops, permutations, sparse
from .case import CASES

__all__ = ["CASES", "batch", "collectives", "dense", "framework", "loops", "permutations", "sparse"]
