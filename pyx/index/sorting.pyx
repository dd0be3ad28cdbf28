"""A stable, parallel radix sort. Its time follows the count and the keys' varying bits."""

from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy, memset

from ..core.call cimport new_table
from ..core.integers cimport leading_zeros, trailing_zeros
from ..cpu.threads cimport run_chunks, team_size

cdef enum:
    SHORTEST_RADIX_SORT = 40
    WIDEST_DIGIT = 11
    BATCH = 4
    # What sorting an entry costs, in bytes moved.
    ENTRY_COST = 64

# Each entry travels as one word: its key above its payload.
cdef struct Sort:
    int64_t* keys
    int64_t* payloads
    uint64_t* words
    uint64_t* spare
    int64_t count
    int parts
    int payload_bits, shift, digit_bits
    # For each part, the count of each digit, and then where its next entry with that digit goes.
    int64_t* buckets
    bint is_first_pass


cdef inline int bit_length(uint64_t value) noexcept nogil:
    return 64 - leading_zeros(value) if value else 0


cdef void insertion_sort(int64_t* keys, int64_t* payloads, int64_t count) noexcept nogil:
    cdef int64_t index, at, key, payload
    for index in range(1, count):
        key, payload, at = keys[index], payloads[index], index
        while at and keys[at - 1] > key:
            keys[at], payloads[at] = keys[at - 1], payloads[at - 1]
            at -= 1
        keys[at], payloads[at] = key, payload


cdef inline void pass_batch(
    const Sort* sort, int64_t* buckets, int64_t start, int count, bint moves
) noexcept nogil:
    """Counts a few entries, and perhaps moves them.

    Where neighbours often share a digit, the processor stops running loads ahead of stores whose
    addresses it does not know yet. Loading first and storing last leaves it one wait a batch.
    """
    cdef uint64_t words[BATCH]
    cdef int64_t digit
    cdef int64_t slots[BATCH]
    cdef int i
    for i in range(count):
        words[i] = sort.words[start + i]
        slots[i] = words[i] >> sort.shift & ((1 << sort.digit_bits) - 1)
    for i in range(count):
        digit = slots[i]
        slots[i] = buckets[digit]
        buckets[digit] = slots[i] + 1
    for i in range(count if moves else 0):
        sort.spare[slots[i]] = words[i]


cdef inline void pass_part(const Sort* sort, int64_t part, bint moves) noexcept nogil:
    cdef int64_t* buckets = sort.buckets + (part << sort.digit_bits)
    cdef int64_t at = sort.count * part // sort.parts, stop = sort.count * (part + 1) // sort.parts
    while at + BATCH <= stop:
        pass_batch(sort, buckets, at, BATCH, moves)
        at += BATCH
    pass_batch(sort, buckets, at, stop - at, moves)


cdef void count_digits(void* job, int64_t part, int _thread) noexcept nogil:
    cdef Sort sort = (<Sort*>job)[0]
    cdef int64_t at
    if sort.is_first_pass:
        for at in range(sort.count * part // sort.parts, sort.count * (part + 1) // sort.parts):
            sort.words[at] = <uint64_t>sort.keys[at] << sort.payload_bits | sort.payloads[at]
    memset(sort.buckets + (part << sort.digit_bits), 0, sizeof(int64_t) << sort.digit_bits)
    pass_part(&sort, part, False)


cdef void distribute(void* job, int64_t part, int _thread) noexcept nogil:
    cdef Sort sort = (<Sort*>job)[0]
    pass_part(&sort, part, True)


cdef void unpack(void* job, int64_t part, int _thread) noexcept nogil:
    cdef Sort sort = (<Sort*>job)[0]
    cdef uint64_t mask = (<uint64_t>1 << sort.payload_bits) - 1
    cdef int64_t index
    for index in range(sort.count * part // sort.parts, sort.count * (part + 1) // sort.parts):
        sort.keys[index] = sort.words[index] >> sort.payload_bits
        sort.payloads[index] = sort.words[index] & mask


cdef void radix_sort(Sort* sort, uint64_t varying) noexcept nogil:
    cdef int64_t total, digit, part, count
    cdef int lowest, remaining, widest = min(bit_length(sort.count) - 1, <int>WIDEST_DIGIT)
    sort.is_first_pass = True
    while varying:
        lowest = trailing_zeros(varying)
        remaining = bit_length(varying) - lowest
        # As few passes as possible, of equal width.
        sort.digit_bits = (remaining - 1) // ((remaining - 1) // widest + 1) + 1
        sort.shift = sort.payload_bits + lowest
        run_chunks(count_digits, sort, sort.parts, sort.parts)
        total = 0
        for digit in range(1 << sort.digit_bits):
            for part in range(sort.parts):
                count = sort.buckets[(part << sort.digit_bits) + digit]
                sort.buckets[(part << sort.digit_bits) + digit] = total
                total += count
        run_chunks(distribute, sort, sort.parts, sort.parts)
        sort.words, sort.spare = sort.spare, sort.words
        sort.is_first_pass = False
        varying &= ~(((<uint64_t>1 << sort.digit_bits) - 1) << lowest)
    run_chunks(unpack, sort, sort.parts, sort.parts)


cdef int sort_in_rounds(Call call, int64_t* keys, int64_t* payloads, int64_t count) except -1:
    """For entries too wide for a word: sorts positions by the keys' low bits, then their high."""
    cdef int64_t* order = new_table(call, count)
    cdef int64_t* part = new_table(call, count)
    cdef int low_bits = 64 - bit_length(count), round
    cdef int64_t index
    for index in range(count):
        order[index] = index
    for round in range((62 + low_bits) // low_bits):
        for index in range(count):
            part[index] = keys[order[index]] >> round * low_bits & ((<int64_t>1 << low_bits) - 1)
        sort_by_key(call, part, order, count)
    for index in range(count):
        part[index], order[index] = keys[order[index]], payloads[order[index]]
    memcpy(keys, part, count * sizeof(int64_t))
    memcpy(payloads, order, count * sizeof(int64_t))
    return 0


cdef int sort_by_key(Call call, int64_t* keys, int64_t* payloads, int64_t count) except -1:
    """Sorts both arrays in place. Nothing in them may be negative."""
    if count < SHORTEST_RADIX_SORT:
        insertion_sort(keys, payloads, count)
        return 0
    cdef uint64_t varying = 0, falls = 0, payload_bits = 0
    cdef int64_t index
    for index in range(1, count):
        varying |= keys[index] ^ keys[0]
        falls |= keys[index] - keys[index - 1]
        payload_bits |= payloads[index]
    if <int64_t>falls >= 0:
        return 0
    cdef Sort sort
    sort.payload_bits = bit_length(payload_bits | payloads[0])
    if bit_length(varying | keys[0]) + sort.payload_bits > 64:
        return sort_in_rounds(call, keys, payloads, count)
    sort.keys, sort.payloads, sort.count = keys, payloads, count
    sort.parts = team_size(count * ENTRY_COST)
    sort.words = <uint64_t*>new_table(call, count)
    sort.spare = <uint64_t*>new_table(call, count)
    sort.buckets = new_table(call, sort.parts * min(count, 1 << WIDEST_DIGIT))
    with nogil:
        radix_sort(&sort, varying)
    return 0
