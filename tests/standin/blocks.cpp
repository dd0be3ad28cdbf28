// Runs a kernel's blocks one after another, and a block's threads as fibers that take turns at
// barriers. The kernels are built to report each memory access here.
#include "blocks.h"

#include <dlfcn.h>
#include <ucontext.h>

#include <algorithm>
#include <cfenv>
#include <cstdio>

#include "memory.h"

uint3 threadIdx, blockIdx, gridDim;

namespace {
constexpr int THREADS = 256, WARP = 32;
constexpr size_t STACK_NBYTES = 64 << 10;
enum State { READY, AT_BLOCK, AT_WARP, DONE };

struct Fiber {
  void* registers[5];
  State state;
  int exchanges;
};

Fiber fibers[THREADS];
alignas(64) char stacks[THREADS][STACK_NBYTES];
// Two sets, so that a lane can give its next value before the others have read this one.
uint64_t shared_values[2][THREADS];
void* scheduler[5];
const Kernel* kernel;
alignas(16) char parameters[4096];
bool has_faulted;

struct Range {
  uintptr_t start, stop;
} recent[8];
unsigned misses;

// Unlike swapcontext, these make no system call.
__attribute__((noipa)) void jump(void** registers) {
  __builtin_longjmp(registers, 1);
}

__attribute__((noipa)) void switch_to(void** from, void** to) {
  if (!__builtin_setjmp(from)) jump(to);
}

void pause_at(State state) {
  fibers[threadIdx.x].state = state;
  switch_to(fibers[threadIdx.x].registers, scheduler);
}

void run_fiber() {
  for (;;) {
    pause_at(DONE);
    kernel->run(parameters);
  }
}

void start_fibers() {
  for (threadIdx.x = 0; threadIdx.x < THREADS; ++threadIdx.x) {
    ucontext_t context;
    getcontext(&context);
    context.uc_stack = {stacks[threadIdx.x], 0, STACK_NBYTES};
    makecontext(&context, run_fiber, 0);
    if (!__builtin_setjmp(scheduler)) setcontext(&context);
  }
}

int count_in(State state, int first, int count) {
  return std::count_if(
      fibers + first, fibers + first + count, [=](Fiber& f) { return f.state == state; });
}

// Wakes the threads whose barrier is complete; false if there are none.
bool release() {
  bool woke = false;
  for (int first = 0; first < THREADS; first += WARP) {
    if (count_in(AT_WARP, first, WARP) < WARP) continue;
    for (int lane = 0; lane < WARP; ++lane) fibers[first + lane].state = READY;
    woke = true;
  }
  if (woke || count_in(AT_BLOCK, 0, THREADS) < THREADS) return woke;
  for (Fiber& fiber : fibers) fiber.state = READY;
  return true;
}

void run_block(bool backwards) {
  for (Fiber& fiber : fibers) fiber.state = READY, fiber.exchanges = 0;
  do {
    for (int turn = 0; turn < THREADS && !has_faulted; ++turn) {
      threadIdx.x = backwards ? THREADS - 1 - turn : turn;
      if (fibers[threadIdx.x].state == READY) switch_to(scheduler, fibers[threadIdx.x].registers);
    }
  } while (!has_faulted && release());
  if (!has_faulted && count_in(DONE, 0, THREADS) < THREADS) {
    fprintf(stderr, "stand-in: only some of a block's threads reached a barrier\n");
    has_faulted = true;
  }
}

// The library that holds an address, if it is the kernels' (with their shared memory) or this one.
Range static_range(uintptr_t address) {
  for (const void* symbol : {(const void*)kernel, (const void*)fibers}) {
    dl_find_object library;
    _dl_find_object((void*)symbol, &library);
    Range range = {(uintptr_t)library.dlfo_map_start, (uintptr_t)library.dlfo_map_end};
    if (range.start <= address && address < range.stop) return range;
  }
  return {};
}

__attribute__((noinline)) void check_slowly(uintptr_t address, size_t nbytes) {
  auto* found = memory.find(address, nbytes);
  Range range = static_range(address);
  if (found && found->second.is_live) range = {found->first, found->first + found->second.nbytes};
  if (!range.stop) {
    fprintf(stderr, "stand-in: a kernel touched %zu bytes at %#lx\n", nbytes, address);
    has_faulted = true;
    pause_at(DONE);
  }
  recent[misses++ % 8] = range;
}

inline void check(uintptr_t address, size_t nbytes) {
  if (address - (uintptr_t)stacks < sizeof stacks) return;
  for (Range& range : recent)
    if (range.start <= address && address + nbytes <= range.stop) return;
  check_slowly(address, nbytes);
}
}  // namespace

// False if the kernel faulted or stuck. Every other launch runs backwards, so that a result
// that depends on the order of threads or blocks does not last.
bool run_grid(const Kernel* launched, const char* given, unsigned blocks) {
  static bool has_fibers, backwards;
  if (!has_fibers) start_fibers();
  memcpy(parameters, given, launched->parameter_nbytes);
  kernel = launched, gridDim.x = blocks, backwards = !backwards, has_faulted = false;
  std::fill_n(recent, 8, Range{});
  // A GPU knows nothing of the calling thread's flush-to-zero mode.
  fenv_t callers;
  fegetenv(&callers), fesetenv(FE_DFL_ENV);
  for (unsigned block = 0; block < blocks && !has_faulted; ++block) {
    blockIdx.x = backwards ? blocks - 1 - block : block;
    run_block(backwards);
  }
  fesetenv(&callers);
  has_fibers = !has_faulted;
  return !has_faulted;
}

extern "C" {
void standin_sync_block() {
  pause_at(AT_BLOCK);
}

const uint64_t* standin_share_with_warp(uint64_t value) {
  uint64_t* values = shared_values[fibers[threadIdx.x].exchanges++ % 2];
  values[threadIdx.x] = value;
  pause_at(AT_WARP);
  return values + threadIdx.x / WARP * WARP;
}

#define CHECKS(n)                                      \
  void standin_load##n##_noabort(uintptr_t address) {  \
    check(address, n);                                 \
  }                                                    \
  void standin_store##n##_noabort(uintptr_t address) { \
    check(address, n);                                 \
  }
CHECKS(1)
CHECKS(2)
CHECKS(4) CHECKS(8) CHECKS(16) void standin_loadN_noabort(uintptr_t address, size_t nbytes) {
  check(address, nbytes);
}
void standin_storeN_noabort(uintptr_t address, size_t nbytes) {
  check(address, nbytes);
}
}
