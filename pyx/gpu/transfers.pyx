"""Runs moves wherever their operands are. Those between the host and a GPU share one pipeline:
the host works on one staging block while another is on its way.
"""

from libc.string cimport memset

from ..core.call cimport new_table, scratch
from ..core.moves cimport ABSENT, DST, SRC, Segments, Side, is_plain_copy, move_nbytes
from ..cpu.executor cimport run_on_cpu
from .driver cimport check, driver
from .executor cimport run_on_gpu
from .lanes cimport Lane, lane_of
from .memory cimport GpuMemory
from .pieces cimport Cutter
from .staging cimport Block

cdef enum:
    ON_HOST, ON_GPU, UPLOAD, DOWNLOAD
    ROUTES

# The moves that finish one block of a transfer, and the moves that they are pieces of.
cdef struct Batch:
    Move* finishes
    Move** origins
    int64_t count


cdef bint has_constant_source(const Move* move) noexcept:
    cdef int axis
    for axis in range(move.ndim):
        if move.axes[axis].extent > 1 and move.axes[axis].byte_strides[SRC]:
            return False
    if move.segments == NULL:
        return True
    cdef const Segments* segments = move.segments
    # An empty array's strides may be 0 too, but it has no element to read.
    cdef int64_t rows = segments.offsets[segments.count] if segments.offsets else segments.count
    if rows == 0 and not segments.has_absent:
        return False
    return not (segments.sides[SRC].byte_stride or segments.sides[SRC].byte_step)


cdef int route_of(const Move* move) noexcept:
    if move.size == 0:
        return ON_HOST
    if not move.gpu_operands >> DST & 1:
        return DOWNLOAD if move.gpu_operands >> SRC & 1 else ON_HOST
    return ON_GPU if move.gpu_operands >> SRC & 1 or has_constant_source(move) else UPLOAD


cdef void rebase(Move* moves, int64_t count, int operand, char* block) noexcept:
    cdef int64_t at
    for at in range(count):
        moves[at].data[operand] = block + <size_t>moves[at].data[operand]


cdef void report_overflows(const Move* pieces, Move** origins, int64_t count) noexcept:
    cdef int64_t at
    for at in range(count):
        if pieces[at].transform.overflowed and not origins[at].transform.overflowed:
            origins[at].transform.overflowed = True
            origins[at].transform.misfit = pieces[at].transform.misfit


cdef class Upload(Cutter):
    cdef Lane lane
    cdef bint rehearses

    cdef int flush(self) except -1:
        cdef Block block = self.lane.take_block(self.nbytes)
        cdef int64_t nbytes = self.nbytes, count = self.count
        cdef GpuMemory copy = None
        cdef char* target = self.finishes.data[DST]
        self.count = self.nbytes = 0
        try:
            rebase(self.gathers, count, DST, block.data)
            run_on_cpu(self.call, self.gathers, count, False)
            report_overflows(self.gathers, self.origins, count)
            if count == 1 and is_plain_copy(self.finishes) and not self.rehearses:
                nbytes = move_nbytes(self.finishes)
            else:
                copy = self.lane.allocate(nbytes)
                target = copy.data
            check(driver.upload(target, block.data, nbytes, self.lane.stream))
        finally:
            block.release(self.lane.stream)
        if copy is not None:
            rebase(self.finishes, count, SRC, copy.data)
            run_on_gpu(self.call, self.finishes, count, self.rehearses)
            report_overflows(self.finishes, self.origins, count)
        return 0


cdef class Download(Cutter):
    cdef Lane lane
    cdef bint rehearses
    # The block that is on its way, and what to do with it.
    cdef Block arriving
    cdef Batch batch

    cdef int flush(self) except -1:
        cdef int64_t nbytes = self.nbytes, count = self.count
        cdef char* source = self.gathers.data[SRC]
        cdef GpuMemory copy
        if count == 1 and is_plain_copy(self.gathers):
            nbytes = move_nbytes(self.gathers)
        else:
            copy = self.lane.allocate(nbytes)
            source = copy.data
            rebase(self.gathers, count, DST, source)
            run_on_gpu(self.call, self.gathers, count, False)
            report_overflows(self.gathers, self.origins, count)
        cdef Block block = self.lane.take_block(nbytes)
        try:
            check(driver.download(block.data, source, nbytes, self.lane.stream))
            check(driver.record_event(block.event, self.lane.stream))
            self.finish()
        except BaseException:
            block.release(self.lane.stream)
            raise
        self.arriving, self.batch = block, Batch(self.finishes, self.origins, count)
        self.gathers = self.finishes = NULL
        self.origins = NULL
        self.count = self.capacity = self.nbytes = 0
        return 0

    cdef int finish(self) except -1:
        cdef Block block = self.arriving
        cdef int status
        if block is None:
            return 0
        self.arriving = None
        try:
            with nogil:
                status = driver.wait_for_event(block.event)
            check(status)
            rebase(self.batch.finishes, self.batch.count, SRC, block.data)
            run_on_cpu(self.call, self.batch.finishes, self.batch.count, self.rehearses)
            report_overflows(self.batch.finishes, self.batch.origins, self.batch.count)
        finally:
            block.release(self.lane.stream)
        return 0


cdef int fill_only(Call call, const Move* move) except -1:
    """Runs the fill of a move whose rows come from the other device."""
    cdef Segments segments = move.segments[0]
    cdef Move filling = segments.filler[0]
    cdef int64_t* nothing = new_table(call, segments.count)
    cdef int64_t at
    for at in range(segments.count):
        nothing[at] = ABSENT
    memset(&segments.sides[SRC], 0, sizeof(segments.sides) - sizeof(Side))
    segments.sides[SRC].index, segments.has_absent = nothing, True
    filling.segments = &segments
    return run_anywhere(call, &filling, 1, False)


cdef int transfer(Cutter cutter, Move* moves, int64_t count, bint rehearses) except -1:
    cdef Move* move
    cdef int64_t at
    for at in range(count):
        move = cutter.origin = &moves[at]
        if rehearses and not move.transform.checks_range:
            continue
        if not rehearses and move.segments != NULL and move.segments.filler != NULL:
            fill_only(cutter.call, move)
        cutter.cut(move)
    return cutter.flush() if cutter.count else 0


cdef int run_route(Call call, int route, Move* moves, int64_t count, bint rehearses) except -1:
    if route == ON_HOST:
        return run_on_cpu(call, moves, count, rehearses)
    if route == ON_GPU:
        return run_on_gpu(call, moves, count, rehearses)
    cdef Lane lane = lane_of(call)
    cdef Upload upload
    cdef Download download
    with lane:
        if route == UPLOAD:
            upload = Upload.__new__(Upload)
            upload.call, upload.lane, upload.rehearses, upload.uploads = call, lane, rehearses, True
            return transfer(upload, moves, count, rehearses)
        download = Download.__new__(Download)
        download.call, download.lane, download.rehearses = call, lane, rehearses
        try:
            transfer(download, moves, count, rehearses)
        finally:
            download.finish()
    return 0


cdef int run_anywhere(Call call, Move* moves, int64_t count, bint rehearses) except -1:
    """Runs independent moves, which it puts in order of their routes."""
    if count == 1:
        return run_route(call, route_of(moves), moves, 1, rehearses)
    cdef Move* unsorted = <Move*>scratch(call, count * sizeof(Move))
    cdef int64_t start, stop = 0, at
    cdef int route
    for at in range(count):
        unsorted[at] = moves[at]
    for route in range(ROUTES):
        start = stop
        for at in range(count):
            if route_of(&unsorted[at]) == route:
                moves[stop] = unsorted[at]
                stop += 1
        if stop > start:
            run_route(call, route, moves + start, stop - start, rehearses)
    return 0
