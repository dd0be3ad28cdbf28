from libc.stdint cimport int64_t

from ..core.call cimport Call, Place
from ..core.views cimport View

cdef enum:
    # The verdicts on a use.
    PROCEEDS
    SKIPPED  # a write that another one makes, or overwrites
    STAGED  # a read that must be copied before anything is written

# What it means when one view is written twice.
cdef enum:
    LAST_WINS, ONCE_IF_SAME_SOURCE, REFUSED

# A view that a call reads or writes.
cdef struct Use:
    const View* view
    # For a write, its source; NULL for a read.
    const View* source
    const Place* place
    int verdict

cdef int check_writable(Call call, const View* view) except -1
cdef int resolve_aliasing(Call call, Use* uses, int64_t count, int on_repeat) except -1
cdef int64_t* find_ties(Call call, const View** views, int64_t count) except NULL
