"""Benchmarks: `cases` defines them, `tracked` gives them to asv, `compare` times the peers too."""
