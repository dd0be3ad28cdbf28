"""Flattens trees, pairs one with another, and builds a like tree over new leaves."""

import copy
from collections import OrderedDict, UserDict
from collections.abc import ValuesView

from cpython.dict cimport PyDict_GetItemWithError
from cpython.iterator cimport PyIter_Check
from cpython.sequence cimport PySequence_Fast_GET_ITEM, PySequence_Fast_GET_SIZE
from libc.stdint cimport int64_t

from ..core.call cimport (
    BY_ATTRIBUTE,
    BY_KEY,
    BY_POSITION,
    begin,
    hold,
    locate,
    path_of,
    scratch,
)
from ..core.views cimport MAX_RANK
from .arrays cimport type_name
from .nesting cimport MAX_DEPTH, check_first_items, require_countable
from .roles cimport (
    COLLECTION,
    DATACLASS,
    DENSE,
    DICT,
    FROM_PROTOCOLS,
    MAPPING,
    NUMBER,
    SEQUENCE,
    TypeInfo,
    is_container,
    type_info,
)

cdef enum:
    # A tree that reaches this many nodes is counted before the walk goes on.
    UNUSUAL_NODE_COUNT = 1 << 20

cdef struct Walk:
    Tree* tree
    Node** next_link
    Node** next_leaf_link
    int leaves
    # A set of paths at which a sequence is a leaf; or NULL.
    PyObject* stops
    int64_t node_count


cdef object listed(object value):
    """An iterator such as `model.parameters()` as a list; anything else as it is."""
    cdef TypeInfo info = type_info(value)
    if info.role == DENSE and info.reader == FROM_PROTOCOLS:
        if PyIter_Check(value) or isinstance(value, ValuesView):
            return list(value)
    return value


cdef int count_tree(Call call, object value) except -1:
    try:
        return require_countable(value)
    except ValueError as error:
        raise call.relocated(error) from None


cdef int check_lists(Call call, object value) except -1:
    try:
        return check_first_items(value)
    except ValueError as error:
        raise call.relocated(error) from None


cdef bint is_number_list(Call call, object value) except -1:
    """Whether a value is a list of numbers, or of such lists, down to the largest rank."""
    check_lists(call, value)
    return holds_numbers(call, value, 0)


cdef bint holds_numbers(Call call, object value, int depth) except -1:
    if type_info(value).role != SEQUENCE or depth == MAX_RANK:
        return False
    if depth == 4:
        count_tree(call, value)
    cdef bint is_flat = len(value) and type_info(value[0]).role == NUMBER
    for item in value:
        if type_info(item).role != NUMBER if is_flat else not holds_numbers(call, item, depth + 1):
            return False
    return True


cdef int visit(
    Call call, Walk* walk, object value, const Place* parent, int step, object key,
    int64_t position, int depth,
) except -1:
    cdef TypeInfo info = type_info(value)
    cdef Node* node = <Node*>scratch(call, sizeof(Node))
    cdef int64_t count = 0
    node.place = Place(parent, NULL, position, step)
    if step != BY_POSITION:
        node.place.key = hold(call, key)
    node.value = hold(call, value)
    node.role = info.role
    node.next = node.next_leaf = NULL
    walk.next_link[0] = node
    walk.next_link = &node.next
    walk.node_count += 1
    if walk.node_count == UNUSUAL_NODE_COUNT:
        count_tree(call, <object>walk.tree.root.value)
    if walk.leaves & NUMBER_LISTS and type(value) is list and is_number_list(call, value):
        # A sample that has keys named in it is no leaf, even if it holds only numbers.
        if parent != NULL or walk.stops == NULL or () in <set>walk.stops:
            node.role = DENSE
    elif walk.leaves & COLLECTIONS and info.role == COLLECTION:
        node.role = DENSE
    elif walk.stops != NULL and info.role == SEQUENCE and keys_to(&node.place) in <set>walk.stops:
        node.role = DENSE
    if not is_container(node.role):
        walk.next_leaf_link[0] = node
        walk.next_leaf_link = &node.next_leaf
        walk.tree.leaf_count += 1
        return 0
    if depth == MAX_DEPTH:
        raise call.error(ValueError, f"the tree is cyclic or more than {MAX_DEPTH} levels deep")

    if info.role == DICT:
        for key, child in (<dict>value).items():
            visit(call, walk, child, &node.place, BY_KEY, key, count, depth + 1)
            count += 1
    elif info.role == MAPPING:
        for key, child in value.items():
            visit(call, walk, child, &node.place, BY_KEY, key, count, depth + 1)
            count += 1
    elif info.role == DATACLASS:
        for key in info.field_names:
            if not hasattr(value, key):
                call.place = &node.place
                raise call.error(ValueError, f"its field {key!r} is not set")
            visit(call, walk, getattr(value, key), &node.place, BY_ATTRIBUTE, key, count, depth + 1)
            count += 1
    else:
        call.place = &node.place
        children = value if info.role == SEQUENCE else children_of(call, value)
        call.place = NULL
        for child in children:
            visit(call, walk, child, &node.place, BY_POSITION, None, count, depth + 1)
            count += 1
    node.child_count = count
    return 0


cdef list children_of(Call call, object collection):
    try:
        return collection._children()
    except ValueError as error:
        raise call.relocated(error) from None


cdef int flatten_tree(Call call, object value, Tree* tree, int leaves=0, set stops=None) except -1:
    cdef Walk walk = Walk(tree, &tree.root, &tree.first_leaf, leaves, NULL, 0)
    if stops:
        walk.stops = <PyObject*>stops
    tree.first_leaf = NULL
    tree.leaf_count = 0
    visit(call, &walk, value, NULL, BY_POSITION, None, 0, 0)
    tree.is_lone = tree.root == tree.first_leaf
    return 0


cdef inline bint has_keys(int role) noexcept:
    return role == DICT or role == MAPPING or role == DATACLASS


cdef list keys_of(object container):
    cdef TypeInfo info = type_info(container)
    return list(info.field_names if info.role == DATACLASS else container)


cdef object key_mismatch(Call call, const Node* node, object other):
    expected, found = keys_of(<object>node.value), keys_of(other)
    expected_set, found_set = set(expected), set(found)
    problems = []
    for label, keys in [
        ("missing", [key for key in expected if key not in found_set]),
        ("unexpected", [key for key in found if key not in expected_set]),
    ]:
        if keys:
            more = f" and {len(keys) - 5} more" if len(keys) > 5 else ""
            problems.append(f"{label} key {', '.join(map(repr, keys[:5]))}{more}")
    call.place = &node.place
    return call.error(ValueError, "; ".join(problems))


cdef int match(Call call, const Node** cursor, object other, PyObject*** leaves) except -1:
    cdef const Node* node = cursor[0]
    cdef PyObject* child
    cdef int64_t position, _
    cursor[0] = node.next
    if not is_container(node.role):
        leaves[0][0] = hold(call, other)
        leaves[0] += 1
        return 0
    cdef TypeInfo info = type_info(other)
    call.place = &node.place
    if not is_container(info.role) or has_keys(info.role) != has_keys(node.role):
        raise call.error(
            TypeError, f"expected a {type_name(<object>node.value)}, got {type_name(other)}"
        )
    if not has_keys(node.role):
        if info.role == COLLECTION:
            other = children_of(call, other)
        for position in range(max(node.child_count, 1)):
            # Checked each time round, since Python code that a child runs could change the list.
            if PySequence_Fast_GET_SIZE(other) != node.child_count:
                call.place = &node.place
                raise call.error(ValueError, f"expected {node.child_count} items, got {len(other)}")
            if position < node.child_count:
                item = <object>PySequence_Fast_GET_ITEM(other, position)
                match(call, cursor, item, leaves)
        return 0

    keyed = other
    if info.role == DATACLASS:
        keyed = {name: getattr(other, name) for name in info.field_names}
    elif info.role == MAPPING and type(other) is not OrderedDict:
        keyed = dict(other.items())
    if len(keyed) != node.child_count:
        raise key_mismatch(call, node, other)
    for _ in range(node.child_count):
        child = PyDict_GetItemWithError(keyed, <object>cursor[0].place.key)
        if child == NULL:
            raise key_mismatch(call, node, other)
        item = <object>child
        match(call, cursor, item, leaves)
    return 0


cdef int match_tree(Call call, const Tree* tree, object other, PyObject** leaves) except -1:
    """Lists what `other` holds at each of the tree's leaves, pairing by key and position."""
    cdef const Node* cursor = tree.root
    return match(call, &cursor, other, &leaves)


cdef object construct(object make, object items):
    try:
        return make(items)
    except TypeError as error:
        raise TypeError(
            f"cannot rebuild a tree: {make.__qualname__} must take a {type_name(items)} of items"
        ) from error


cdef object like_mapping(object original, dict items):
    # A copy keeps what else the mapping carries: a state dict's `_metadata`, a default factory.
    if isinstance(original, (dict, UserDict)):
        try:
            mapping = copy.copy(original)
            if mapping is not original:
                for key, value in items.items():
                    mapping[key] = value
                if getattr(original, "__dict__", None) is original:
                    mapping.__dict__ = mapping
                return mapping
        except TypeError:
            pass  # It is immutable.
    return construct(type(original), items)


cdef object build(const Node** cursor, list leaves, int64_t* used):
    cdef const Node* node = cursor[0]
    cdef int64_t _
    cursor[0] = node.next
    if not is_container(node.role):
        used[0] += 1
        return leaves[used[0] - 1]
    original = <object>node.value
    cdef dict items
    if has_keys(node.role):
        items = {}
        for _ in range(node.child_count):
            key = <object>cursor[0].place.key
            items[key] = build(cursor, leaves, used)
        if node.role == DICT:
            return items
        if node.role == MAPPING:
            return like_mapping(original, items)
        # Not through the constructor, whose `__post_init__` would process the fields again.
        instance = copy.copy(original)
        for key, value in items.items():
            object.__setattr__(instance, key, value)
        return instance
    cdef list children = [build(cursor, leaves, used) for _ in range(node.child_count)]
    if type(original) is list:
        return children
    if type(original) is tuple:
        return tuple(children)
    if node.role == COLLECTION:
        return original._with_children(children)
    return construct(getattr(original, "_make", type(original)), children)


cdef object rebuild_tree(const Tree* tree, list leaves):
    cdef const Node* cursor = tree.root
    cdef int64_t used = 0
    return build(&cursor, leaves, &used)


cdef tuple keys_to(const Place* place):
    """The keys, attribute names and positions that lead to a place."""
    if place.parent == NULL:
        return ()
    return keys_to(place.parent) + (place.position if place.key == NULL else <object>place.key,)


cdef class TreeLayout:
    """A flattened tree, for Python code."""

    cdef Call call
    cdef Tree tree

    def __init__(
        self, value, str operator, str argument, bint number_lists_are_leaves=False,
        bint collections_are_leaves=False,
    ):
        cdef int leaves = NUMBER_LISTS * number_lists_are_leaves
        leaves |= COLLECTIONS * collections_are_leaves
        self.call = begin(operator)
        self.name_argument(argument)
        flatten_tree(self.call, listed(value), &self.tree, leaves)

    cdef name_argument(self, str argument):
        locate(self.call, <bytes>hold(self.call, argument.encode()))

    @property
    def is_lone(self):
        return self.tree.is_lone

    def leaves(self):
        cdef const Node* node = self.tree.first_leaf
        leaves = []
        while node != NULL:
            leaves.append(<object>node.value)
            node = node.next_leaf
        return leaves

    def paths(self):
        cdef const Node* node = self.tree.first_leaf
        paths = []
        while node != NULL:
            paths.append(path_of(&node.place))
            node = node.next_leaf
        return paths

    def keys(self):
        cdef const Node* node = self.tree.first_leaf
        keys = []
        while node != NULL:
            keys.append(keys_to(&node.place))
            node = node.next_leaf
        return keys

    def match(self, other, str argument):
        """What another tree holds at each of this one's leaves."""
        cdef int64_t count = self.tree.leaf_count, index
        cdef PyObject** leaves = <PyObject**>scratch(self.call, count * sizeof(PyObject*))
        self.name_argument(argument)
        match_tree(self.call, &self.tree, listed(other), leaves)
        return [<object>leaves[index] for index in range(count)]

    def rebuild(self, leaves):
        cdef list items = list(leaves)
        if len(items) != self.tree.leaf_count:
            raise ValueError(f"expected {self.tree.leaf_count} leaves, got {len(items)}")
        return rebuild_tree(&self.tree, items)
