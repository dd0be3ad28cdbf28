"""Refuses containers that hold themselves, or that repeat each other beyond all memory.

A walk would never end on those, and NumPy's does not either. Counting costs as much as a walk, so
callers ask for it only once a value looks unusually deep or large.
"""

from libc.stdint cimport int64_t

import numpy as np

from ..core.views cimport MAX_RANK
from .roles cimport COLLECTION, DATACLASS, SEQUENCE, TypeInfo, is_container, type_info

cdef enum:
    MAX_ITEMS = 1 << 28


cdef int64_t count_items(object value, dict counted, int depth) except -1:
    cdef TypeInfo info = type_info(value)
    cdef int64_t count = 0
    if not is_container(info.role):
        return 1
    if id(value) in counted:
        return counted[id(value)][0]
    if depth == MAX_DEPTH:
        raise ValueError(f"it is cyclic or more than {MAX_DEPTH} levels deep")
    if info.role == DATACLASS:
        children = [getattr(value, name, None) for name in info.field_names]
    elif info.role == COLLECTION:
        children = value._children()
    else:
        children = value if info.role == SEQUENCE else value.values()
    for child in children:
        count += count_items(child, counted, depth + 1)
        if count > MAX_ITEMS:
            raise ValueError(f"its containers hold more than {MAX_ITEMS} items, repeats included")
    # With the value, so that nothing else can take its id.
    counted[id(value)] = max(count, 1), value
    return max(count, 1)


cdef int require_countable(object value) except -1:
    count_items(value, {}, 0)
    return 0


cdef int check_first_items(object value) except -1:
    """Counts nested lists if their first items promise too much."""
    cdef double size = 1
    cdef int depth = 0
    item = value
    while isinstance(item, (list, tuple)) and len(item) and depth <= MAX_RANK:
        size *= len(item)
        item, depth = item[0], depth + 1
    return require_countable(value) if depth > MAX_RANK or (depth > 1 and size > MAX_ITEMS) else 0


cpdef object array_of(object items, object dtype=None):
    """`np.asarray`, for a list."""
    check_first_items(items)
    return np.asarray(items, dtype)
