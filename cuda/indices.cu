// Checks, scans, sorts and groups tables of int64. Each kernel takes KEYS_A_BLOCK keys a block,
// except `scan_counts`.
#include "search.cuh"

constexpr int WARP = 32, WARPS = THREADS / WARP, ROUNDS = KEYS_A_BLOCK / THREADS;
constexpr int DIGITS = 1 << DIGIT_BITS;
constexpr unsigned WHOLE_WARP = ~0u;
static_assert(DIGITS == THREADS, "each thread looks after one digit");

#define INDEX_KERNEL(name) \
  extern "C" __global__ void __launch_bounds__(THREADS) name(const IndexJob job)

template <class Visit>
__device__ __forceinline__ void for_each_position(const IndexJob& job, Visit visit) {
#pragma unroll
  for (int round = 0; round < ROUNDS; ++round) {
    int64_t at = (int64_t)blockIdx.x * KEYS_A_BLOCK + round * THREADS + threadIdx.x;
    if (at < job.count) visit(at);
  }
}

// The sum of the earlier threads' values. `total` grows by the whole block's.
__device__ __forceinline__ int64_t scan_block(int64_t value, int64_t& total) {
  __shared__ int64_t by_warp[WARPS];
  int lane = threadIdx.x % WARP, warp = threadIdx.x / WARP;
  int64_t sum = value;
#pragma unroll
  for (int distance = 1; distance < WARP; distance *= 2) {
    int64_t earlier = __shfl_up_sync(WHOLE_WARP, sum, distance);
    if (lane >= distance) sum += earlier;
  }
  if (lane == WARP - 1) by_warp[warp] = sum;
  __syncthreads();
#pragma unroll
  for (int other = 0; other < WARPS; ++other) {
    if (other < warp) sum += by_warp[other];
    total += by_warp[other];
  }
  __syncthreads();
  return sum - value;
}

// Sets `answer` if a key is outside [0, bound).
INDEX_KERNEL(check_keys) {
  for_each_position(job, [&](int64_t at) {
    if ((uint64_t)job.keys[at] >= (uint64_t)job.bound) *job.answer = 1;
  });
}

// For each of `count` items, which of `bound` sequences it is in. `keys` are their offsets.
INDEX_KERNEL(find_owners) {
  for_each_position(job, [&](int64_t at) {
    job.new_members[at] =
        last_starting_by(at, 0, job.bound - 1, [&](int64_t each) { return job.keys[each]; });
  });
}

// `counts` is a hash table of 2^shift slots. Each holds 0, or one more than a key's last position.
__device__ __forceinline__ unsigned long long* slot_for(const IndexJob& job, int64_t at) {
  uint64_t slot = job.keys[at] * 0x9E3779B97F4A7C15ull >> (64 - job.shift);
  for (;; slot = (slot + 1) & ((1ull << job.shift) - 1)) {
    unsigned long long* holder = (unsigned long long*)job.counts + slot;
    unsigned long long found = atomicCAS(holder, 0, at + 1);
    if (!found || job.keys[found - 1] == job.keys[at]) return holder;
  }
}

INDEX_KERNEL(find_last_keys) {
  for_each_position(job, [&](int64_t at) { atomicMax(slot_for(job, at), at + 1ull); });
}

// Copies the keys, with `bound` in place of each one that comes again later.
INDEX_KERNEL(keep_last_keys) {
  for_each_position(job, [&](int64_t at) {
    job.new_keys[at] = *slot_for(job, at) == at + 1ull ? job.keys[at] : job.bound;
  });
}

// One pass of a stable radix sort is `count_digits`, `scan_counts` and `distribute_keys`.
// Keys that are out of range become `bound`, and so come last.
__device__ __forceinline__ uint64_t key_at(const IndexJob& job, int64_t at) {
  return min((uint64_t)job.keys[at], (uint64_t)job.bound);
}

// `counts` gets a row for each digit, with a column for each block.
INDEX_KERNEL(count_digits) {
  __shared__ unsigned counts[DIGITS];
  counts[threadIdx.x] = 0;
  __syncthreads();
  for_each_position(
      job, [&](int64_t at) { atomicAdd(&counts[(key_at(job, at) >> job.shift) % DIGITS], 1u); });
  __syncthreads();
  job.counts[(int64_t)threadIdx.x * gridDim.x + blockIdx.x] = counts[threadIdx.x];
}

// Each block turns one row of `counts` into running totals, and puts the row's sum in `totals`.
INDEX_KERNEL(scan_counts) {
  int64_t length = (job.count - 1) / KEYS_A_BLOCK + 1, total = 0;
  int64_t* row = job.counts + blockIdx.x * length;
  for (int64_t start = 0; start < length; start += THREADS) {
    int64_t at = start + threadIdx.x, before = total;
    before += scan_block(at < length ? row[at] : 0, total);
    if (at < length) row[at] = before;
  }
  if (threadIdx.x == 0) job.totals[blockIdx.x] = total;
}

// Without `members`, each key's member is its position.
INDEX_KERNEL(distribute_keys) {
  // Each warp takes a stretch of neighbouring keys, and ranks each among those with its digit.
  __shared__ int64_t starts[WARPS][DIGITS];
  int lane = threadIdx.x % WARP, warp = threadIdx.x / WARP, ranks[ROUNDS];
  int64_t first = (int64_t)blockIdx.x * KEYS_A_BLOCK + warp * ROUNDS * WARP + lane;
  uint64_t keys[ROUNDS];
  for (int other = 0; other < WARPS; ++other) starts[other][threadIdx.x] = 0;
  int64_t total = 0, start = scan_block(job.totals[threadIdx.x], total);
#pragma unroll
  for (int round = 0; round < ROUNDS; ++round)
    keys[round] = first + round * WARP < job.count ? key_at(job, first + round * WARP) : ~0ull;
#pragma unroll
  for (int round = 0; round < ROUNDS; ++round) {
    int digit = (keys[round] >> job.shift) % DIGITS;
    unsigned alike = __match_any_sync(WHOLE_WARP, digit), before = alike & ((1u << lane) - 1);
    ranks[round] = starts[warp][digit] + __popc(before);
    __syncwarp();
    if (!before) starts[warp][digit] += __popc(alike);
    __syncwarp();
  }
  __syncthreads();
  start += job.counts[(int64_t)threadIdx.x * gridDim.x + blockIdx.x];
  for (int other = 0; other < WARPS; ++other) {
    int64_t count = starts[other][threadIdx.x];
    starts[other][threadIdx.x] = start;
    start += count;
  }
  __syncthreads();
#pragma unroll
  for (int round = 0; round < ROUNDS; ++round) {
    int64_t at = first + round * WARP;
    if (at >= job.count) break;
    int64_t place = starts[warp][(keys[round] >> job.shift) % DIGITS] + ranks[round];
    job.new_keys[place] = keys[round];
    job.new_members[place] = job.members ? job.members[at] : at;
  }
}

// Grouping sorted keys is `count_groups`, `scan_counts` of one row, and `write_groups`.
// Here each thread takes neighbouring keys, and gets a bit for each that starts a group.
__device__ __forceinline__ unsigned group_starts(const IndexJob& job, int64_t first) {
  unsigned starts = 0;
#pragma unroll
  for (int i = 0; i < ROUNDS; ++i)
    if (first + i < job.count && (first + i == 0 || job.keys[first + i] != job.keys[first + i - 1]))
      starts |= 1u << i;
  return starts;
}

INDEX_KERNEL(count_groups) {
  int64_t first = (int64_t)blockIdx.x * KEYS_A_BLOCK + threadIdx.x * ROUNDS, total = 0;
  scan_block(__popc(group_starts(job, first)), total);
  if (threadIdx.x == 0) job.counts[blockIdx.x] = total;
}

// `new_keys` and `new_members` get the groups' keys and offsets, and then empty groups of the key
// `bound`, up to `count`. `answer`, if there is one, gets the number of groups that are in range.
INDEX_KERNEL(write_groups) {
  int64_t first = (int64_t)blockIdx.x * KEYS_A_BLOCK + threadIdx.x * ROUNDS, total = 0;
  unsigned starts = group_starts(job, first);
  int64_t group = job.counts[blockIdx.x] + scan_block(__popc(starts), total);
  for (int64_t at = first; at < min(first + ROUNDS, job.count); ++at) {
    if (starts >> (at - first) & 1)
      job.new_keys[group] = job.keys[at], job.new_members[group++] = at;
    if (at >= *job.totals) job.new_keys[at] = job.bound, job.new_members[at] = job.count;
  }
  if (first > 0) return;
  job.new_members[job.count] = job.count;
  if (job.answer) *job.answer = *job.totals - (job.keys[job.count - 1] == job.bound);
}
