// Strided moves whose two sides are contiguous along different axes. A block reads one tile along
// its rows, turns it in shared memory, and writes it along its columns.
#pragma once
#include "blocks.cuh"

__device__ __forceinline__ int64_t
byte_offset(const TaskAxis* axes, int ndim, int operand, int64_t position) {
  int64_t offset = 0;
#pragma unroll 1
  for (int axis = 0; axis < ndim; ++axis)
    offset += divide(position, axes[axis].extent) * axes[axis].byte_strides[operand];
  return offset;
}

// Of a unit that has at least one item left. Written so that a constant run of 1 stays constant.
__device__ __forceinline__ int count_of(int run, int left) {
  return run == 1 ? 1 : min(run, left);
}

struct Tile {
  char* items;
  // Where each row starts in the source, and then each column in the destination.
  char* const* starts;
  int height, width, height_log2, width_log2;

  // Each unit's worth of columns is shifted by a unit, which spreads a warp's writes over the
  // banks.
  __device__ char* at(int row, int column, int size) const {
    return items + ((column << height_log2) + row) * size + (column * size & -UNIT_NBYTES);
  }
};

// Both halves move units of `run` items of `size` bytes. Shared memory has room for whole ones.
struct TileReader {
  const Tile& tile;
  int64_t column_stride;

  __device__ __forceinline__ void operator()(int size, int run) const {
#pragma unroll 1
    for (int start = threadIdx.x * run; start < tile.height << tile.width_log2;
         start += Copy::in_flight * THREADS * run) {
      uint4 sources[Copy::in_flight] = {};
      auto each_unit = [&](auto act) {
#pragma unroll
        for (int i = 0; i < Copy::in_flight; ++i) {
          int row = (start + i * THREADS * run) >> tile.width_log2;
          int column = (start + i * THREADS * run) & ((1 << tile.width_log2) - 1);
          if (row < tile.height && column < tile.width) act(sources[i], row, column);
        }
      };
      each_unit([&](uint4& source, int row, int column) {
        const char* src = tile.starts[row] + column * column_stride;
        source = load_run(src, column_stride, size, count_of(run, tile.width - column));
      });
      each_unit([&](uint4 source, int row, int column) {
        char* place = tile.at(row, column, size);
        if (size == UNIT_NBYTES) *(uint4*)place = source;
        else scatter_aligned(place, size << tile.height_log2, size, run, source);
      });
    }
  }
};

template <class Action>
struct TileWriter {
  const Tile& tile;
  const Task& task;
  int64_t row_stride;

  __device__ __forceinline__ void operator()(int size, int run) const {
#pragma unroll 1
    for (int at = threadIdx.x * run; at < tile.width << tile.height_log2; at += THREADS * run) {
      int column = at >> tile.height_log2, row = at & ((1 << tile.height_log2) - 1);
      if (row >= tile.height) continue;
      char* dst = tile.starts[tile.height + column] + row * row_stride;
      int count = count_of(run, tile.height - row);
      uint4 source = load_word(size * run, tile.at(row, column, size), size, size, run);
      if constexpr (Action::keeps_bits) {
        store_run(dst, row_stride, size, count, source);
      } else {
        Unit unit = {{dst, nullptr, task.data[SCALE], task.data[SHIFT]}, count};
        Action action;
        action.load(task, unit);
        action.store(task, unit, source);
      }
    }
  }
};

// The usual units are constants, without which there are too many instructions to keep up with
// memory.
template <class Half>
__device__ __forceinline__ void with_unit(int size, int run, Half half) {
  if (size == 4 && run == 4) half(4, 4);
  else if (size == 4 && run == 2) half(4, 2);
  else if (size == 4 && run == 1) half(4, 1);
  else if (size == 2 && run == 8) half(2, 8);
  else if (size == 1 && run == 16) half(1, 16);
  else half(size, run);
}

template <class Action>
__device__ __forceinline__ void move_tiles(const Launch& launch) {
  __shared__ uint4 items[(TILE_NBYTES + WIDEST_TILE_NBYTES) / 16];
  __shared__ char* starts[LONGEST_TILE_SIDE + TILE_NBYTES / LONGEST_TILE_SIDE];
  Block block = find_task(launch);
  const Task& task = block.task;
  const Tiles& tiles = block.form<Tiles>();
  const TaskAxis *row_axes = axes_of(task), *column_axes = row_axes + tiles.row_ndim;
  const TaskAxis* stack_axes = column_axes + tiles.column_ndim;
  int stack_ndim = task.ndim - tiles.row_ndim - tiles.column_ndim;
  int64_t matrix = block.number, column_stride = column_axes->byte_strides[SRC];
  int64_t top = divide(matrix, tiles.down) << tiles.height_log2;
  int64_t left = divide(matrix, tiles.across) << tiles.width_log2;
  int height = min(tiles.height - top, (int64_t)1 << tiles.height_log2);
  int width = min(tiles.width - left, (int64_t)1 << tiles.width_log2);

  for (int at = threadIdx.x; at < height + width; at += THREADS) {
    int operand = at < height ? SRC : DST;
    starts[at] =
        task.data[operand] + byte_offset(stack_axes, stack_ndim, operand, matrix) +
        (at < height ? byte_offset(row_axes, tiles.row_ndim, SRC, top + at) + left * column_stride
                     : byte_offset(column_axes, tiles.column_ndim, DST, left + at - height) +
                           top * row_axes->byte_strides[DST]);
  }
  __syncthreads();

  Tile tile = {(char*)items, starts, height, width, tiles.height_log2, tiles.width_log2};
  with_unit(task.sizes[SRC], 1 << tiles.load_log2, TileReader{tile, column_stride});
  __syncthreads();
  TileWriter<Action> writer = {tile, task, row_axes->byte_strides[DST]};
  with_unit(task.sizes[SRC], 1 << tiles.store_log2, writer);
}
