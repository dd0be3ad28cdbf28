"""Describes what a move does to its elements, and its axes, as the kernels take them."""

from libc.stdint cimport uint64_t
from libc.string cimport memcpy, memset

from ..core.dtypes cimport COMPLEX64, FLOAT32, is_complex, is_inexact, itemsize
from ..core.integers cimport ceil_divide
from ..core.moves cimport DST, OPERANDS, ROUND_TO_ODD, SCALE, SHIFT, SRC, Transform
from ..core.views cimport NUMPY, View
from ..cpu.executor cimport run_on_cpu
from ..plan.lowering cimport describe_move
from .structs cimport UNIT_NBYTES

cdef extern from *:
    ctypedef unsigned long long uint128_t "unsigned __int128"


cdef Divisor divisor(int64_t value) noexcept:
    cdef Divisor result
    result.value, result.shift = value, 0
    while <int64_t>1 << result.shift < value:
        result.shift += 1
    cdef uint128_t excess = (<uint64_t>1 << result.shift) - value
    result.multiplier = <uint64_t>((excess << 64) // <uint64_t>value) + 1
    return result


cdef int make_constant(Call call, Task* task, const Transform* transform, int operand) except -1:
    """Fills a unit with a number from the host, in the work dtype unless that would lose by it."""
    cdef int dtype = task.dtypes[operand], flags = task.flags[operand]
    cdef View number = View(task.data[operand], NULL, NULL, 1, 0, dtype, flags, NUMPY)
    cdef View unit = number
    cdef Move move
    if not transform.bitwise and not flags & ROUND_TO_ODD and (
        operand != SRC or is_inexact(transform.work)
    ):
        unit.dtype = transform.work + (COMPLEX64 - FLOAT32) * is_complex(dtype)
        task.dtypes[operand] = unit.dtype
        task.flags[operand] = unit.flags = 0
    cdef int64_t size = itemsize(unit.dtype), count = UNIT_NBYTES // size
    unit.data = <char*>task.constants[operand - 1]
    unit.shape, unit.byte_strides, unit.size, unit.ndim = &count, &size, count, 1
    describe_move(call, &move, &unit, &number, NULL)
    move.transform.checks_range = False
    task.constant_operands |= 1 << operand
    return run_on_cpu(call, &move, 1, False)


cdef void limit_run(Task* task, int dtype, int work) noexcept:
    """Shortens the unit to what one vector holds of a dtype, and of its lanes in a work dtype."""
    task.run = min(task.run, UNIT_NBYTES // itemsize(dtype))
    task.run = min(task.run, UNIT_NBYTES // itemsize(work) >> is_complex(dtype))


cdef int describe_task(Call call, Draft* draft, const Move* move) except -1:
    """All but the axes and the form. An operand that is on the host must be one number."""
    cdef const Transform* transform = &move.transform
    cdef Task* task = &draft.task
    cdef int operand
    memset(task, 0, sizeof(Task))
    task.action, task.work, task.run, task.passes = transform.action, transform.work, UNIT_NBYTES, 1
    for operand in range(OPERANDS):
        if (operand == SCALE and not transform.has_scale) or (
            operand == SHIFT and not transform.has_shift
        ):
            continue
        task.data[operand] = move.data[operand]
        task.dtypes[operand] = transform.dtypes[operand]
        task.flags[operand] = transform.flags[operand]
        if not move.gpu_operands >> operand & 1:
            make_constant(call, task, transform, operand)
        task.sizes[operand] = itemsize(task.dtypes[operand])
        limit_run(task, task.dtypes[operand], transform.work)
    # Then neighbouring threads write as near to each other as they can.
    if move.axes.byte_strides[DST] != task.sizes[DST]:
        task.run = 1
    return 0


cdef void add_axes(Draft* draft, const Axis* axes, int count) noexcept:
    cdef TaskAxis* added = <TaskAxis*>form_of(draft)
    cdef int axis
    for axis in range(count):
        added[axis].extent = divisor(axes[axis].extent)
        memcpy(added[axis].byte_strides, axes[axis].byte_strides, sizeof(axes.byte_strides))
    draft.task.ndim += count


cdef void set_unit_axes(Draft* draft, const Axis* axes, int count) noexcept:
    """Gives a task its axes, with the first counted in units, and the units of one row."""
    cdef Axis first = axes[0]
    cdef int axis
    draft.task.length, draft.task.ndim = first.extent, 0
    draft.task.units = first.extent = ceil_divide(first.extent, draft.task.run)
    add_axes(draft, &first, 1)
    add_axes(draft, axes + 1, count - 1)
    for axis in range(1, count):
        draft.task.units *= axes[axis].extent
