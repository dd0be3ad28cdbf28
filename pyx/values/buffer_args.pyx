"""What a kernel sees of its inputs and outputs."""

from libc.stdint cimport int64_t

from tensormove.registry.modes import ArgType

from ..core.call cimport Call, begin, locate
from ..core.dtypes cimport NO_DTYPE, numpy_dtype, parse_dtype
from ..core.views cimport CONJUGATED, NEGATED, NUMPY, READ_ONLY, View, as_tuple, framework_of
from ..plan.results cimport read_for_sharing, share
from ..read.arrays cimport type_name
from ..read.homes cimport device_name
from ..read.leaves cimport Leaf, desc_kind, has_data, read_leaf
from ..read.roles cimport RAGGED, SPARSE_MATRIX

from tensormove import frameworks

from ..ops.copies import assign
from ..ops.inplace import add_to, copy_to
from ..plan.gpu_results import cuda_interface

cdef dict MODES = {mode.value: mode for mode in ArgType}
cdef object ADD_TO = ArgType.ADD_TO


cdef class BufferArg:
    """A typed view of a value, and how to write to it. Make one with `BufferArg.of`."""

    cdef readonly object value
    cdef readonly str kind
    cdef readonly tuple shape
    cdef readonly object dtype
    cdef readonly int lod_level
    cdef readonly object mode
    cdef readonly str framework, device
    cdef object elements
    cdef bint is_input

    def __init__(self):
        raise TypeError("BufferArg: make one with BufferArg.of(value)")

    @staticmethod
    def of(value, mode="assign"):
        """A `BufferArg`, `SequenceArg` or `SparseMatrixArg`, as the value's kind requires."""
        return new_arg("BufferArg.of", "value", value, mode, False)

    @property
    def __cuda_array_interface__(self):
        """The elements on a GPU, as `numpy` shows them on the host."""
        if self.device == "cpu" or self.elements is None:
            raise AttributeError("only elements on a GPU have a __cuda_array_interface__")
        interface = cuda_interface(self.elements)
        return interface | {"data": (interface["data"][0], interface["data"][1] or self.is_input)}

    cdef object read(self, Call call, View* view):
        if self.elements is None:
            raise call.error(ValueError, "the matrix has no values")
        return read_for_sharing(call, self.elements, view)

    @property
    def data_ptr(self):
        """The address of the first element; 0 for a matrix without values."""
        cdef View view
        if self.elements is None:
            return 0
        self.read(begin("BufferArg.data_ptr"), &view)
        return <size_t>view.data

    def numpy(self):
        """The elements, without a copy: a ragged value's data, or a sparse value's values.

        A kernel's inputs are read-only.
        """
        cdef Call call = begin("BufferArg.numpy")
        cdef View view
        owner = self.read(call, &view)
        if self.is_input:
            view.flags |= READ_ONLY
        return share(call, &view, owner, NUMPY)

    def write(self, src):
        """Assigns or adds, by `mode`. A dense `src` goes to the elements, as `numpy` shows them."""
        if self.is_input:
            raise ValueError("BufferArg.write: a kernel cannot write to its input")
        if isinstance(src, BufferArg):
            src = (<BufferArg>src).value
        dst = self.value if self.elements is None or hasattr(src, "_structure") else self.elements
        if self.mode is ADD_TO:
            add_to(dst, src)
        else:
            copy_to(dst, src)

    def sequence(self):
        """This argument as a `SequenceArg`, if it is ragged."""
        if not isinstance(self, SequenceArg):
            raise TypeError(f"BufferArg.sequence: expected a lod_tensor, got a {self.kind}")
        return self

    def sparse(self):
        """This argument as a `SparseMatrixArg`, if it is a sparse matrix."""
        if not isinstance(self, SparseMatrixArg):
            raise TypeError(f"BufferArg.sparse: expected a sparse_matrix, got a {self.kind}")
        return self

    cdef object index_array(self, array):
        cdef Call call = begin("BufferArg")
        cdef View view
        if self.device != "cpu":
            array = assign(array, framework="numpy")
        owner = read_for_sharing(call, array, &view)
        view.flags |= READ_ONLY
        return share(call, &view, owner, NUMPY)

    def __repr__(self):
        return f"{type_name(self)}(shape={self.shape}, dtype={self.dtype}, mode='{self.mode}')"


cdef class SequenceArg(BufferArg):
    """A ragged argument."""

    @property
    def offsets(self):
        """The last level's offsets, as a read-only NumPy array."""
        return self.index_array(self.value.offsets)


cdef class SparseMatrixArg(BufferArg):
    """A CSR or CSC argument. Its index arrays are read-only NumPy arrays."""

    @property
    def indptr(self):
        return self.index_array(self.value.indptr)

    @property
    def indices(self):
        return self.index_array(self.value.indices)

    @property
    def nnz(self):
        return self.value.nnz

    @property
    def format(self):
        return self.value.format

    @property
    def has_values(self):
        return self.elements is not None


cpdef BufferArg new_arg(str operator, str argument, value, mode, bint is_input):
    """`BufferArg.of` with the names for its errors."""
    cdef Call call = begin(operator)
    cdef Leaf leaf
    cdef BufferArg arg
    name = argument.encode()
    locate(call, name)
    read_leaf(call, value, &leaf)
    if not has_data(&leaf):
        raise call.error(TypeError, f"expected an array, got {type_name(value)}")
    if is_input and leaf.view.flags & (NEGATED | CONJUGATED):
        return new_arg(operator, argument, assign(value), mode, is_input)
    if leaf.role == RAGGED:
        arg = SequenceArg.__new__(SequenceArg)
    elif leaf.role == SPARSE_MATRIX:
        arg = SparseMatrixArg.__new__(SparseMatrixArg)
    else:
        arg = BufferArg.__new__(BufferArg)
    arg.mode = MODES.get(mode)
    if arg.mode is None:
        raise ValueError(f"{operator}: expected mode 'assign' or 'add', got {mode!r}")
    arg.value, arg.elements = <object>leaf.value, <object>leaf.elements
    arg.kind = desc_kind(&leaf)
    arg.shape = as_tuple(leaf.shape, leaf.ndim)
    arg.dtype = numpy_dtype(leaf.view.dtype)
    arg.lod_level = leaf.lod_level
    arg.framework = frameworks.NAMES[framework_of(leaf.view.home)]
    arg.device = device_name(call, &leaf.view)
    arg.is_input = is_input
    return arg


cdef class Declaration:
    """A `VarDesc` in a form that is quick to hold a value against."""

    cdef str kind
    cdef tuple shape
    cdef int dtype, lod_level

    def __init__(self, desc):
        self.kind, self.shape, self.lod_level = desc.kind, desc.shape, desc.lod_level
        self.dtype = NO_DTYPE if desc.dtype is None else parse_dtype(desc.dtype)

    def admits(self, value, /):
        """True if the value is a single one that fits. Anything else needs a closer look."""
        cdef Call call = begin("")
        cdef Leaf leaf
        cdef int64_t extent
        cdef int axis
        call.ignores_gradients = True
        try:
            read_leaf(call, value, &leaf)
        except (TypeError, ValueError):
            return False
        if not has_data(&leaf) or desc_kind(&leaf) != self.kind or leaf.lod_level != self.lod_level:
            return False
        if self.dtype != NO_DTYPE and self.dtype != leaf.view.dtype:
            return False
        if self.shape is None:
            return True
        if len(self.shape) != leaf.ndim:
            return False
        for axis in range(leaf.ndim):
            extent = self.shape[axis]
            if extent >= 0 and extent != leaf.shape[axis]:
                return False
        return True
