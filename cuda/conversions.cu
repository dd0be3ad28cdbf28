// Moves that convert or compute.
#include "casts.cuh"
#include "rows.cuh"
#include "tiles.cuh"

TASK_KERNEL(convert_rows) {
  Block block = find_task(launch);
  if (!cast_contiguous(block)) move_rows<Convert>(block);
}

TASK_KERNEL(convert_tiles) {
  move_tiles<Convert>(launch);
}
