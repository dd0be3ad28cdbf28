// Lets g++ compile the kernels unchanged.
#pragma once
// First, since these define __shared__ and the like as nothing.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>

#include "blocks.h"

#undef __shared__
#undef __launch_bounds__
#undef __grid_constant__
#undef __noinline__
#define __shared__ static
#define __launch_bounds__(...)
#define __grid_constant__
#define __noinline__ __attribute__((noinline))

template <class T>
T min(T a, T b) {
  return b < a ? b : a;
}
template <class T>
T max(T a, T b) {
  return a < b ? b : a;
}
inline int __popc(unsigned bits) {
  return __builtin_popcount(bits);
}
inline uint64_t __umul64hi(uint64_t a, uint64_t b) {
  return (unsigned __int128)a * b >> 64;
}

inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selectors) {
  uint64_t bytes = (uint64_t)high << 32 | low;
  unsigned result = 0;
  for (int i = 0; i < 4; ++i) result |= (bytes >> 8 * (selectors >> 4 * i & 7) & 0xFF) << 8 * i;
  return result;
}

inline void __syncthreads() {
  standin_sync_block();
}
inline void __syncwarp() {
  standin_share_with_warp(0);
}

inline int64_t __shfl_up_sync(unsigned, int64_t value, unsigned distance) {
  const uint64_t* lanes = standin_share_with_warp(value);
  return threadIdx.x % 32 >= distance ? lanes[threadIdx.x % 32 - distance] : value;
}

inline unsigned __match_any_sync(unsigned, unsigned value) {
  const uint64_t* lanes = standin_share_with_warp(value);
  unsigned alike = 0;
  for (int lane = 0; lane < 32; ++lane) alike |= unsigned(lanes[lane] == value) << lane;
  return alike;
}

// Threads change only at barriers, so plain arithmetic is atomic.
inline unsigned atomicAdd(unsigned* word, unsigned value) {
  return (*word += value) - value;
}
inline void atomicMax(unsigned long long* word, unsigned long long value) {
  *word = max(*word, value);
}
inline auto atomicCAS(unsigned long long* word, unsigned long long old, unsigned long long value) {
  unsigned long long found = *word;
  if (found == old) *word = value;
  return found;
}

template <class Parameters>
Parameters parameters_of(void (*)(Parameters));

#define EXPORT_KERNEL(name)                                                        \
  extern "C" const Kernel standin_##name = {                                       \
      [](const void* data) { name(*(const decltype(parameters_of(name))*)data); }, \
      sizeof(parameters_of(name))};
