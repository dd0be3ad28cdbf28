// Contiguous casts between float32 and the 16-bit floats. They move so few bytes a unit that only
// with constant dtypes are there few enough instructions to keep up with memory.
#pragma once
#include "blocks.cuh"

// False, having done nothing, for other dtypes or a block that ends short.
template <int to, int from>
__device__ __forceinline__ bool cast_between(const Block& block) {
  constexpr int run = Items<float>::count, in_flight = UNITS_A_PASS / THREADS;
  const Task& task = block.task;
  int count = task.passes * UNITS_A_PASS * run, dst_size = itemsize(to), src_size = itemsize(from);
  if (task.dtypes[DST] != to || task.dtypes[SRC] != from) return false;
  if ((block.number + 1) * count > task.length) return false;
  char* dst = task.data[DST] + block.number * count * dst_size;
  const char* src = task.data[SRC] + block.number * count * src_size;
#pragma unroll 1
  for (int at = threadIdx.x * run; at < count; at += UNITS_A_PASS * run) {
    uint4 sources[in_flight];
#pragma unroll
    for (int i = 0; i < in_flight; ++i)
      sources[i] = load_run(src + (at + i * THREADS * run) * src_size, src_size, src_size, run);
#pragma unroll
    for (int i = 0; i < in_flight; ++i) {
      uint4 result = inlined_from_work<float>(inlined_to_work<float>(sources[i], from), to);
      store_run(dst + (at + i * THREADS * run) * dst_size, dst_size, dst_size, run, result);
    }
  }
  return true;
}

__device__ __forceinline__ bool cast_contiguous(const Block& block) {
  const Task& task = block.task;
  const int64_t* byte_strides = axes_of(task)->byte_strides;
  return task.form == ONCE && task.ndim == 1 && task.action == ASSIGN && !task.constant_operands &&
         !(task.sizes[SCALE] | task.sizes[SHIFT] | task.flags[DST] | task.flags[SRC]) &&
         byte_strides[DST] == task.sizes[DST] && byte_strides[SRC] == task.sizes[SRC] &&
         (cast_between<BFLOAT16, FLOAT32>(block) || cast_between<FLOAT32, BFLOAT16>(block) ||
          cast_between<FLOAT16, FLOAT32>(block) || cast_between<FLOAT32, FLOAT16>(block));
}
