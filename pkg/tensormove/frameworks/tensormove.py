"""Our own dense arrays as results."""

from ..values.tensor import Tensor

from_numpy = Tensor._over
