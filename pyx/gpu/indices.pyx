"""Drives the kernels of cuda/indices.cu. Tables here are on the GPU, and are never empty."""

from libc.string cimport memset

from ..core.integers cimport ceil_divide
from .driver cimport check, driver
from .lanes cimport Lane, copy_to_gpu, gpu_scratch, lane_of
from .staging cimport Block
from .structs cimport DIGIT_BITS, KEYS_A_BLOCK, IndexJob

cdef enum:
    DIGITS = 1 << DIGIT_BITS


cdef IndexJob job_over(const int64_t* keys, int64_t count, int64_t bound) noexcept:
    cdef IndexJob job
    memset(&job, 0, sizeof(IndexJob))
    job.keys, job.count, job.bound = keys, count, bound
    return job


cdef int64_t* gpu_table(Call call, int64_t count) except NULL:
    return <int64_t*>gpu_scratch(call, count * sizeof(int64_t))


cdef int run(Lane lane, str kernel, const IndexJob* job, int64_t blocks=0) except -1:
    blocks = blocks or ceil_divide(job.count, KEYS_A_BLOCK)
    return lane.launch(("indices", kernel), blocks, job, sizeof(IndexJob))


cdef int64_t ask(Lane lane, str kernel, IndexJob* job) except -1:
    """Runs a kernel, and waits for the answer that it writes straight to the host."""
    cdef Block block = lane.take_block(sizeof(int64_t))
    try:
        job.answer = <int64_t*>block.data
        job.answer[0] = 0
        run(lane, kernel, job)
        lane.wait()
        return job.answer[0]
    finally:
        block.release(lane.stream)


cdef bint are_within(Call call, const int64_t* keys, int64_t count, int64_t bound) except -1:
    cdef IndexJob job = job_over(keys, count, bound)
    cdef Lane lane = lane_of(call)
    with lane:
        return not ask(lane, "check_keys", &job)


cdef int64_t* keep_last(Call call, const int64_t* keys, int64_t count, int64_t marker) except NULL:
    """A copy of private keys, with `marker` in place of each that comes again later."""
    cdef IndexJob job = job_over(keys, count, marker)
    cdef Lane lane = lane_of(call)
    job.shift = (<object>count).bit_length() + 1
    cdef int64_t slots = <int64_t>1 << job.shift
    with lane:
        job.counts = gpu_table(call, slots + count)
        job.new_keys = job.counts + slots
        check(driver.fill(job.counts, 0, slots * sizeof(int64_t), lane.stream))
        run(lane, "find_last_keys", &job)
        run(lane, "keep_last_keys", &job)
    return job.new_keys


cdef int64_t* owners_on_gpu(Call call, const int64_t* offsets, int64_t count) except NULL:
    """For each item, the index of the sequence that it is in. The offsets are on the host."""
    cdef IndexJob job = job_over(NULL, offsets[count], count)
    cdef Lane lane = lane_of(call)
    with lane:
        job.keys = <int64_t*>copy_to_gpu(call, offsets, (count + 1) * sizeof(int64_t))
        job.new_members = gpu_table(call, job.count)
        run(lane, "find_owners", &job)
    return job.new_members


cdef int group_on_gpu(
    Call call, Groups* groups, const int64_t* keys, const int64_t* members, int64_t count,
    int64_t bound, bint waits,
) except -1:
    """As `group_by_key`, for private keys, leaving out those that are not below `bound`.

    Unless it `waits` to hear how many there are, the groups are made up to `count` with ones
    whose key is `bound`.
    """
    cdef IndexJob job = job_over(keys, count, bound)
    cdef int64_t blocks = ceil_divide(count, KEYS_A_BLOCK), pitch = count + 1
    cdef Lane lane = lane_of(call)
    cdef int64_t* tables
    cdef int64_t* spare
    with lane:
        tables = gpu_table(call, 4 * pitch + DIGITS * (blocks + 1))
        job.members, job.new_keys, spare = members, tables, tables + 2 * pitch
        job.totals = tables + 4 * pitch
        job.counts = job.totals + DIGITS
        while job.shift < 64 and bound >> job.shift:
            job.new_members = job.new_keys + pitch
            run(lane, "count_digits", &job)
            run(lane, "scan_counts", &job, DIGITS)
            run(lane, "distribute_keys", &job)
            job.keys, job.members = job.new_keys, job.new_members
            job.new_keys, spare = spare, job.new_keys
            job.shift += DIGIT_BITS
        job.new_members = job.new_keys + pitch
        groups[0] = Groups(count, job.new_keys, job.new_members, <int64_t*>job.members, count)
        run(lane, "count_groups", &job)
        run(lane, "scan_counts", &job, 1)
        if waits:
            groups.count = ask(lane, "write_groups", &job)
        else:
            run(lane, "write_groups", &job)
    return 0
