"""Benchmarks: `cases` defines them, `suite` gives them to asv, `compare` times the peers too."""
