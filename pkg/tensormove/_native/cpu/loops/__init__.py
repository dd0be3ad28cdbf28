"""Inner loops, compiled once for each instruction set."""
