// Applies a task's transform to one unit, as pyx/cpu/loops/spans.pyx does to a tile.
// A complex number is two neighbouring lanes.
#pragma once
#include "conversions.cuh"

// As in pyx/core/moves.pxd and views.pxd.
enum { ASSIGN, ADD, LERP };
enum { DST, SRC, SCALE, SHIFT, OPERANDS };
enum { SWAPPED = 1, NEGATED = 2, CONJUGATED = 4, ROUND_TO_ODD = 128 };

__device__ __forceinline__ const TaskAxis* axes_of(const Task& task) {
  return (const TaskAxis*)(&task + 1);
}

__device__ __forceinline__ uint4 swap_bytes(uint4 run, int size) {
  if (size == 1) return run;
  if (size == 8) run = {run.y, run.x, run.w, run.z};
  return map_items<uint32_t, uint32_t>(
      run, [=](uint32_t word) { return __byte_perm(word, 0, size == 2 ? 0x2301 : 0x0123); });
}

__device__ __forceinline__ uint4 round_integers_to_odd(uint4 run, bool is_signed) {
  return map_items<uint64_t, uint64_t>(run, [=](uint64_t item) {
    uint64_t lost = 0x7FF, magnitude = is_signed && (int64_t)item < 0 ? -item : item;
    return magnitude >> 53 ? (item | ((item & lost) + lost)) & ~lost : item;
  });
}

template <class W>
__device__ __forceinline__ uint4 flip_signs(uint4 run, int flags, int dtype) {
  Items<W> lanes = bits_as<Items<W>>(run);
#pragma unroll
  for (int i = 0; i < lanes.count; ++i)
    if (bool(flags & NEGATED) != (i % 2 && flags & CONJUGATED && is_complex(dtype)))
      lanes.at[i] = -lanes.at[i];
  return bits_as<uint4>(lanes);
}

template <class W>
__device__ __noinline__ uint4
decode_unusual(uint4 run, int dtype, int flags, int target, bool is_factor) {
  if (flags & SWAPPED) run = swap_bytes(run, itemsize(component(dtype)));
  if (flags & ROUND_TO_ODD) run = round_integers_to_odd(run, is_signed(dtype));
  run = flip_signs<W>(to_work<W>(run, component(dtype)), flags, dtype);
  if (is_complex(dtype) == is_complex(target)) return run;
  Items<W> parts = bits_as<Items<W>>(run), lanes = {};
#pragma unroll
  for (int i = 0; i < lanes.count / 2; ++i) {
    if (is_complex(target)) {
      // A real factor applies to both parts.
      lanes.at[2 * i] = parts.at[i];
      lanes.at[2 * i + 1] = is_factor ? parts.at[i] : 0;
    } else if (target == BOOL) {
      lanes.at[i] = parts.at[2 * i] != 0 || parts.at[2 * i + 1] != 0;
    } else {
      lanes.at[i] = parts.at[2 * i];
    }
  }
  return bits_as<uint4>(lanes);
}

// A run's values in the work type, with as many lanes to an element as the dtype `target` has.
template <class W>
__device__ __forceinline__ Items<W> decode(
    uint4 run, int dtype, int flags, int target, bool is_factor = false) {
  if (flags || is_complex(dtype) != is_complex(target))
    run = decode_unusual<W>(run, dtype, flags, target, is_factor);
  else if (component(dtype) != dtype_of<W>) run = to_work<W>(run, component(dtype));
  return bits_as<Items<W>>(run);
}

template <class W>
__device__ __forceinline__ uint4 encode(Items<W> lanes, int dtype, int flags) {
  uint4 run = bits_as<uint4>(lanes);
  if (flags) run = flip_signs<W>(run, flags, dtype);
  if (component(dtype) != dtype_of<W>) run = from_work<W>(run, component(dtype));
  return flags & SWAPPED ? swap_bytes(run, itemsize(component(dtype))) : run;
}

// Checks values of the dtype `src` against the destination's.
template <class W>
__device__ __forceinline__ void check_range(const Task& task, Items<W> values, int src, int count) {
  if constexpr (!is_float<W>) {
    int dst = task.dtypes[DST];
    int dst_bits = 8 * itemsize(dst) - is_signed(dst),
        src_bits = 8 * itemsize(src) - is_signed(src);
    // Lifting the smallest value that fits to zero makes any misfit show in the high bits.
    W lift = is_signed(dst) && is_signed(src) ? W(1) << dst_bits : 0;
    W outside = ~W(0) << (min(dst_bits, src_bits) + (lift != 0));
#pragma unroll
    for (int i = 0; i < values.count; ++i) {
      if (i >= count || !((values.at[i] + lift) & outside)) continue;
      task.misfit[0] = 1;
      task.misfit[1] =
          sizeof(W) == 4 && is_signed(src) ? (int32_t)values.at[i] : (int64_t)values.at[i];
    }
  }
}

__device__ __forceinline__ uint4
load_operand(const Task& task, int operand, const char* data, int count) {
  if (task.constant_operands >> operand & 1) return *(const uint4*)task.constants[operand - 1];
  return load_run(data, axes_of(task)->byte_strides[operand], task.sizes[operand], count);
}

template <class W>
__device__ __forceinline__ Items<W> fetch(const Task& task, int operand, uint4 run) {
  return decode<W>(
      run, task.dtypes[operand], task.flags[operand], task.dtypes[DST], operand == SCALE);
}

template <class W>
__device__ __forceinline__ Items<W> compute(
    const Task& task, Items<W> values, uint4 dst, const char* scale, const char* shift, int count) {
  Items<W> before = {};
  if (task.action != ASSIGN) before = fetch<W>(task, DST, dst);
  if (task.action == LERP) {
#pragma unroll
    for (int i = 0; i < values.count; ++i) values.at[i] -= before.at[i];
  }
  if (task.sizes[SCALE]) {
    Items<W> by = fetch<W>(task, SCALE, load_operand(task, SCALE, scale, count));
    bool mixes_parts = is_complex(task.dtypes[SCALE]);
#pragma unroll
    for (int i = 0; i < values.count; i += 2) {
      W even = values.at[i], odd = values.at[i + 1];
      values.at[i] = mixes_parts ? even * by.at[i] - odd * by.at[i + 1] : even * by.at[i];
      values.at[i + 1] = mixes_parts ? even * by.at[i + 1] + odd * by.at[i] : odd * by.at[i + 1];
    }
  }
  if (task.sizes[SHIFT]) before = fetch<W>(task, SHIFT, load_operand(task, SHIFT, shift, count));
  if (task.sizes[SHIFT] || task.action != ASSIGN) {
#pragma unroll
    for (int i = 0; i < values.count; ++i) values.at[i] += before.at[i];
  }
  return values;
}

template <class W>
__device__ __forceinline__ uint4 transform_in(
    const Task& task, uint4 src, uint4 dst, const char* scale, const char* shift, int count) {
  Items<W> values = fetch<W>(task, SRC, src);
  bool is_affine = task.action == ASSIGN && (task.sizes[SCALE] || task.sizes[SHIFT]);
  if (task.misfit && !is_affine) check_range(task, values, task.dtypes[SRC], count);
  if (is_affine || task.action != ASSIGN) values = compute(task, values, dst, scale, shift, count);
  if (task.misfit && is_affine)
    check_range(task, values, task.dtypes[SRC] == UINT64 ? UINT64 : INT64, count);
  return encode(values, task.dtypes[DST], task.flags[DST]);
}

// What the destination's run becomes. `dst` is what it holds now, which an assignment ignores.
static __device__ __noinline__ uint4
transform(const Task& task, uint4 src, uint4 dst, const char* scale, const char* shift, int count) {
  switch (task.work) {
    case FLOAT32: return transform_in<float>(task, src, dst, scale, shift, count);
    case FLOAT64: return transform_in<double>(task, src, dst, scale, shift, count);
    case INT32: return transform_in<uint32_t>(task, src, dst, scale, shift, count);
    case INT64: return transform_in<uint64_t>(task, src, dst, scale, shift, count);
    default: return src;
  }
}

// Where one unit's operands lie.
struct Unit {
  char* data[OPERANDS];
  // Elements in it; 0 if there is nothing to do.
  int count;
};

// The two things that a kernel can do with a unit. Loading comes apart from storing so that a
// thread can have several units on their way from memory at once.
struct Copy {
  static constexpr int operands = 2, in_flight = 4;
  __device__ void load(const Task&, const Unit&) {}
  __device__ void store(const Task& task, const Unit& unit, uint4 src) {
    store_run(unit.data[DST], axes_of(task)->byte_strides[DST], task.sizes[DST], unit.count, src);
  }
};

struct Convert {
  static constexpr int operands = OPERANDS, in_flight = 2;
  uint4 dst = {};
  __device__ void load(const Task& task, const Unit& unit) {
    if (task.action != ASSIGN) dst = load_operand(task, DST, unit.data[DST], unit.count);
  }
  __device__ void store(const Task& task, const Unit& unit, uint4 src) {
    uint4 result = transform(task, src, dst, unit.data[SCALE], unit.data[SHIFT], unit.count);
    if (!task.rehearses) Copy().store(task, unit, result);
  }
};
