from ..core.call cimport Call
from ..core.views cimport View
from ..plan.lowering cimport Effect
from ..read.leaves cimport Leaf

cdef int lower_sparse(Call call, const View* dst, const Leaf* src, const Effect* effect) except -1
