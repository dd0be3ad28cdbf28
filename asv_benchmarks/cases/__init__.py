"""Every benchmark case, by name."""

from . import dense, permutations
from .case import CASES

__all__ = ["CASES", "dense", "permutations"]
