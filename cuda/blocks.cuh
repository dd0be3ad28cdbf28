// How a block finds its task, and a thread its unit.
#pragma once
#include "search.cuh"
#include "transforms.cuh"

constexpr int MAX_RANK = 32;
constexpr int64_t ABSENT = -0x7FFFFFFFFFFFFFFF - 1;

#define TASK_KERNEL(name) \
  extern "C" __global__ void __launch_bounds__(THREADS) name(const __grid_constant__ Launch launch)

struct Block {
  // A copy in shared memory.
  const Task& task;
  const char* parcel;
  // Among the task's blocks.
  int64_t number;

  template <class Form>
  __device__ const Form& form() const {
    return *(const Form*)(axes_of(task) + task.ndim);
  }

  __device__ const int64_t* table(TableRef ref) const {
    return ref & 1 ? (const int64_t*)(parcel + (ref - 1)) : (const int64_t*)ref;
  }

  // Moves `data` on to a side's item. False if the index names none.
  __device__ bool seek(char*& data, const TaskSide& side, int64_t item) const {
    if (side.index) item = table(side.index)[item];
    data += (uint64_t)item * side.byte_stride;
    return side.bound ? (uint64_t)item < (uint64_t)side.bound : item != ABSENT;
  }
};

__device__ __forceinline__ Block find_task(const Launch& launch) {
  __shared__ uint4 copy[(sizeof(Task) + MAX_RANK * sizeof(TaskAxis) + sizeof(Rows)) / 16 + 1];
  static_assert(sizeof(Rows) >= sizeof(Sums) && sizeof(Rows) >= sizeof(Tiles));
  static_assert(sizeof(copy) <= THREADS * 16);
  const char* parcel = launch.parcel ? launch.parcel : launch.inlined;
  const Entry* entries = (const Entry*)(parcel + launch.entries_offset);
  auto first_block = [=](int64_t at) { return at ? entries[at - 1].block_end : 0; };
  int64_t at = last_starting_by(blockIdx.x, 0, launch.entry_count - 1, first_block);
  if (threadIdx.x * 16 < entries[at].nbytes)
    copy[threadIdx.x] = ((const uint4*)(parcel + entries[at].offset))[threadIdx.x];
  __syncthreads();
  return {*(const Task*)copy, parcel, blockIdx.x - first_block(at)};
}

// Divides `number`, and returns the remainder.
__device__ __forceinline__ int64_t divide(int64_t& number, const Divisor& divisor) {
  int64_t whole = number;
  number = (__umul64hi(whole, divisor.multiplier) + whole) >> divisor.shift;
  return whole - number * divisor.value;
}

// Finds a unit within its row, and leaves that row's number in `number`.
template <int operands>
__device__ __forceinline__ Unit locate(const Task& task, int64_t& number) {
  const TaskAxis* axes = axes_of(task);
  bool is_flat = task.ndim == 1 && task.form == ONCE;
  int64_t first = (is_flat ? number : divide(number, axes[0].extent)) * task.run;
  Unit unit = {{}, (int)min((int64_t)task.run, task.length - first)};
#pragma unroll
  for (int operand = 0; operand < operands; ++operand)
    unit.data[operand] = task.data[operand] + first * axes[0].byte_strides[operand];
#pragma unroll 1
  for (int axis = 1; axis < task.ndim; ++axis) {
    int64_t index = divide(number, axes[axis].extent);
#pragma unroll
    for (int operand = 0; operand < operands; ++operand)
      unit.data[operand] += index * axes[axis].byte_strides[operand];
  }
  return unit;
}
