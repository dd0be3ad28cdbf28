from ..core.call cimport Call
from ..plan.options cimport Options
from .columns cimport Column

cdef int dtype_of_nothing(const Options* options, int default) noexcept
cdef object pack_column(Call call, Column* column, const Options* options, dict attrs)
