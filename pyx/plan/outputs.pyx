"""Where a result goes: new storage, or the caller's `out=`."""

from cpython.object cimport PyObject

from tensormove.registry.desc import VarDesc

from ..core.call cimport hold, locate, new_table, scratch
from ..core.dtypes cimport numpy_dtype
from ..core.views cimport WEAK, as_tuple, device_of, same_shape
from ..read.arrays cimport read_array
from ..read.autograd cimport mark_written
from ..read.roles cimport DENSE, is_container, type_info
from ..read.trees cimport Node, listed, match_tree, rebuild_tree
from .aliasing cimport PROCEEDS, REFUSED, STAGED, check_writable, resolve_aliasing
from .lowering cimport stage
from .results cimport allocate, deliver


cdef int add_use(Call call, Outputs* outputs, Use use) except -1:
    if use.view.size == 0:
        return 0
    if outputs.use_count == outputs.use_capacity:
        outputs.uses = <Use*>call.grow(outputs.uses, &outputs.use_capacity, sizeof(Use))
    outputs.uses[outputs.use_count] = use
    outputs.use_count += 1
    return 0


cdef int read_outputs(Call call, Outputs* outputs, object out, const Tree* tree) except -1:
    """Reads an `out=` that is laid out like `tree`, or is one array if that is NULL."""
    outputs[0] = Outputs(NULL, NULL, 0, 0)
    if out is None:
        return 0
    cdef int64_t count = 1 if tree == NULL else tree.leaf_count, index
    cdef PyObject** values = <PyObject**>scratch(call, count * sizeof(PyObject*))
    cdef const Node* node = NULL
    cdef Leaf* leaf
    outputs.leaves = <Leaf*>scratch(call, count * sizeof(Leaf))
    call.writes_in_place = True
    locate(call, "out")
    if tree == NULL:
        values[0] = hold(call, out)
    else:
        match_tree(call, tree, listed(out), values)
        node = tree.first_leaf
    for index in range(count):
        leaf = &outputs.leaves[index]
        leaf.value, leaf.role, leaf.place = values[index], DENSE, NULL
        if node != NULL:
            leaf.place, node = &node.place, node.next_leaf
        locate(call, "out", leaf.place)
        read_array(call, <object>leaf.value, &leaf.view)
        check_writable(call, &leaf.view)
        add_use(call, outputs, Use(&leaf.view, &leaf.view, leaf.place, PROCEEDS))
    return 0


cdef int will_read(Call call, Outputs* outputs, View* views, int64_t count) except -1:
    """Lists views that `protect_sources` may point at a copy."""
    cdef int64_t index
    for index in range(count if outputs.leaves != NULL else 0):
        if not views[index].flags & WEAK:
            add_use(call, outputs, Use(&views[index], NULL, NULL, PROCEEDS))
    return 0


cdef int protect_sources(Call call, Outputs* outputs, Options* options) except -1:
    """Copies the sources that an output overlaps, and refuses outputs that overlap each other."""
    cdef View* source
    cdef int64_t index
    if outputs.leaves == NULL:
        return 0
    will_read(call, outputs, &options.scale_view, options.has_scale)
    will_read(call, outputs, &options.shift_view, options.has_shift)
    locate(call, "out")
    resolve_aliasing(call, outputs.uses, outputs.use_count, REFUSED)
    for index in range(outputs.use_count):
        if outputs.uses[index].verdict == STAGED:
            source = <View*>outputs.uses[index].view
            stage(call, source, source.dtype, device_of(source))
    return 0


cdef object result_in(Call call, View* result, const Leaf* out):
    """The array for a result that has its shape, dtype and home; `out` may be NULL."""
    if out == NULL:
        return allocate(call, result)
    if not same_shape(result, &out.view):
        locate(call, "out", out.place)
        raise call.error(
            ValueError,
            f"expected shape {as_tuple(result.shape, result.ndim)}, "
            f"got {as_tuple(out.view.shape, out.view.ndim)}",
        )
    result[0] = out.view
    mark_written(call, <object>out.value, &out.view)
    return <object>out.value


cdef int64_t out_word(const Leaf* out) noexcept:
    return -1 if out == NULL else out.view.dtype


cdef dict with_out(Call call, dict inputs, const Leaf* out):
    """Adds `out` to a rule's inputs. Its shape can depend on data, so `result_in` checks that."""
    if out != NULL:
        locate(call, "out", out.place)
        inputs["out"] = [(call.location(), VarDesc("tensor", None, numpy_dtype(out.view.dtype)))]
    return inputs


cdef object new_structured(object cls, object elements, tuple structure, tuple settings):
    """A ragged, padded or sparse value from parts that need no checking."""
    value = cls.__new__(cls)
    value._elements = elements
    value._structure = structure
    value._settings = settings
    return value


cdef View with_rows(Call call, const View* like, int64_t count, int dtype, int home) except *:
    """The shape, dtype and home of a result that has `count` rows like a view's."""
    cdef View result = View(
        NULL, new_table(call, like.ndim), NULL, 0, like.ndim, dtype, 0, home
    )
    cdef int axis
    for axis in range(like.ndim):
        result.shape[axis] = like.shape[axis] if axis else count
    return result


cdef View stack_of(Call call, const View* row, int64_t count) except *:
    """The shape, dtype and home of `count` such rows."""
    cdef View result = row[0]
    cdef int axis
    result.ndim += 1
    result.shape = new_table(call, result.ndim)
    for axis in range(result.ndim):
        result.shape[axis] = row.shape[axis - 1] if axis else count
    return result


cdef object finish_tree(Call call, const Tree* tree, list results, list were_csc, object out):
    """The tree of the filled results. `were_csc` lists the matrices that go back to that format."""
    cdef int64_t at
    for at in range(len(results) if call.jax_results is not None else 0):
        results[at] = deliver(call, results[at])
    for at in were_csc or ():
        results[at] = results[at].to_format("csc")
    if out is not None and is_container(type_info(out).role):
        if all([type_info(result).role == DENSE for result in results]):
            return out
    return rebuild_tree(tree, results)
