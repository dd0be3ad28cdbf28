"""Runs chunks of work on the OpenMP runtime that the process already has.

A pool of our own would fight PyTorch's workers, which spin after each operator.
"""

import operator
import os

cimport openmp
from cython.parallel cimport parallel, threadid
from libc.stdint cimport int64_t
from posix.time cimport CLOCK_MONOTONIC, CLOCK_THREAD_CPUTIME_ID, clock_gettime, timespec
from posix.types cimport clockid_t

from tensormove.system import cpu_quota, is_forked_child

cdef extern from * nogil:
    """
    #define tm_claim(counter) __atomic_fetch_add(counter, 1, __ATOMIC_RELAXED)
    """
    int64_t claim "tm_claim"(int64_t*)

cdef enum:
    MAX_THREADS = 256
    # Costs are bytes read plus bytes written. A second core gains nothing on less.
    SMALLEST_SHARED_COST = 640 << 10
    # What one core gets through in a nanosecond, roughly.
    COST_PER_NANOSECOND = 16
    # Losing this much time in a region means that one of its threads had no core.
    STALL_NANOSECONDS = 200_000
    # Working alone for this many stalls' time bounds what the next attempt can lose.
    STALLS_ALONE = 32
    # A job that takes this many stalls' time uses the team all the same.
    STALLS_WORTH_A_TRY = 8
    LONGEST_TIME_ALONE = 500_000_000

# One thread's share of the chunks, on a cache line of its own.
cdef struct Share:
    int64_t next, stop
    int64_t padding[6]

cdef int requested = 0
cdef int quota = min(cpu_quota() or MAX_THREADS, MAX_THREADS)
# libgomp's threads do not survive a fork, and a child that waits for them hangs.
cdef bint is_forked = is_forked_child()
# After a stall: until when jobs run on one thread, unless they cost enough to bear another.
cdef int64_t alone_until = 0, cost_worth_a_stall = 0


cdef inline int64_t now(clockid_t clock) noexcept nogil:
    cdef timespec time
    clock_gettime(clock, &time)
    return time.tv_sec * 1_000_000_000 + time.tv_nsec


cdef int thread_count() noexcept nogil:
    if is_forked:
        return 1
    return requested or min(openmp.omp_get_max_threads(), quota)


cdef int team_size(int64_t cost) noexcept nogil:
    """One thread or all of them: libgomp ends and restarts threads whenever a team changes size."""
    if cost < SMALLEST_SHARED_COST:
        return 1
    if cost < cost_worth_a_stall and now(CLOCK_MONOTONIC) < alone_until:
        return 1
    return thread_count()


cdef int64_t work_through(Task task, void* job, Share* shares, int team, int thread) noexcept nogil:
    """Does a thread's own share, whose data its cache may hold, then helps with the others."""
    cdef int64_t done = 0, chunk
    cdef Share* share
    cdef int turn
    for turn in range(team):
        share = &shares[(thread + turn) % team]
        chunk = claim(&share.next)
        while chunk < share.stop:
            task(job, chunk, thread)
            done += 1
            chunk = claim(&share.next)
    return done


cdef void note_stall(int64_t elapsed, int64_t worked, int64_t done, int64_t chunks) noexcept nogil:
    """`worked` is the time that the caller spent on the `done` chunks that it did."""
    global alone_until, cost_worth_a_stall
    cdef int64_t lost = elapsed - worked
    # It only counts if working alone would have been faster.
    if lost > STALL_NANOSECONDS and (done == 0 or lost > worked // done * (chunks - done)):
        alone_until = now(CLOCK_MONOTONIC) + min(STALLS_ALONE * lost, <int64_t>LONGEST_TIME_ALONE)
        cost_worth_a_stall = STALLS_WORTH_A_TRY * lost * COST_PER_NANOSECOND


cdef void run_chunks(Task task, void* job, int64_t chunks, int team) noexcept nogil:
    cdef Share shares[MAX_THREADS]
    cdef int64_t chunk, started
    # The caller's count of chunks, and its time for them.
    cdef int64_t caller[2]
    cdef int thread
    if team == 1:
        for chunk in range(chunks):
            task(job, chunk, 0)
        return
    for thread in range(team):
        shares[thread].next = chunks * thread // team
        shares[thread].stop = chunks * (thread + 1) // team
    # Only a long job is likely to lose its own core, and the processor clock takes a microsecond.
    cdef clockid_t clock = CLOCK_THREAD_CPUTIME_ID if chunks >= 16 * team else CLOCK_MONOTONIC
    started = now(CLOCK_MONOTONIC)
    with parallel(num_threads=team):
        if threadid() == 0:
            caller[1] = now(clock)
            caller[0] = work_through(task, job, shares, team, 0)
            caller[1] = now(clock) - caller[1]
        else:
            work_through(task, job, shares, team, threadid())
    note_stall(now(CLOCK_MONOTONIC) - started, caller[1], caller[0], chunks)


def get_num_threads():
    """How many threads a large call uses. It is always 1 in a forked child."""
    return thread_count()


def set_num_threads(count):
    """Sets how many threads large calls use. `None` follows OpenMP and the CPU quota again."""
    global requested
    if count is not None and not 1 <= operator.index(count) <= MAX_THREADS:
        raise ValueError(f"set_num_threads: expected 1 to {MAX_THREADS} threads, got {count}")
    requested = count or 0


def _after_fork():
    global is_forked
    is_forked = True


def _read_environment():
    setting = os.environ.get("TENSORMOVE_NUM_THREADS")
    try:
        set_num_threads(int(setting) if setting else None)
    except ValueError:
        raise ValueError(
            f"TENSORMOVE_NUM_THREADS: expected 1 to {MAX_THREADS}, got {setting!r}"
        ) from None


os.register_at_fork(after_in_child=_after_fork)
_read_environment()
