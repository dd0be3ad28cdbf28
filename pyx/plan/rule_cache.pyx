"""Remembers what the operators' Python rules accepted, so that a steady loop runs no Python."""

from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy

from tensormove.registry.context import check_call

from ..core.call cimport locate
from ..core.dtypes cimport parse_dtype
from ..core.views cimport same_extents
from ..read.leaves cimport describe_leaf

cdef enum:
    SLOTS = 2048
    # When this many are taken, the table starts afresh.
    MAX_ENTRIES = 1400
    # Longer keys, which take ranks above 10, are not remembered.
    MAX_WORDS = 31

cdef struct Entry:
    int count
    int dtype
    int64_t words[MAX_WORDS]

cdef Entry entries[SLOTS]
cdef int entry_count = 0


cdef inline Entry* slot_for(const Key* key) noexcept:
    """The entry with this key, or the free slot where it belongs."""
    cdef uint64_t mixed = 0
    cdef Entry* entry
    cdef int index
    for index in range(key.count):
        mixed = (mixed ^ mixed >> 29 ^ <uint64_t>key.words[index]) * 0x9E3779B97F4A7C15ULL
    mixed >>= 40
    while True:
        entry = &entries[mixed % SLOTS]
        if entry.count == 0:
            return entry
        if entry.count == key.count and same_extents(entry.words, key.words, key.count):
            return entry
        mixed += 1


cdef int recall(const Key* key) noexcept:
    """The dtype of the rule's first output, or UNKNOWN."""
    cdef Entry* entry = slot_for(key)
    return entry.dtype if entry.count else UNKNOWN


cdef int consult(Call call, const Key* key, dict inputs, dict attrs, bint in_tree) except -1:
    """Runs the operator's rule, which raises if it refuses, and remembers its answer."""
    global entry_count
    cdef int dtype = parse_dtype(check_call(call.operator, inputs, attrs, in_tree))
    cdef Entry* entry
    cdef int index
    if key.count > MAX_WORDS:
        return dtype
    if entry_count == MAX_ENTRIES:
        for index in range(SLOTS):
            entries[index].count = 0
        entry_count = 0
    entry = slot_for(key)
    entry_count += entry.count == 0
    entry.count, entry.dtype = key.count, dtype
    memcpy(entry.words, key.words, key.count * sizeof(int64_t))
    return dtype


cdef tuple named(Call call, const char* argument, const Leaf* leaf, int64_t sample=-1):
    """A leaf as a rule's input: its path and its description."""
    locate(call, argument, leaf.place, sample)
    return call.location(), describe_leaf(leaf)


def cached_rule_count():
    return entry_count
