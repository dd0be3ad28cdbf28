// Converts a run between any dtype and the four work types, as pyx/cpu/loops/conversions.pyx does.
// The dtype is the same for a whole block, so a switch costs little and one kernel serves them all.
#pragma once
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>

#include "runs.cuh"

// As in pyx/core/dtypes.pxd.
enum {
  BOOL,
  INT8,
  INT16,
  INT32,
  INT64,
  UINT8,
  UINT16,
  UINT32,
  UINT64,
  FLOAT8_E4M3,
  FLOAT8_E5M2,
  FLOAT16,
  BFLOAT16,
  FLOAT32,
  FLOAT64,
  COMPLEX64,
  COMPLEX128,
};

__device__ __forceinline__ bool is_signed(int dtype) {
  return INT8 <= dtype && dtype <= INT64;
}
__device__ __forceinline__ bool is_complex(int dtype) {
  return dtype >= COMPLEX64;
}
__device__ __forceinline__ int component(int dtype) {
  return dtype - 2 * is_complex(dtype);
}
__device__ __forceinline__ int itemsize(int dtype) {
  return dtype == COMPLEX128 ? 16 : 1 << (0x3321100321032100 >> 4 * dtype & 3);
}

// Integer work types are unsigned, so that their sums wrap.
template <class W>
constexpr bool is_float = W(0.5) != W(0);
template <class W>
constexpr int dtype_of =
    is_float<W> ? (sizeof(W) == 4 ? FLOAT32 : FLOAT64) : (sizeof(W) == 4 ? INT32 : INT64);

template <class To, class From, class Convert>
__device__ __forceinline__ uint4 map_items(uint4 run, Convert convert) {
  Items<From> from = bits_as<Items<From>>(run);
  Items<To> to = {};
#pragma unroll
  for (int i = 0; i < from.count && i < to.count; ++i) to.at[i] = convert(from.at[i]);
  return bits_as<uint4>(to);
}

template <class To, class From>
__device__ __forceinline__ uint4 cast_items(uint4 run) {
  return map_items<To, From>(run, [](From item) { return (To)item; });
}

// Integers wrap. Floats are truncated and saturate, and NaN gives 0.
template <class I, class W>
__device__ __forceinline__ uint4 to_integers(uint4 run) {
  if constexpr (!is_float<W>) return cast_items<I, W>(run);
  else
    return map_items<I, W>(run, [](W value) -> I {
      constexpr I largest = ~0ull >> (64 - 8 * sizeof(I) + (I(-1) < I(1))), smallest = (I)~largest;
      if (value != value) return 0;
      return value <= (W)smallest ? smallest : value >= (W)largest ? largest : (I)value;
    });
}

// NVIDIA's conversions turn every NaN into the same one. The CPU keeps the sign and what it can of
// the payload, so the two functions below do that too.
constexpr uint32_t QUIET_NAN_BITS = 0x7FC00000;

__device__ __forceinline__ float widen_half(uint32_t bits) {
  float value = __half2float(__half_raw{(uint16_t)bits});
  return value == value ? value
                        : bits_as<float>(bits >> 15 << 31 | (bits & 0x3FF) << 13 | QUIET_NAN_BITS);
}

// `round` gives the bits of a number. A NaN keeps `mantissa_bits` of its payload, and gains `ones`.
template <class Bits, int mantissa_bits, int ones, class W, class Round>
__device__ __forceinline__ uint4 to_narrow_floats(uint4 run, Round round) {
  return map_items<Bits, W>(run, [=](W value) -> Bits {
    if (value == value) return round(value);
    uint32_t bits = bits_as<uint32_t>((float)value), sign = 1u << (8 * sizeof(Bits) - 1);
    return (bits >> 31) * sign | ones |
           ((bits | QUIET_NAN_BITS) >> (23 - mantissa_bits) & (sign - 1));
  });
}

template <__nv_saturation_t saturation, __nv_fp8_interpretation_t format>
struct ToFloat8 {
  __device__ uint8_t operator()(float value) const {
    return __nv_cvt_float_to_fp8(value, saturation, format);
  }
  __device__ uint8_t operator()(double value) const {
    return __nv_cvt_double_to_fp8(value, saturation, format);
  }
};

template <class W>
__device__ __noinline__ uint4 to_work(uint4 run, int dtype) {
  if constexpr (is_float<W>) {
    switch (dtype) {
      case FLOAT8_E4M3:
        // The float16 with the same fields stands for 1/256 of the value.
        return map_items<W, uint8_t>(run, [](uint32_t bits) {
          uint32_t sign = (bits & 0x80) << 8, magnitude = (bits & 0x7F) << 7;
          return magnitude == 0x3F80 ? widen_half(sign | 0x7E00)
                                     : widen_half(sign | magnitude) * 256;
        });
      case FLOAT8_E5M2:
        return map_items<W, uint8_t>(run, [](uint32_t bits) { return widen_half(bits << 8); });
      case FLOAT16:
        return map_items<W, uint16_t>(run, [](uint32_t bits) { return widen_half(bits); });
      case BFLOAT16:
        return map_items<W, uint16_t>(
            run, [](uint32_t bits) { return bits_as<float>(bits << 16); });
      case FLOAT32: return cast_items<W, float>(run);
      case FLOAT64: return cast_items<W, double>(run);
    }
  }
  switch (dtype) {
    case BOOL: return map_items<W, uint8_t>(run, [](uint8_t item) { return item != 0; });
    case INT8: return cast_items<W, int8_t>(run);
    case INT16: return cast_items<W, int16_t>(run);
    case INT32: return cast_items<W, int32_t>(run);
    case INT64: return cast_items<W, int64_t>(run);
    case UINT8: return cast_items<W, uint8_t>(run);
    case UINT16: return cast_items<W, uint16_t>(run);
    case UINT32: return cast_items<W, uint32_t>(run);
    default: return cast_items<W, uint64_t>(run);
  }
}

template <class W>
__device__ __noinline__ uint4 from_work(uint4 run, int dtype) {
  if constexpr (is_float<W>) {
    switch (dtype) {
      case FLOAT8_E4M3:
        return to_narrow_floats<uint8_t, 3, 0x7F, W>(run, ToFloat8<__NV_SATFINITE, __NV_E4M3>());
      case FLOAT8_E5M2:
        return to_narrow_floats<uint8_t, 2, 0, W>(run, ToFloat8<__NV_NOSAT, __NV_E5M2>());
      case FLOAT16:
        return to_narrow_floats<uint16_t, 10, 0, W>(
            run, [](W value) { return __half_raw(__half(value)).x; });
      case BFLOAT16:
        return to_narrow_floats<uint16_t, 7, 0, W>(
            run, [](W value) { return __nv_bfloat16_raw(__nv_bfloat16(value)).x; });
      case FLOAT32: return cast_items<float, W>(run);
      case FLOAT64: return cast_items<double, W>(run);
    }
  }
  switch (dtype) {
    case BOOL: return map_items<uint8_t, W>(run, [](W value) { return value != 0; });
    case INT8: return to_integers<int8_t, W>(run);
    case INT16: return to_integers<int16_t, W>(run);
    case INT32: return to_integers<int32_t, W>(run);
    case INT64: return to_integers<int64_t, W>(run);
    case UINT8: return to_integers<uint8_t, W>(run);
    case UINT16: return to_integers<uint16_t, W>(run);
    case UINT32: return to_integers<uint32_t, W>(run);
    default: return to_integers<uint64_t, W>(run);
  }
}
