"""Collectives for trees and for ragged and sparse values, on `torch.distributed`.

Every rank of the group must make the same calls in the same order. If their arguments do not go
together, or one rank's are refused, every rank raises and nothing is written.
"""

from .gathering import all_gather, all_reduce_rows
from .in_place import all_reduce, broadcast

__all__ = ["all_gather", "all_reduce", "all_reduce_rows", "broadcast"]
