"""Our own dense arrays as results."""

from ..values.tensor import Tensor

# Takes a NumPy array, or its counterpart on a GPU.
from_numpy = Tensor._over
