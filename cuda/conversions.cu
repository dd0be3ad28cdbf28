// Moves that convert or compute.
#include "rows.cuh"
#include "tiles.cuh"

TASK_KERNEL(convert_rows) {
  move_rows<Convert>(launch);
}

TASK_KERNEL(convert_tiles) {
  move_tiles<Convert>(launch);
}
