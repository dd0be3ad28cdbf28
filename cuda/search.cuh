#pragma once
#include "tasks.h"

// The last of `low` to `high` whose `start` is at most `position`; `low` if there is none.
template <class Start>
__device__ __forceinline__ int64_t
last_starting_by(int64_t position, int64_t low, int64_t high, Start start) {
  while (low < high) {
    int64_t middle = high - (high - low) / 2;
    if (start(middle) <= position) low = middle;
    else high = middle - 1;
  }
  return low;
}
