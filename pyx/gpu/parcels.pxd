from libc.stdint cimport int64_t

from ..core.call cimport Call
from .structs cimport Entry, TableRef, Task

# The kernels that run tasks, in the order of their launch.
cdef enum:
    COPY_ROWS, CONVERT_ROWS, COPY_TILES, CONVERT_TILES, SUM_BLOCKS, SUM_ROWS
    KERNELS

cdef enum:
    REMEMBERED_TABLES = 4

cdef struct Queue:
    Entry* entries
    int64_t count, capacity

cdef struct PackedTable:
    const int64_t* items
    int64_t count
    TableRef ref

cdef struct Parcel:
    char* data
    int64_t nbytes, capacity
    Queue queues[KERNELS]
    # The leaves of a tree share their index, and so do the steps of a batch.
    PackedTable tables[REMEMBERED_TABLES]
    int64_t table_count

cdef TableRef pack_table(Call call, Parcel* parcel, const int64_t* items, int64_t count) except? 0
cdef int pack_task(
    Call call, Parcel* parcel, int kernel, int64_t blocks, const Task* task, int64_t nbytes
) except -1
cdef int send(Call call, Parcel* parcel) except -1
