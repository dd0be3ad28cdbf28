// Moves that leave the bits as they are.
#include "rows.cuh"
#include "tiles.cuh"

TASK_KERNEL(copy_rows) {
  move_rows<Copy>(find_task(launch));
}

TASK_KERNEL(copy_tiles) {
  move_tiles<Copy>(launch);
}
