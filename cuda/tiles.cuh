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

struct Tile {
  char* items;
  int size, height_log2;

  // Each unit's worth of columns is shifted by a unit, which spreads a warp's writes over the
  // banks.
  __device__ char* at(int row, int column) const {
    return items + ((column << height_log2) + row) * size + (column * size & -UNIT_NBYTES);
  }
};

template <class Action>
__device__ __forceinline__ void move_tiles(const Launch& launch) {
  __shared__ uint4 items[(TILE_NBYTES + WIDEST_TILE_NBYTES) / 16];
  // Where each row starts in the source, and then each column in the destination.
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
  Tile tile = {(char*)items, task.sizes[SRC], tiles.height_log2};

  for (int at = threadIdx.x; at < height + width; at += THREADS) {
    int operand = at < height ? SRC : DST;
    starts[at] =
        task.data[operand] + byte_offset(stack_axes, stack_ndim, operand, matrix) +
        (at < height ? byte_offset(row_axes, tiles.row_ndim, SRC, top + at) + left * column_stride
                     : byte_offset(column_axes, tiles.column_ndim, DST, left + at - height) +
                           top * row_axes->byte_strides[DST]);
  }
  __syncthreads();

  int run = 1 << tiles.load_log2, last_column = (1 << tiles.width_log2) - 1;
#pragma unroll 1
  for (int start = threadIdx.x * run; start < height << tiles.width_log2;
       start += Copy::in_flight * THREADS * run) {
    uint4 sources[Copy::in_flight] = {};
    auto each_unit = [&](auto act) {
#pragma unroll
      for (int i = 0; i < Copy::in_flight; ++i) {
        int row = (start + i * THREADS * run) >> tiles.width_log2;
        int column = (start + i * THREADS * run) & last_column;
        if (row < height && column < width) act(sources[i], row, column, min(run, width - column));
      }
    };
    each_unit([&](uint4& source, int row, int column, int count) {
      source = load_run(starts[row] + column * column_stride, column_stride, tile.size, count);
    });
    each_unit([&](uint4 source, int row, int column, int count) {
      store_run(tile.at(row, column), tile.size << tile.height_log2, tile.size, count, source);
    });
  }
  __syncthreads();

  run = 1 << tiles.store_log2;
#pragma unroll 1
  for (int at = threadIdx.x * run; at < width << tiles.height_log2; at += THREADS * run) {
    int column = at >> tiles.height_log2, row = at & ((1 << tiles.height_log2) - 1);
    if (row >= height) continue;
    char* dst = starts[height + column] + row * row_axes->byte_strides[DST];
    Unit unit = {{dst, nullptr, task.data[SCALE], task.data[SHIFT]}, min(run, height - row)};
    Action action;
    action.load(task, unit);
    action.store(task, unit, load_run(tile.at(row, column), tile.size, tile.size, unit.count));
  }
}
