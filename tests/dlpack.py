"""A DLPack producer whose every field a test can choose."""

import ctypes

_DELETER = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
_INT64S = ctypes.POINTER(ctypes.c_int64)
_new_capsule = ctypes.PYFUNCTYPE(
    ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p
)(("PyCapsule_New", ctypes.pythonapi))


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", _INT64S),
        ("strides", _INT64S),
        ("byte_offset", ctypes.c_uint64),
    )


class _Legacy(ctypes.Structure):
    _fields_ = (("tensor", _Tensor), ("context", ctypes.c_void_p), ("deleter", _DELETER))


class _Versioned(ctypes.Structure):
    _fields_ = (
        ("major", ctypes.c_uint32),
        ("minor", ctypes.c_uint32),
        ("context", ctypes.c_void_p),
        ("deleter", _DELETER),
        ("flags", ctypes.c_uint64),
        ("tensor", _Tensor),
    )


class Producer:
    """Exports a float32 array's memory with null strides, and counts calls of the deleter."""

    def __init__(self, array, extents, versioned=True, **fields):
        self.array, self.versioned, self.deletions = array, versioned, 0
        shape = (ctypes.c_int64 * len(extents))(*extents)
        tensor = _Tensor(array.ctypes.data, 1, 0, len(extents), 2, 32, 1, shape)
        for name, value in fields.items():
            setattr(tensor, name, value)
        self.managed = _Versioned(major=1) if versioned else _Legacy()
        self.managed.tensor, self.managed.deleter = tensor, _DELETER(self._delete)

    def _delete(self, _):
        self.deletions += 1

    def __dlpack__(self, **_):
        name = b"dltensor_versioned" if self.versioned else b"dltensor"
        return _new_capsule(ctypes.addressof(self.managed), name, None)
