"""`flatten`: a tree in one buffer."""

from libc.stdint cimport int64_t

from tensormove import frameworks
from tensormove.rules.copies import MIXED_ALIGNMENT
from tensormove.values.flat import Flat

from ..core.call cimport Call, begin_on, locate, new_table, scratch
from ..core.dtypes cimport FLOAT32, NO_DTYPE, UINT8, itemsize, numpy_dtype
from ..core.views cimport GPU, NUMPY, TORCH, View, as_tuple, framework_of, nbytes
from ..index.tables cimport index_home
from ..plan.lowering cimport add_move, lay_out
from ..plan.options cimport Options, read_options, read_result_options, result_home
from ..plan.results cimport allocate, deliver, share
from ..plan.running cimport run_moves
from ..read.leaves cimport Leaf, has_data
from ..read.trees cimport Tree, flatten_tree, listed, rebuild_tree
from .copies cimport copied_dtype, read_leaves, ties_among, with_elements


cdef inline bint is_stored(const Leaf* leaf):
    return has_data(leaf) and <object>leaf.elements is not None


cdef int64_t place_leaves(
    Call call, View* slots, int64_t* starts, const Leaf* leaves, const int64_t* ties,
    int64_t count, int64_t alignment,
) except -1:
    """Gives each stored leaf its byte offset, and returns the buffer's size in bytes."""
    cdef int64_t total = 0, index
    for index in range(count):
        if not is_stored(&leaves[index]):
            continue
        starts[index] = total if ties[index] == index else starts[ties[index]]
        if ties[index] == index:
            total = (total + nbytes(&slots[index]) + alignment - 1) // alignment * alignment
        if total >> 60:
            raise call.error(MemoryError, "no memory could hold the tree")
    return total


cdef int zero_gap(Call call, const View* slot, int64_t alignment) except -1:
    """Fills the bytes up to the next leaf, so that equal trees give equal buffers."""
    cdef int64_t count = (alignment - nbytes(slot) % alignment) % alignment, stride = 1
    cdef View gap = View(slot.data + nbytes(slot), &count, &stride, count, 1, UINT8, 0, slot.home)
    cdef View zero = View("", NULL, NULL, 1, 0, UINT8, 0, NUMPY)
    if count:
        add_move(call, &gap, &zero, NULL)
    return 0


def flatten(tree, *, dtype=None, device=None, framework=None, casting="same_kind", stream=None):
    """Copies a tree into one 1-D buffer. Returns the buffer, and the tree as views of it.

    Leaves of one dtype are packed tight. Mixed dtypes give a buffer of bytes, each leaf aligned.
    """
    cdef Call call = begin_on("flatten", stream)
    cdef Options options
    cdef Tree layout
    read_options(call, &options, casting)
    read_result_options(call, &options, dtype, device, framework)
    locate(call, "tree")
    flatten_tree(call, listed(tree), &layout)
    cdef int64_t count = layout.leaf_count, index
    cdef const Leaf* leaves = read_leaves(call, "tree", &layout)
    cdef const int64_t* ties = ties_among(call, leaves, count)
    cdef View* slots = <View*>scratch(call, count * sizeof(View))
    cdef int common = NO_DTYPE, source = NUMPY
    cdef bint is_mixed = False

    for index in range(count):
        if is_stored(&leaves[index]):
            slots[index] = leaves[index].view
            slots[index].dtype = copied_dtype(
                call, "tree", &leaves[index], &options, not layout.is_lone
            )
            lay_out(call, &slots[index])
            is_mixed |= common != NO_DTYPE and common != slots[index].dtype
            source = leaves[index].view.home if common == NO_DTYPE else source
            common = slots[index].dtype

    cdef int64_t alignment = MIXED_ALIGNMENT if is_mixed else 1
    cdef int64_t* starts = new_table(call, count)
    cdef int64_t length = place_leaves(call, slots, starts, leaves, ties, count, alignment)
    cdef View whole = View(NULL, &length, NULL, 0, 1, UINT8, 0, NUMPY)
    if not is_mixed:
        whole.dtype = FLOAT32 if common == NO_DTYPE else common
        length //= itemsize(whole.dtype)
    whole.home = result_home(&options, source)
    cdef int target = whole.home
    cdef int viewer = framework_of(index_home(target)) if target & GPU else target
    buffer = allocate(call, &whole)
    for index in range(count):
        if not is_stored(&leaves[index]):
            continue
        slots[index].data, slots[index].home = whole.data + starts[index], target
        if ties[index] == index:
            locate(call, "tree", leaves[index].place)
            add_move(call, &slots[index], &leaves[index].view, NULL)
            zero_gap(call, &slots[index], alignment)
    run_moves(call)

    cdef list views = [None] * count
    cdef list results = []
    cdef dict typed_buffers = {whole.dtype: buffer}
    for index in range(count):
        if ties[index] != index:
            views[index] = views[ties[index]]
        elif is_stored(&leaves[index]) and viewer == TORCH:
            views[index] = torch_view(typed_buffers, buffer, &slots[index], starts[index])
        elif is_stored(&leaves[index]):
            views[index] = share(call, &slots[index], buffer, viewer)
        if has_data(&leaves[index]):
            results.append(with_elements(call, &leaves[index], views[index], target))
        else:
            results.append(<object>leaves[index].value)
    return Flat(deliver(call, buffer), rebuild_tree(&layout, results))


cdef object torch_view(dict typed_buffers, object buffer, const View* slot, int64_t start):
    """A true view, which shares the buffer's storage and version counter."""
    cdef int64_t size = itemsize(slot.dtype)
    cdef int axis
    typed = typed_buffers.get(slot.dtype)
    if typed is None:
        torch_dtype = frameworks.adapter("torch").to_dtype(numpy_dtype(slot.dtype))
        typed = typed_buffers[slot.dtype] = buffer.view(torch_dtype)
    strides = tuple([slot.byte_strides[axis] // size for axis in range(slot.ndim)])
    return typed.as_strided(as_tuple(slot.shape, slot.ndim), strides, start // size)
