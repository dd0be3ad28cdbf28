"""Moves: what operators lower to and executors run. Nothing here is particular to a device."""

from libc.stdint cimport int64_t, uint8_t, uint64_t

from .dtypes cimport itemsize

cdef enum:
    ASSIGN  # dst = src * scale + shift
    ADD  # dst += src * scale
    LERP  # dst += scale * (src - dst)

# A move's operands, as indices into its arrays.
cdef enum:
    DST, SRC, SCALE, SHIFT
    OPERANDS

cdef enum:
    # An operand flag beside those of a view: round this 64-bit integer to odd on its way to
    # float64, so that the later rounding to a narrow float is the only one that counts.
    ROUND_TO_ODD = 128

# What happens to each element.
cdef struct Transform:
    uint8_t action
    # The dtype that arithmetic and conversion pass through: FLOAT32, FLOAT64, INT32 or INT64.
    uint8_t work
    uint8_t dtypes[OPERANDS]
    uint8_t flags[OPERANDS]
    uint8_t has_scale
    uint8_t has_shift
    # The bytes are copied as they are.
    uint8_t bitwise
    # Integers are narrowed, and each must fit.
    uint8_t checks_range
    # Set by the executor, with `misfit`, when one does not.
    uint8_t overflowed
    int64_t misfit

cdef struct Axis:
    int64_t extent
    int64_t byte_strides[OPERANDS]

# Where an operand's items lie: item i starts `(index[i] or i) * byte_stride` bytes in.
cdef struct Side:
    const int64_t* index
    int64_t byte_stride
    # Between the rows of one segment.
    int64_t byte_step
    # 0 if the index is on the host. Else it is on the GPU and may be unchecked: an entry that is
    # not below this reads zeros, or is not written.
    int64_t gpu_bound

cdef extern from "<stdint.h>":
    # The source index of a segment whose rows another move brings.
    const int64_t ABSENT "INT64_MIN"

# Runs of rows. Tables on the host are checked and private to the call.
cdef struct Segments:
    int64_t count
    # Segment i has `offsets[i + 1] - offsets[i]` rows; one row each if NULL.
    const int64_t* offsets
    Side sides[OPERANDS]
    # The operand whose segments end, rather than start, where its side says; or -1.
    int right_aligned
    # Every destination segment is brought to `width` rows by this move of one row; or NULL.
    Move* filler
    int64_t width
    # Some source indices are ABSENT.
    bint has_absent
    # Single rows whose destination index may repeat: they must be applied in order.
    bint may_repeat

# Destination row i receives the sum of `offsets[i + 1] - offsets[i]` of the source's items.
cdef struct Reduction:
    int64_t count
    const int64_t* offsets
    # `offsets` and `divisors` are on the GPU, and may be unchecked.
    bint has_gpu_offsets
    # The first of those items, if it is not `offsets[i]`; and how many items there are.
    const int64_t* starts
    int64_t source_count
    # Longer sums are left to another move.
    int64_t longest
    Side source, destination
    # Sum i is divided by `divisors[i + 1] - divisors[i]`, where that is over 1; or NULL.
    const int64_t* divisors
    # Brings one source row to the dtype of the sum.
    Move* loader
    # Stands for the sum in `loader` and in the move that writes it.
    char* sum_origin
    # Every source row is aligned to its dtype.
    bint is_aligned
    # The source's index may be the caller's own, unchecked. An entry past this one reads row 0,
    # and the executor sets `strayed`.
    uint64_t largest_index
    bint strayed

# A strided N-d move. With `segments` or `reduction`, it describes one row of those.
cdef struct Move:
    char* data[OPERANDS]
    # Innermost first in the destination, without unit axes, merged where possible; at least one.
    Axis* axes
    int ndim
    # A call's moves of one phase are independent; a later phase waits for the earlier ones.
    int phase
    # A bit for each operand that is on the GPU.
    int gpu_operands
    # Elements in `axes`.
    int64_t size
    Transform transform
    Segments* segments
    Reduction* reduction
    # The leaf that an overflow is reported for.
    const void* origin
    # The executor's own: how it walks the axes, in how many units, and at what cost.
    int walk
    void* walk_plan
    int64_t units
    int64_t cost_end


cdef inline char* start_of(const Side* side, char* base, int64_t item) noexcept nogil:
    cdef size_t position = item if side.index == NULL else side.index[item]
    return <char*>(<size_t>base + position * side.byte_stride)


cdef inline bint is_plain_copy(const Move* move) noexcept nogil:
    return (
        move.transform.bitwise
        and move.ndim == 1
        and move.segments == NULL
        and move.reduction == NULL
        and move.axes.byte_strides[DST] == move.axes.byte_strides[SRC]
        and move.axes.byte_strides[DST] == itemsize(move.transform.dtypes[DST])
    )


cdef inline int64_t move_nbytes(const Move* move) noexcept nogil:
    return move.size * itemsize(move.transform.dtypes[DST])
