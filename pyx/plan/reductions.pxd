from libc.stdint cimport int64_t

from ..core.call cimport Call
from ..core.moves cimport Move, Side
from ..core.views cimport View
from ..index.groups cimport Groups
from .lowering cimport Effect

# Sum i takes the source's items `offsets[i]` to `offsets[i + 1]`, and goes to item i of `dst`.
cdef struct Sums:
    int64_t count
    const int64_t* offsets
    Side dst, src
    # Sum i is divided by `divisors[i + 1] - divisors[i]`; or NULL.
    const int64_t* divisors
    # 0 if the source's index is checked and private. Else the source's height, and the caller
    # must ask `has_strayed` after the moves have run.
    int64_t unchecked_bound
    # 0 if `offsets` and `divisors` are on the host. Else how many items the source has.
    int64_t gpu_source_count

cdef bint has_strayed(const Move* moves, int64_t count) noexcept
cdef int sum_dtype(int dst, int src) noexcept
cdef Sums sums_of(const Groups* groups, Side dst, int64_t src_byte_stride) noexcept
cdef int add_sums(
    Call call, Sums sums, const View* dst_row, const View* src_row, const Effect* effect
) except -1
cdef int add_in_order(
    Call call, Side dst, const View* dst_row, Side src, const View* src_row, int64_t count,
    const Effect* effect, bint is_unique=*,
) except -1
cdef int add_summed(
    Call call, Side dst, const View* dst_row, Side src, const View* src_row, int64_t count,
    const Effect* effect,
) except -1
