"""Decides once for each Python type what its values are and how to read them."""

import dataclasses
import numbers
import operator
import sys
from collections.abc import Mapping

from cpython.dict cimport PyDict_GetItem
from cpython.object cimport PyObject

import numpy as np

from tensormove import frameworks

from ..core.dlpack cimport exchange_table
from ..core.views cimport CUPY, JAX, NUMPY, PADDLE, PYCUDA, TENSORMOVE, TORCH
from ..gpu.arrays cimport GpuArray
from .libtorch cimport find_libtorch

cdef enum:
    # Programs can make types without end, named tuples for example.
    MAX_CACHED_TYPES = 1024

# Our own classes declare their role, so this module need not import them.
OWN_ROLES = {
    "dense": DENSE,
    "ragged": RAGGED,
    "padded": PADDED,
    "selected_rows": SELECTED_ROWS,
    "sparse_matrix": SPARSE_MATRIX,
    "collection": COLLECTION,
    "description": DESCRIPTION,
}

cdef dict by_type = {}


cdef class TypeInfo:
    pass


cdef bint derives_from(cls, str module, str name):
    """Looks for the framework among the imported modules, and never imports it."""
    return issubclass(cls, getattr(sys.modules.get(module), name, ()))


cdef classify_framework_array(TypeInfo info, cls, int framework):
    info.framework = framework
    adapter = frameworks.adapter(frameworks.NAMES[framework])
    if framework == JAX:
        info.reader, info.convert = FROM_OTHER_VALUE, adapter.to_readable
        return
    if framework == TORCH:
        if adapter.is_wrapper(cls):
            info.role = FOREIGN
        find_libtorch(frameworks.adapter("libtorch"))
    info.table = exchange_table(cls)
    info.reader = FROM_EXCHANGE_TABLE if info.table != NULL else FROM_CAPSULE
    info.convert = adapter.to_capsule


cdef TypeInfo classify(cls):
    cdef TypeInfo info = TypeInfo()
    info.role, info.reader, info.framework = DENSE, FROM_PROTOCOLS, NUMPY
    if hasattr(cls, "_tensormove_role"):
        info.role = OWN_ROLES[cls._tensormove_role]
        info.reader, info.framework = FROM_OTHER_VALUE, TENSORMOVE
        info.convert = operator.attrgetter("_source")
    elif issubclass(cls, np.ndarray):
        if not derives_from(cls, "numpy.ma", "MaskedArray"):
            info.reader = FROM_NDARRAY
    elif issubclass(cls, str) or cls is type(None):
        info.role = TEXT_OR_NONE
    elif issubclass(cls, (numbers.Number, np.generic)) and not issubclass(cls, np.flexible):
        info.role = NUMBER
    elif derives_from(cls, "torch", "Tensor"):
        classify_framework_array(info, cls, TORCH)
    elif derives_from(cls, "paddle", "Tensor"):
        classify_framework_array(info, cls, PADDLE)
    elif cls.__module__.startswith("jax") and hasattr(cls, "__dlpack__"):
        classify_framework_array(info, cls, JAX)
    elif cls is GpuArray:
        info.reader, info.framework = FROM_GPU_ARRAY, TENSORMOVE
    elif derives_from(cls, "cupy", "ndarray"):
        info.framework = CUPY
    elif derives_from(cls, "pycuda.gpuarray", "GPUArray"):
        info.framework = PYCUDA
    elif frameworks.wrapper_for(cls) is not None:
        info.role = FOREIGN
    elif issubclass(cls, Mapping):
        info.role = DICT if cls is dict else MAPPING
    elif issubclass(cls, (list, tuple)):
        info.role = SEQUENCE
    elif dataclasses.is_dataclass(cls) and not (
        hasattr(cls, "__dlpack__") or hasattr(cls, "__cuda_array_interface__")
    ):
        info.role = DATACLASS
        info.field_names = tuple([field.name for field in dataclasses.fields(cls)])
    return info


cdef TypeInfo look_up(object cls):
    global last_type, last_info
    cdef PyObject* cached = PyDict_GetItem(by_type, cls)
    cdef TypeInfo info
    if cached != NULL:
        info = <TypeInfo>cached
    else:
        if len(by_type) >= MAX_CACHED_TYPES:
            by_type.clear()
        info = by_type[cls] = classify(cls)
    last_type, last_info = cls, info
    return info
