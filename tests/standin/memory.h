// The stand-in's memory. The host cannot touch a GPU's, and a kernel can touch only what is
// allocated at its place in its stream.
#pragma once
#include <sys/mman.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <map>

struct Allocation {
  size_t nbytes;
  int device;
  void* context;
  bool is_pinned, is_live;
};

class Memory {
 public:
  size_t limit = size_t(1) << 32, gpu_nbytes = 0, pinned_nbytes = 0;

  uintptr_t allocate(Allocation allocation) {
    if (allocation.nbytes > limit - std::min(limit, allocation.is_pinned ? 0 : gpu_nbytes))
      return 0;
    uintptr_t address = top;
    if (allocation.is_pinned) {
      address =
          (uintptr_t)mmap(0, allocation.nbytes, READ_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    } else {
      // Addresses are not reused, and a page lies between neighbours.
      top += (allocation.nbytes / PAGE + 2) * PAGE;
    }
    (allocation.is_pinned ? pinned_nbytes : gpu_nbytes) += allocation.nbytes;
    allocations[address] = allocation;
    return address;
  }

  // Fills it with a pattern that no test expects.
  void make_live(uintptr_t address) {
    allocations.at(address).is_live = true;
    memset((void*)address, 0xA5, allocations.at(address).nbytes);
  }

  bool free(uintptr_t address) {
    auto found = allocations.find(address);
    if (found == allocations.end() || !found->second.is_live) return false;
    auto [nbytes, device, context, is_pinned, is_live] = found->second;
    (is_pinned ? pinned_nbytes : gpu_nbytes) -= nbytes;
    is_pinned ? munmap((void*)address, nbytes) : madvise((void*)address, nbytes, MADV_DONTNEED);
    allocations.erase(found);
    if (gpu_nbytes == 0) protect(PROT_NONE), top = bottom;
    return true;
  }

  // The allocation that holds these bytes; or null.
  const std::pair<const uintptr_t, Allocation>* find(uintptr_t address, size_t nbytes) const {
    auto next = allocations.upper_bound(address);
    if (next == allocations.begin()) return nullptr;
    --next;
    return address + nbytes <= next->first + next->second.nbytes ? &*next : nullptr;
  }

  bool holds(uintptr_t address, size_t nbytes, bool is_pinned) const {
    auto* found = find(address, nbytes);
    return found && found->second.is_live && found->second.is_pinned == is_pinned;
  }

  void open() { protect(READ_WRITE); }
  void close() { protect(PROT_NONE); }

 private:
  static constexpr int READ_WRITE = PROT_READ | PROT_WRITE;
  static constexpr size_t PAGE = 4096;
  std::map<uintptr_t, Allocation> allocations;
  uintptr_t bottom = (uintptr_t)mmap(
      0, size_t(1) << 38, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  uintptr_t top = bottom;
  int protection = PROT_NONE;
  uintptr_t protected_top = bottom;

  void protect(int wanted) {
    if (wanted == protection && top <= protected_top) return;
    protected_top = std::max(top, protection == PROT_NONE ? bottom : protected_top);
    mprotect((void*)bottom, protected_top - bottom, protection = wanted);
  }
};

extern Memory& memory;
