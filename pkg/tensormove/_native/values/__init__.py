"""Values that are compiled: the variant tuple, and the buffer args that kernels see."""
