from libc.stdint cimport int64_t

from ..core.call cimport Call
from ..core.moves cimport Side
from ..core.views cimport View
from ..read.leaves cimport Leaf
from .tables cimport Table

cdef int require_count(Call call, Table table, int64_t count) except -1
cdef int read_offsets(Call call, const Leaf* ragged, Table* offsets) except -1
cdef int read_rows(Call call, const Leaf* selected_rows, Table* rows) except -1
cdef Side rows_side(Call call, const Leaf* selected_rows, int device) except *
cdef int read_indptr(Call call, const Leaf* matrix, Table* indptr) except -1
cdef bint entry_places(Call call, const Leaf* matrix, const View* dense, Side* side) except -1
cdef int find_nonzeros(Call call, const View* dense, Table* positions) except -1
cdef int find_nonzero_rows(Call call, const View* dense, Table* rows) except -1
