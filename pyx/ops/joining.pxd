from ..core.call cimport Call
from ..plan.options cimport Options
from ..read.leaves cimport Leaf
from .columns cimport Column

cdef object stack_column(
    Call call, const Column* column, const Options* options, const Leaf* out, int axis
)
cdef object join_rows(Call call, const Column* column, int dtype, int home, const Leaf* out)
cdef tuple join_levels(Call call, const Column* column, int depth, int home)
