from libc.stdint cimport int64_t

from ..core.call cimport Call
from ..core.views cimport MAX_RANK
from ..read.leaves cimport Leaf

cdef enum:
    UNKNOWN = -1

# All that a rule's verdict may depend on. A lowering leaves out the extents that it has compared
# itself or that the rule only passes on, so that batches of any length share one entry.
cdef struct Key:
    int count
    int64_t words[8 * (MAX_RANK + 2)]

cdef int recall(const Key* key) noexcept
cdef int consult(Call call, const Key* key, dict inputs, dict attrs, bint in_tree) except -1
cdef tuple named(Call call, const char* argument, const Leaf* leaf, int64_t sample=*)


cdef inline void add_word(Key* key, int64_t word) noexcept:
    key.words[key.count] = word
    key.count += 1


cdef inline void start_key(Key* key, Call call, int64_t options) noexcept:
    # Operators name themselves with string constants, which live as long as the process.
    key.count = 0
    add_word(key, <int64_t><void*>call.operator)
    add_word(key, options)


cdef inline void add_extents(Key* key, const int64_t* extents, int count) noexcept:
    cdef int axis
    add_word(key, count)
    for axis in range(count):
        add_word(key, extents[axis])


cdef inline int64_t type_word(const Leaf* leaf) noexcept:
    """A leaf's kind, dtype, rank and depth."""
    return leaf.role | leaf.view.dtype << 8 | leaf.ndim << 16 | <int64_t>leaf.lod_level << 24


cdef inline void add_leaf(Key* key, const Leaf* leaf, int hidden_axes) noexcept:
    """Adds a leaf's type, and its extents but for the first `hidden_axes`."""
    add_word(key, type_word(leaf))
    if hidden_axes < leaf.ndim:
        add_extents(key, leaf.shape + hidden_axes, leaf.ndim - hidden_axes)
