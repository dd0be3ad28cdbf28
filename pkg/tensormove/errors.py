"""Errors that need a type of their own."""


class GradientError(ValueError):
    """An argument requires grad, and the operator would drop its gradient."""
