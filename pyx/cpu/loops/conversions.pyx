"""Conversion between every real dtype and the four work dtypes.

The loops are free of branches, so that the compiler vectorises them.
"""

from libc.stdint cimport (
    int8_t,
    int16_t,
    int32_t,
    int64_t,
    uint8_t,
    uint16_t,
    uint32_t,
    uint64_t,
)
from libc.string cimport memcpy

from ...core.dtypes cimport (
    BFLOAT16,
    BOOL,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    FLOAT8_E4M3,
    FLOAT8_E5M2,
    INT16,
    INT32,
    INT64,
    INT8,
    UINT16,
    UINT32,
    UINT64,
    UINT8,
)
from ..dispatch cimport TILE, loops
from ..vectors cimport narrow_halves, widen_halves

ctypedef fused work_t:
    float
    double
    int32_t
    int64_t

ctypedef fused integer_t:
    int8_t
    int16_t
    int32_t
    int64_t
    uint8_t
    uint16_t
    uint32_t
    uint64_t

ctypedef fused number_t:
    integer_t
    float
    double

cdef enum:
    INFINITY_BITS = 0x7F800000
    QUIET_NAN_BITS = 0x7FC00000
    MAGNITUDE_BITS = 0x7FFFFFFF
    INT32_LIMIT = 0x7FFFFF80


cdef inline int32_t bits_of(float value) noexcept nogil:
    cdef int32_t bits
    memcpy(&bits, &value, 4)
    return bits


cdef inline float float_of(int32_t bits) noexcept nogil:
    cdef float value
    memcpy(&value, &bits, 4)
    return value


cdef inline float widen_half(uint32_t bits) noexcept nogil:
    cdef int32_t magnitude = bits & 0x7FFF
    cdef int32_t wide = (magnitude << 13) + ((127 - 15) << 23)
    wide = bits_of(magnitude * float_of((127 - 24) << 23)) if magnitude < 0x400 else wide
    wide = INFINITY_BITS if magnitude == 0x7C00 else wide
    wide = magnitude << 13 | QUIET_NAN_BITS if magnitude > 0x7C00 else wide
    return float_of(wide | bits >> 15 << 31)


cdef inline uint16_t e4m3_as_half(uint16_t bits) noexcept nogil:
    """The float16 with the same fields, which stands for 1/256 of the value."""
    cdef uint16_t magnitude = (bits & 0x7F) << 7
    return (bits & 0x80) << 8 | (0x7E00 if magnitude == 0x3F80 else magnitude)


cdef inline uint32_t narrow(
    float value, int exponent_bits, int mantissa_bits, bint has_infinity
) noexcept nogil:
    """Rounds to nearest even. A format without infinity saturates."""
    cdef int bias = (1 << (exponent_bits - 1)) - 1
    cdef int sign_bit = exponent_bits + mantissa_bits
    cdef int dropped = 23 - mantissa_bits
    cdef int32_t all_ones = (1 << sign_bit) - 1
    cdef int32_t top_exponent = ((1 << exponent_bits) - 1) << mantissa_bits
    cdef int32_t magnitude = bits_of(value) & MAGNITUDE_BITS
    # Adding a power of two whose last place is the smallest subnormal makes the adder round.
    cdef int32_t rounder = (128 - bias + dropped) << 23
    cdef int32_t subnormal = bits_of(float_of(magnitude) + float_of(rounder)) - rounder
    cdef int32_t rebiased = magnitude - ((127 - bias) << 23)
    cdef int32_t bits = (rebiased + (1 << (dropped - 1)) - 1 + (rebiased >> dropped & 1)) >> dropped
    cdef int32_t nan = all_ones
    bits = min(bits, top_exponent if has_infinity else all_ones - 1)
    bits = subnormal if magnitude < (128 - bias) << 23 else bits
    if has_infinity:
        nan = (magnitude | QUIET_NAN_BITS) >> dropped & all_ones
    bits = nan if magnitude > INFINITY_BITS else bits
    return bits | <uint32_t>bits_of(value) >> 31 << sign_bit


cdef inline uint32_t to_bfloat16(float value) noexcept nogil:
    cdef uint32_t bits = bits_of(value)
    cdef uint32_t rounded = bits + 0x7FFF + (bits >> 16 & 1)
    return (bits | QUIET_NAN_BITS if value != value else rounded) >> 16


cdef inline float round_to_odd(double value) noexcept nogil:
    """Keeps 13 significant bits, the last one set if any were lost.

    That is two more than any narrow float has, so rounding the result rounds as the original
    would, and few enough to be exact in float32 down to bfloat16's smallest subnormal.
    """
    cdef uint64_t bits, lost = (<uint64_t>1 << 40) - 1
    memcpy(&bits, &value, 8)
    bits = (bits | ((bits & lost) + lost)) & ~lost
    memcpy(&value, &bits, 8)
    return <float>value


cdef void widen_all(float* tile, const void* items, int dtype, int64_t count) noexcept nogil:
    cdef const uint8_t* bytes = <const uint8_t*>items
    cdef const uint16_t* halves = <const uint16_t*>items
    cdef uint16_t stretched[TILE]
    cdef int64_t i
    if dtype == BFLOAT16:
        for i in range(count):
            tile[i] = float_of(<uint32_t>halves[i] << 16)
        return
    if dtype == FLOAT8_E5M2:
        for i in range(count):
            stretched[i] = bytes[i] << 8
    elif dtype == FLOAT8_E4M3:
        for i in range(count):
            stretched[i] = e4m3_as_half(bytes[i])
    if dtype != FLOAT16:
        halves = stretched
    for i in range(widen_halves(tile, halves, count), count):
        tile[i] = widen_half(halves[i])
    if dtype == FLOAT8_E4M3:
        for i in range(count):
            tile[i] *= 256


cdef void narrow_all(void* items, int dtype, const float* tile, int64_t count) noexcept nogil:
    cdef uint8_t* bytes = <uint8_t*>items
    cdef uint16_t* halves = <uint16_t*>items
    cdef int64_t i
    if dtype == BFLOAT16:
        for i in range(count):
            halves[i] = to_bfloat16(tile[i])
    elif dtype == FLOAT16:
        for i in range(narrow_halves(halves, tile, count), count):
            halves[i] = narrow(tile[i], 5, 10, True)
    elif dtype == FLOAT8_E5M2:
        for i in range(count):
            bytes[i] = narrow(tile[i], 5, 2, True)
    else:
        for i in range(count):
            bytes[i] = narrow(tile[i], 4, 3, False)


cdef inline void cast_in(work_t* tile, const number_t* items, int64_t count) noexcept nogil:
    cdef int64_t i
    for i in range(count):
        tile[i] = <work_t>items[i]


cdef inline void cast_out(integer_t* items, const work_t* tile, int64_t count) noexcept nogil:
    """Integers wrap. Floats are truncated and saturate, and NaN gives 0."""
    cdef bint is_signed = <integer_t>-1 < 0
    cdef integer_t largest = <uint64_t>-1 >> (64 - 8 * sizeof(integer_t) + is_signed)
    cdef integer_t smallest = ~largest
    cdef work_t value
    cdef int64_t i
    cdef int strays = 0, fits
    if work_t is float or work_t is double:
        # Most tiles need no saturation, and then one vector instruction converts them.
        for i in range(count):
            value = tile[i]
            fits = (value >= max(<work_t>smallest, -<work_t>INT32_LIMIT)) & (
                value < min(<work_t>largest + 1, <work_t>INT32_LIMIT)
            )
            items[i] = <integer_t><int32_t>(value if fits else 0)
            strays |= not fits
        if not strays:
            return
    for i in range(count):
        value = tile[i]
        if work_t is float or work_t is double:
            value = value if value == value else 0
            value = value if value > <work_t>smallest else <work_t>smallest
            items[i] = <integer_t>value if value < <work_t>largest else largest
        else:
            items[i] = <integer_t>value


cdef void to_work_type(work_t* tile, const void* items, int dtype, int64_t count) noexcept nogil:
    cdef float widened[TILE]
    cdef int64_t i
    if dtype == BOOL:
        for i in range(count):
            tile[i] = (<const uint8_t*>items)[i] != 0
    elif dtype == INT8:
        cast_in(tile, <const int8_t*>items, count)
    elif dtype == INT16:
        cast_in(tile, <const int16_t*>items, count)
    elif dtype == INT32:
        cast_in(tile, <const int32_t*>items, count)
    elif dtype == INT64:
        cast_in(tile, <const int64_t*>items, count)
    elif dtype == UINT8:
        cast_in(tile, <const uint8_t*>items, count)
    elif dtype == UINT16:
        cast_in(tile, <const uint16_t*>items, count)
    elif dtype == UINT32:
        cast_in(tile, <const uint32_t*>items, count)
    elif dtype == UINT64:
        cast_in(tile, <const uint64_t*>items, count)
    elif work_t is float or work_t is double:
        if dtype == FLOAT32:
            cast_in(tile, <const float*>items, count)
        elif dtype == FLOAT64:
            cast_in(tile, <const double*>items, count)
        elif work_t is float:
            widen_all(tile, items, dtype, count)
        else:
            widen_all(widened, items, dtype, count)
            cast_in(tile, <const float*>widened, count)


cdef void from_work_type(void* items, int dtype, const work_t* tile, int64_t count) noexcept nogil:
    cdef float rounded[TILE]
    cdef int64_t i
    if dtype == BOOL:
        for i in range(count):
            (<uint8_t*>items)[i] = tile[i] != 0
    elif dtype == INT8:
        cast_out(<int8_t*>items, tile, count)
    elif dtype == INT16:
        cast_out(<int16_t*>items, tile, count)
    elif dtype == INT32:
        cast_out(<int32_t*>items, tile, count)
    elif dtype == INT64:
        cast_out(<int64_t*>items, tile, count)
    elif dtype == UINT8:
        cast_out(<uint8_t*>items, tile, count)
    elif dtype == UINT16:
        cast_out(<uint16_t*>items, tile, count)
    elif dtype == UINT32:
        cast_out(<uint32_t*>items, tile, count)
    elif dtype == UINT64:
        cast_out(<uint64_t*>items, tile, count)
    elif work_t is float or work_t is double:
        if dtype == FLOAT32:
            cast_in(<float*>items, tile, count)
        elif dtype == FLOAT64:
            cast_in(<double*>items, tile, count)
        elif work_t is float:
            narrow_all(items, dtype, tile, count)
        else:
            for i in range(count):
                rounded[i] = round_to_odd(tile[i])
            narrow_all(items, dtype, rounded, count)


cdef void to_work(void* tile, int work, const void* items, int dtype, int64_t count) noexcept nogil:
    if work == FLOAT32:
        to_work_type(<float*>tile, items, dtype, count)
    elif work == FLOAT64:
        to_work_type(<double*>tile, items, dtype, count)
    elif work == INT32:
        to_work_type(<int32_t*>tile, items, dtype, count)
    else:
        to_work_type(<int64_t*>tile, items, dtype, count)


cdef void from_work(
    void* items, int dtype, const void* tile, int work, int64_t count
) noexcept nogil:
    if work == FLOAT32:
        from_work_type(items, dtype, <const float*>tile, count)
    elif work == FLOAT64:
        from_work_type(items, dtype, <const double*>tile, count)
    elif work == INT32:
        from_work_type(items, dtype, <const int32_t*>tile, count)
    else:
        from_work_type(items, dtype, <const int64_t*>tile, count)


def install():
    loops.to_work = to_work
    loops.from_work = from_work
