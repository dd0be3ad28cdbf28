from ..core.call cimport Call
from ..core.views cimport View
from ..index.selections cimport Selection
from ..index.tables cimport Table
from ..plan.lowering cimport Effect
from ..read.leaves cimport Leaf

cdef object gather_segments(
    Call call, const View* src, Table starts, const Selection* selection, int dtype, int framework,
    const Effect* effect, const Leaf* out,
)
