// What the kernels, built for the CPU, need from the stand-in driver that runs them.
#pragma once
#include <stddef.h>
#include <stdint.h>
#include <vector_types.h>

extern "C" {
extern uint3 threadIdx, blockIdx, gridDim;
void standin_sync_block();
// Waits for the whole warp, and returns the value that each lane gave.
const uint64_t* standin_share_with_warp(uint64_t value);
}

struct Kernel {
  void (*run)(const void* parameters);
  size_t parameter_nbytes;
};
