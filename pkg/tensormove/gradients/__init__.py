"""PyTorch's gradients and compiled graphs. Only `stand_ins` loads before a torch tensor is met."""
