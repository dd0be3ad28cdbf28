"""Runs a call's moves, phase by phase, and reports an integer that does not fit."""

from libc.stdint cimport uint64_t

from ..core.call cimport Place, scratch
from ..core.dtypes cimport UINT64, numpy_dtype
from ..core.moves cimport DST, SRC, Transform
from ..cpu.executor cimport run_on_cpu
from ..gpu.transfers cimport run_anywhere
from ..read.autograd cimport bump_versions


cdef int raise_overflow(Call call, const Move* moves, int64_t count) except -1:
    cdef const Transform* transform
    cdef int64_t index
    for index in range(count):
        transform = &moves[index].transform
        if transform.overflowed:
            value = <object>transform.misfit
            if transform.dtypes[SRC] == UINT64:
                value = <uint64_t>transform.misfit
            call.place = <const Place*>moves[index].origin
            raise call.error(
                OverflowError,
                f"{value} does not fit in {numpy_dtype(transform.dtypes[DST])}; "
                'casting="unsafe" lets integers wrap',
            )
    return 0


cdef int run_now(Call call, Move* moves, int64_t count, bint rehearses=False) except -1:
    if call.gpu is None:
        return run_on_cpu(call, moves, count, rehearses)
    return run_anywhere(call, moves, count, rehearses)


cdef Move* in_order_of_phase(Call call, Move* moves, int64_t count, int last_phase) except NULL:
    cdef Move* ordered = <Move*>scratch(call, count * sizeof(Move))
    cdef int64_t placed = 0, index
    cdef int phase
    for phase in range(last_phase + 1):
        for index in range(count):
            if moves[index].phase == phase:
                ordered[placed] = moves[index]
                placed += 1
    return ordered


cdef int run_collected(Call call, int64_t first, bint is_final) except -1:
    cdef Move* moves = call.moves + first
    cdef int64_t count = call.move_count - first, start = 0, index
    cdef bint narrows = False
    cdef int last_phase = 0
    for index in range(count):
        narrows |= moves[index].transform.checks_range
        last_phase = max(last_phase, moves[index].phase)
    call.move_count = first
    if narrows and is_final and call.writes_in_place:
        run_now(call, moves, count, True)
        raise_overflow(call, moves, count)
        for index in range(count):
            moves[index].transform.checks_range = False
    if last_phase:
        moves = in_order_of_phase(call, moves, count, last_phase)
    if is_final:
        bump_versions(call)
    for index in range(1, count + 1):
        if index == count or moves[index].phase != moves[start].phase:
            run_now(call, moves + start, index - start)
            start = index
    if narrows:
        raise_overflow(call, moves, count)
    return 0


cdef int run_moves_since(Call call, int64_t first) except -1:
    """Runs the latest moves, which write only to scratch memory, ahead of the others."""
    return run_collected(call, first, False)


cdef int run_moves(Call call) except -1:
    """Runs the moves that the call has collected, and forgets them."""
    return run_collected(call, 0, True)
