"""Hands a call over to the gradient layer once it has met a tensor that requires grad."""

import functools

from cpython.iterator cimport PyIter_Check
from cpython.object cimport PyObject

from tensormove.errors import GradientError

from ..read.trees cimport listed

cdef extern from "Python.h":
    ctypedef struct PyTypeObject:
        Py_ssize_t tp_vectorcall_offset
        unsigned long tp_flags

    unsigned long Py_TPFLAGS_HAVE_VECTORCALL
    Py_ssize_t PyVectorcall_NARGS(size_t)
    object PyObject_Vectorcall(object, PyObject**, size_t, PyObject*)
    object PyVectorcall_Call(object, object, object)

cdef object call_with_gradients = None


cdef class differentiable:
    """Decorates an entry point, which must read all its arguments before it writes anything.

    It forwards by vectorcall, since `*args, **kwargs` would add up to half to a small call.
    """

    cdef void* vectorcall
    cdef object native
    cdef dict __dict__
    cdef object __weakref__

    def __cinit__(self, native):
        self.vectorcall, self.native = <void*>forward, native
        # Cython has no syntax for this slot.
        cdef PyTypeObject* cls = <PyTypeObject*>differentiable
        cls.tp_vectorcall_offset = <char*>&self.vectorcall - <char*><void*>self
        cls.tp_flags |= Py_TPFLAGS_HAVE_VECTORCALL
        functools.update_wrapper(self, native)

    def __call__(self, *args, **kwargs):
        return PyVectorcall_Call(self, args, kwargs)

    def __get__(self, _instance, _owner):
        """With this, `inspect` and `help` take it for a function."""
        return self

    def __reduce__(self):
        return self.__qualname__

    def __repr__(self):
        return repr(self.native)


cdef object forward(differentiable self, PyObject** values, size_t flagged_count, PyObject* names):
    global call_with_gradients
    cdef Py_ssize_t count = PyVectorcall_NARGS(flagged_count), at
    # An iterator would be spent by a first attempt.
    cdef bint is_attempted = count > 0 and not PyIter_Check(<object>values[0])
    if is_attempted:
        try:
            return PyObject_Vectorcall(self.native, values, flagged_count, names)
        except GradientError:
            pass
    args = [<object>values[at] for at in range(count)]
    kwargs = {}
    for at in range(0 if names == NULL else len(<tuple>names)):
        kwargs[(<tuple>names)[at]] = <object>values[count + at]
    leading = self.native.__code__.co_varnames[0]
    if not args and leading in kwargs:
        args.append(kwargs.pop(leading))
    args[:1] = [listed(value) for value in args[:1]]
    if not is_attempted:
        try:
            return self.native(*args, **kwargs)
        except GradientError:
            pass
    if call_with_gradients is None:
        from tensormove.gradients.eager import call_with_gradients
    return call_with_gradients(self.native, args, kwargs)
