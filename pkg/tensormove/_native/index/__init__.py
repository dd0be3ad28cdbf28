"""The index stage: check, scan and sort tables of offsets and indices."""
