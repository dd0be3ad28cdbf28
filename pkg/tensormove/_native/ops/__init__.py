"""Entry points of the operators, and their lowerings to moves."""
