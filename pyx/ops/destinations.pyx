"""Checks a tree that will be written later, for code that must know beforehand that it can be."""

from libc.stdint cimport int64_t

from ..core.call cimport Call, begin, locate, new_table, scratch
from ..plan.aliasing cimport LAST_WINS, PROCEEDS, Use, check_writable, resolve_aliasing
from ..read.leaves cimport Leaf, has_data
from ..read.roles cimport DENSE, is_container
from ..read.trees cimport Node, Tree, flatten_tree
from .copies cimport read_leaves


cdef int check_leaves(Call call, const Leaf* leaves, int64_t count) except -1:
    cdef Use* uses = <Use*>scratch(call, count * sizeof(Use))
    cdef const Leaf* leaf
    cdef int64_t used = 0, at
    for at in range(count):
        leaf = &leaves[at]
        if has_data(leaf):
            locate(call, "tree", leaf.place)
            check_writable(call, &leaf.view)
            if leaf.view.size:
                uses[used] = Use(&leaf.view, &leaf.view, leaf.place, PROCEEDS)
                used += 1
    locate(call, "tree")
    return resolve_aliasing(call, uses, used, LAST_WINS)


cdef object signature_of(Call call, const Tree* tree, const Leaf* leaves):
    cdef const Node* node = tree.root
    cdef int64_t count = 0, at
    cdef int axis
    cdef list keys = []
    while node != NULL:
        keys.append(None if node.place.key == NULL else <object>node.place.key)
        keys.append(node.child_count if is_container(node.role) else None)
        node = node.next
    for at in range(tree.leaf_count):
        if has_data(&leaves[at]) and leaves[at].role != DENSE:
            return None
        count += 1 + (leaves[at].ndim if has_data(&leaves[at]) else 0)
    cdef int64_t* words = new_table(call, count)
    cdef int64_t* word = words
    for at in range(tree.leaf_count):
        if not has_data(&leaves[at]):
            keys.append(repr(<object>leaves[at].value))
            word[0] = -1
            word += 1
            continue
        word[0] = leaves[at].ndim << 8 | leaves[at].view.dtype
        for axis in range(leaves[at].ndim):
            word[1 + axis] = leaves[at].shape[axis]
        word += 1 + leaves[at].ndim
    return tuple(keys), (<char*>words)[: count * sizeof(int64_t)]


def read_destinations(tree, str operator):
    """A tree's leaves, and a key that is equal for trees of equal paths, shapes and dtypes.

    The key is None if a leaf is ragged or sparse.
    """
    cdef Call call = begin(operator)
    cdef Tree layout
    locate(call, "tree")
    flatten_tree(call, tree, &layout)
    cdef const Leaf* leaves = read_leaves(call, "tree", &layout)
    check_leaves(call, leaves, layout.leaf_count)
    values = [<object>leaves[at].value for at in range(layout.leaf_count)]
    return values, signature_of(call, &layout, leaves)
