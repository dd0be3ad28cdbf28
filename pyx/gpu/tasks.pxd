from libc.stdint cimport int64_t

from ..core.call cimport Call
from ..core.moves cimport Axis, Move
from ..core.views cimport MAX_RANK
from .structs cimport Divisor, Rows, Task, TaskAxis

# Room for a task, its axes and its form.
cdef struct Draft:
    Task task
    TaskAxis axes[MAX_RANK]
    Rows largest_form

cdef Divisor divisor(int64_t value) noexcept
cdef int describe_task(Call call, Draft* draft, const Move* move) except -1
cdef void limit_run(Task* task, int dtype, int work) noexcept
cdef void add_axes(Draft* draft, const Axis* axes, int count) noexcept
cdef void set_unit_axes(Draft* draft, const Axis* axes, int count) noexcept


cdef inline void* form_of(Draft* draft) noexcept:
    return &draft.axes[0] + draft.task.ndim


cdef inline int64_t nbytes_with(Draft* draft, int64_t form_nbytes) noexcept:
    return <char*>form_of(draft) - <char*>draft + form_nbytes
