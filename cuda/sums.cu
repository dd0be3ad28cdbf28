// Row reductions. One thread adds up one unit of a sum, in the order of its rows, so there are no
// atomics. A sum of more than SUM_BLOCK rows is the sum of its blocks' sums, which come first.
#include "blocks.cuh"

constexpr int ROWS_IN_FLIGHT = 4;

struct Range {
  int64_t start, stop;
};

// Offsets on the GPU may be unchecked.
__device__ __forceinline__ Range range_of(const Block& block, int64_t sum) {
  const Sums& sums = block.form<Sums>();
  const int64_t* ends = block.table(sums.offsets) + sum;
  int64_t stop = max(min(ends[1], sums.source_count), (int64_t)0);
  return {max(min(ends[0], stop), (int64_t)0), stop};
}

// Of the blocks of long sums, at most two start within any SUM_BLOCK rows: one of the sum that was
// under way, and the first of a new one. So a block's place is known without counting the others.
__device__ __forceinline__ uint4& partial(
    const Sums& sums, int64_t start, bool is_first, int64_t unit) {
  return ((uint4*)sums.partials)[(start / SUM_BLOCK * 2 + is_first) * sums.row_units + unit];
}

// The sum of `load(i)` for i below `count`, after `decode`.
template <class W, class Load, class Decode>
__device__ __forceinline__ Items<W> add_up(int64_t count, Load load, Decode decode) {
  Items<W> total;
#pragma unroll
  for (W& lane : total.at) lane = count ? -W(0) : W(0);
#pragma unroll 1
  for (int64_t first = 0; first < count; first += ROWS_IN_FLIGHT) {
    uint4 runs[ROWS_IN_FLIGHT] = {};
#pragma unroll
    for (int i = 0; i < ROWS_IN_FLIGHT; ++i)
      if (first + i < count) runs[i] = load(first + i);
#pragma unroll
    for (int i = 0; i < ROWS_IN_FLIGHT; ++i) {
      if (first + i >= count) break;
      Items<W> row = decode(runs[i]);
#pragma unroll
      for (int lane = 0; lane < total.count; ++lane) total.at[lane] += row.at[lane];
    }
  }
  return total;
}

template <class W>
__device__ __forceinline__ uint4
sum_in(const Block& block, const Unit& unit, int64_t unit_in_row, Range range, int64_t divisor) {
  const Sums& sums = block.form<Sums>();
  int64_t length = range.stop - range.start, byte_stride = axes_of(block.task)->byte_strides[SRC];
  int size = itemsize(sums.source_dtype);
  auto load_row = [&](int64_t at) {
    char* data = unit.data[SRC];
    if (!block.seek(data, sums.source, range.start + at)) return uint4{};
    return load_run(data, byte_stride, size, unit.count);
  };
  auto decode_row = [&](uint4 run) {
    return decode<W>(run, sums.source_dtype, sums.source_flags, block.task.dtypes[SRC]);
  };
  auto load_partial = [&](int64_t at) {
    return partial(sums, range.start + at * SUM_BLOCK, at == 0, unit_in_row);
  };
  Items<W> total = length <= SUM_BLOCK
                       ? add_up<W>(length, load_row, decode_row)
                       : add_up<W>((length - 1) / SUM_BLOCK + 1, load_partial, [](uint4 run) {
                           return bits_as<Items<W>>(run);
                         });
  if (divisor > 1) {
#pragma unroll
    for (W& lane : total.at) lane /= (W)divisor;
  }
  return bits_as<uint4>(total);
}

__device__ __forceinline__ uint4
sum_of(const Block& block, const Unit& unit, int64_t unit_in_row, Range range, int64_t divisor) {
  switch (component(block.task.dtypes[SRC])) {
    case FLOAT32: return sum_in<float>(block, unit, unit_in_row, range, divisor);
    case FLOAT64: return sum_in<double>(block, unit, unit_in_row, range, divisor);
    case INT32: return sum_in<uint32_t>(block, unit, unit_in_row, range, divisor);
    default: return sum_in<uint64_t>(block, unit, unit_in_row, range, divisor);
  }
}

// A row of units for each place that `partial` has.
TASK_KERNEL(sum_blocks) {
  Block block = find_task(launch);
  const Sums& sums = block.form<Sums>();
  int64_t number = block.number * THREADS + threadIdx.x, place = number;
  Unit unit = locate<2>(block.task, place);
  int64_t window = place / 2 * SUM_BLOCK, unit_in_row = number - place * sums.row_units;
  if (window >= sums.source_count) return;
  bool is_first = place % 2;
  const int64_t* offsets = block.table(sums.offsets);
  int64_t sum = last_starting_by(
      is_first ? window + SUM_BLOCK - 1 : window, 0, sums.count - 1,
      [=](int64_t at) { return offsets[at]; });
  Range range = range_of(block, sum);
  if (range.stop - range.start <= SUM_BLOCK || is_first != (range.start >= window)) return;
  int64_t start = is_first ? range.start : window + range.start % SUM_BLOCK;
  if (start >= range.stop) return;
  partial(sums, start, is_first, unit_in_row) =
      sum_of(block, unit, unit_in_row, {start, min(start + SUM_BLOCK, range.stop)}, 1);
}

TASK_KERNEL(sum_rows) {
  Block block = find_task(launch);
  const Task& task = block.task;
  const Sums& sums = block.form<Sums>();
  int64_t number = block.number * THREADS + threadIdx.x, sum = number;
  if (number >= task.units) return;
  Unit unit = locate<OPERANDS>(task, sum);
  if (!block.seek(unit.data[DST], sums.destination, sum)) return;
  const int64_t* divisors = block.table(sums.divisors);
  uint4 total = sum_of(
      block, unit, number - sum * sums.row_units, range_of(block, sum),
      divisors ? (uint64_t)divisors[sum + 1] - divisors[sum] : 1);
  Convert action;
  action.load(task, unit);
  action.store(task, unit, total);
}
