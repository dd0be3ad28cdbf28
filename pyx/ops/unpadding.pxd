from ..core.call cimport Call
from ..core.views cimport View
from ..index.tables cimport Table

cdef int read_lengths(Call call, object lengths, const View* padded, Table* offsets) except -1
