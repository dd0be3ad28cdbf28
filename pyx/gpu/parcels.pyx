"""Packs any number of tasks and their tables, so that each kernel is launched once for them all."""

from libc.string cimport memcpy, memset

from .lanes cimport Lane, copy_to_gpu, lane_of
from .memory cimport GpuMemory
from .structs cimport INLINED_NBYTES, Launch

cdef enum:
    # A longer table is sent by itself, which saves copying it into the parcel.
    LONGEST_PACKED_TABLE = 4096

cdef tuple KERNEL_NAMES = (
    ("copies", "copy_rows"),
    ("conversions", "convert_rows"),
    ("copies", "copy_tiles"),
    ("conversions", "convert_tiles"),
    ("sums", "sum_blocks"),
    ("sums", "sum_rows"),
)


cdef int64_t append(Call call, Parcel* parcel, const void* data, int64_t nbytes) except -1:
    cdef int64_t offset = parcel.nbytes
    parcel.nbytes += (nbytes + 15) & -16
    while parcel.nbytes > parcel.capacity * 256:
        parcel.data = <char*>call.grow(parcel.data, &parcel.capacity, 256)
    if nbytes:
        memcpy(parcel.data + offset, data, nbytes)
    return offset


cdef TableRef pack_table(Call call, Parcel* parcel, const int64_t* items, int64_t count) except? 0:
    """Brings a host table, or NULL, to the GPU."""
    cdef PackedTable* table
    cdef int at
    if items == NULL:
        return 0
    for at in range(REMEMBERED_TABLES):
        if parcel.tables[at].items == items and parcel.tables[at].count >= count:
            return parcel.tables[at].ref
    table = &parcel.tables[parcel.table_count % REMEMBERED_TABLES]
    if count > LONGEST_PACKED_TABLE:
        table.ref = <TableRef>copy_to_gpu(call, items, count * sizeof(int64_t))
    else:
        table.ref = append(call, parcel, items, count * sizeof(int64_t)) + 1
    table.items, table.count = items, count
    parcel.table_count += 1
    return table.ref


cdef int pack_task(
    Call call, Parcel* parcel, int kernel, int64_t blocks, const Task* task, int64_t nbytes
) except -1:
    cdef Queue* queue = &parcel.queues[kernel]
    if blocks == 0:
        return 0
    if queue.count == queue.capacity:
        queue.entries = <Entry*>call.grow(queue.entries, &queue.capacity, sizeof(Entry))
    cdef Entry* entry = &queue.entries[queue.count]
    entry.block_end = blocks + ((entry - 1).block_end if queue.count else 0)
    entry.offset, entry.nbytes = append(call, parcel, task, nbytes), nbytes
    queue.count += 1
    return 0


cdef int send(Call call, Parcel* parcel) except -1:
    cdef Lane lane = lane_of(call)
    cdef int64_t offsets[KERNELS]
    cdef const Queue* queue
    cdef GpuMemory copy
    cdef Launch launch
    cdef int kernel
    for kernel in range(KERNELS):
        queue = &parcel.queues[kernel]
        if queue.count:
            offsets[kernel] = append(call, parcel, queue.entries, queue.count * sizeof(Entry))
    memset(&launch, 0, sizeof(Launch))
    if parcel.nbytes > INLINED_NBYTES:
        copy = lane.upload(parcel.data, parcel.nbytes)
        launch.parcel = copy.data
    elif parcel.nbytes:
        memcpy(launch.inlined, parcel.data, parcel.nbytes)
    for kernel in range(KERNELS):
        queue = &parcel.queues[kernel]
        if queue.count:
            launch.entries_offset, launch.entry_count = offsets[kernel], queue.count
            lane.launch(
                KERNEL_NAMES[kernel], queue.entries[queue.count - 1].block_end, &launch,
                sizeof(Launch),
            )
    return 0
