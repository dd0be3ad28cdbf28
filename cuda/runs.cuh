// Loads and stores a run: up to 16 bytes of evenly spaced items, packed into one vector.
#pragma once
#include "tasks.h"

template <class T>
struct Items {
  static constexpr int count = UNIT_NBYTES / sizeof(T);
  T at[count];
};

template <class To, class From>
__device__ __forceinline__ To bits_as(From value) {
  static_assert(sizeof(To) == sizeof(From));
  union {
    From from;
    To to;
  } both = {value};
  return both.to;
}

template <class T>
__device__ __forceinline__ uint4 gather_as(const char* data, int64_t byte_stride, int count) {
  Items<T> items = {};
#pragma unroll
  for (int i = 0; i < items.count; ++i)
    if (i < count) items.at[i] = *(const T*)(data + i * byte_stride);
  return bits_as<uint4>(items);
}

template <class T>
__device__ __forceinline__ void scatter_as(char* data, int64_t byte_stride, int count, uint4 run) {
  Items<T> items = bits_as<Items<T>>(run);
#pragma unroll
  for (int i = 0; i < items.count; ++i)
    if (i < count) *(T*)(data + i * byte_stride) = items.at[i];
}

__device__ __forceinline__ bool is_aligned(const char* data, int64_t byte_stride, int size) {
  return !(((uint64_t)data | byte_stride) & (size - 1));
}

static __device__ __noinline__ uint4
gather(const char* data, int64_t byte_stride, int size, int count) {
  if (size == 16) byte_stride = size = 8, count = 2;
  if (!is_aligned(data, byte_stride, size)) {
    uint64_t low = 0, high = 0;
#pragma unroll 1
    for (int at = 0; at < size * count; ++at) {
      uint64_t byte = (uint8_t)data[at / size * byte_stride + at % size];
      if (at < 8) low |= byte << 8 * at;
      else high |= byte << 8 * (at - 8);
    }
    return bits_as<uint4>(Items<uint64_t>{{low, high}});
  }
  if (size == 1) return gather_as<uint8_t>(data, byte_stride, count);
  if (size == 2) return gather_as<uint16_t>(data, byte_stride, count);
  if (size == 4) return gather_as<uint32_t>(data, byte_stride, count);
  return gather_as<uint64_t>(data, byte_stride, count);
}

static __device__ __noinline__ void scatter(
    char* data, int64_t byte_stride, int size, int count, uint4 run) {
  if (size == 16) byte_stride = size = 8, count = 2;
  if (!is_aligned(data, byte_stride, size)) {
    Items<uint64_t> halves = bits_as<Items<uint64_t>>(run);
#pragma unroll 1
    for (int at = 0; at < size * count; ++at)
      data[at / size * byte_stride + at % size] =
          (char)((at < 8 ? halves.at[0] : halves.at[1]) >> 8 * (at & 7));
  } else if (size == 1) {
    scatter_as<uint8_t>(data, byte_stride, count, run);
  } else if (size == 2) {
    scatter_as<uint16_t>(data, byte_stride, count, run);
  } else if (size == 4) {
    scatter_as<uint32_t>(data, byte_stride, count, run);
  } else {
    scatter_as<uint64_t>(data, byte_stride, count, run);
  }
}

// The bytes in a run if they are one aligned word, else 0.
__device__ __forceinline__ int word_size(
    const char* data, int64_t byte_stride, int size, int count) {
  int nbytes = size * count;
  return (byte_stride == size || count == 1) && is_aligned(data, 0, nbytes) ? nbytes : 0;
}

__device__ __forceinline__ uint4
load_run(const char* data, int64_t byte_stride, int size, int count) {
  int word = word_size(data, byte_stride, size, count);
  if (word == 16) return *(const uint4*)data;
  if (word == 8) {
    uint2 half = *(const uint2*)data;
    return {half.x, half.y, 0, 0};
  }
  if (word == 4) return {*(const uint32_t*)data, 0, 0, 0};
  return gather(data, byte_stride, size, count);
}

__device__ __forceinline__ void store_run(
    char* data, int64_t byte_stride, int size, int count, uint4 run) {
  int word = word_size(data, byte_stride, size, count);
  if (word == 16) *(uint4*)data = run;
  else if (word == 8) *(uint2*)data = {run.x, run.y};
  else if (word == 4) *(uint32_t*)data = run.x;
  else scatter(data, byte_stride, size, count, run);
}
