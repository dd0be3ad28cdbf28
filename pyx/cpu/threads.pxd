from libc.stdint cimport int64_t

# Does one chunk of a job. `thread` is below the team's size.
ctypedef void (*Task)(void* job, int64_t chunk, int thread) noexcept nogil

cdef int team_size(int64_t cost) noexcept nogil
cdef void run_chunks(Task task, void* job, int64_t chunks, int team) noexcept nogil
