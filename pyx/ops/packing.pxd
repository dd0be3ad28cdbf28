from ..core.call cimport Call
from ..plan.options cimport Options
from .columns cimport Column

cdef object pack_column(Call call, Column* column, const Options* options, dict attrs)
