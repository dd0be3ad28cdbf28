"""The compiled half of the package. Its sources are in `pyx/`."""
