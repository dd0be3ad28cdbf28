"""Hands a call over to the gradient layer once it has met a tensor that requires grad."""

import functools

from cpython.iterator cimport PyIter_Check

from tensormove.errors import GradientError

from ..read.trees cimport listed


def differentiable(native):
    """Decorates an entry point, which must read all its arguments before it writes anything."""
    cdef str leading = native.__code__.co_varnames[0]

    @functools.wraps(native)
    def operator(*args, **kwargs):
        # An iterator would be spent by the first attempt.
        if args and PyIter_Check(args[0]):
            args = (listed(args[0]), *args[1:])
        elif not args and leading in kwargs:
            kwargs[leading] = listed(kwargs[leading])
        try:
            return native(*args, **kwargs)
        except GradientError:
            pass
        from tensormove.gradients.eager import call_with_gradients

        return call_with_gradients(native, args, kwargs)

    return operator
