from libc.stdint cimport int64_t

from ..core.call cimport Call
from ..core.moves cimport Side
from ..core.views cimport View
from ..index.selections cimport Selection
from ..index.tables cimport Table
from ..plan.lowering cimport Effect
from ..read.leaves cimport Leaf

cdef object gather_rows(
    Call call, const View* row, Side side, int64_t count, int dtype, int home
)
cdef object gather_segments(
    Call call, const View* src, Table starts, const Selection* selection, int dtype, int home,
    const Effect* effect, const Leaf* out,
)
