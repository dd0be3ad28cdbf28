// Strided moves, single rows, row segments and their fill, in the destination's order.
#pragma once
#include "blocks.cuh"

// A FILL task's rows are the gaps that the segments leave.
__device__ __forceinline__ int64_t
segment_of(const Block& block, int64_t row, int64_t low, int64_t high) {
  const Rows& rows = block.form<Rows>();
  const int64_t* offsets = block.table(rows.offsets);
  if (block.task.form == SEGMENTS)
    return last_starting_by(row, low, high, [=](int64_t at) { return offsets[at]; });
  return last_starting_by(
      row, low, high, [&](int64_t at) { return at * rows.width - offsets[at]; });
}

// Moves a unit to its row, which is in one of the segments `bracket[0]` to `bracket[1]`.
// False if its source is out of range.
template <int operands>
__device__ __forceinline__ bool seek_row(
    const Block& block, Unit& unit, int64_t row, const int64_t* bracket) {
  const Rows& rows = block.form<Rows>();
  int64_t segment = row, step = 0, gap = 0;
  if (block.task.form != SINGLE_ROWS) {
    segment = segment_of(block, row, bracket[0], bracket[1]);
    const int64_t* ends = block.table(rows.offsets) + segment;
    gap = rows.width - (ends[1] - ends[0]);
    step = row - ends[0];
    // The fill follows its segment, unless that is right-aligned.
    if (block.task.form == FILL) step = row + ends[1] - segment * rows.width, gap -= rows.width;
  }
  bool has_source = true;
#pragma unroll
  for (int operand = 0; operand < operands; ++operand) {
    const TaskSide& side = rows.sides[operand];
    if (!block.seek(unit.data[operand], side, segment)) {
      if (operand == SRC && side.bound) has_source = false;
      else unit.count = 0;
    }
    unit.data[operand] += (step + (rows.right_aligned == operand ? gap : 0)) * side.byte_step;
  }
  return has_source;
}

template <class Action>
__device__ __forceinline__ void move_rows(const Launch& launch) {
  Block block = find_task(launch);
  const Task& task = block.task;
  int64_t start = block.number * task.passes * UNITS_A_PASS;
  int64_t stop = min(start + task.passes * UNITS_A_PASS, task.units);
  // The segments of the block's first and last units, which leave each thread little to search.
  __shared__ int64_t bracket[2];
  if (task.form == SEGMENTS || task.form == FILL) {
    if (threadIdx.x < 2) {
      int64_t row = threadIdx.x ? stop - 1 : start;
      locate<0>(task, row);
      bracket[threadIdx.x] = segment_of(block, row, 0, block.form<Rows>().count - 1);
    }
    __syncthreads();
  }
#pragma unroll 1
  for (start += threadIdx.x; start < stop; start += Action::in_flight * THREADS) {
    Unit units[Action::in_flight] = {};
    uint4 sources[Action::in_flight] = {};
    Action actions[Action::in_flight];
#pragma unroll
    for (int i = 0; i < Action::in_flight; ++i) {
      int64_t number = start + i * THREADS;
      if (number >= stop) break;
      Unit& unit = units[i] = locate<Action::operands>(task, number);
      bool has_source =
          task.form == ONCE || seek_row<Action::operands>(block, unit, number, bracket);
      if (!unit.count) continue;
      if (has_source) sources[i] = load_operand(task, SRC, unit.data[SRC], unit.count);
      actions[i].load(task, unit);
    }
#pragma unroll
    for (int i = 0; i < Action::in_flight; ++i)
      if (units[i].count) actions[i].store(task, units[i], sources[i]);
  }
}
