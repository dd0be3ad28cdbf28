"""The GPU executor, its streams and memory, and transfers to and from the host."""
