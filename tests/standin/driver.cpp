// A libcuda.so.1 for tests. It takes real machine code, and runs the same kernels' CPU build,
// which lies beside it.
//
// A stream does nothing until something waits for it, and then only as much as is waited for. So
// work that lacks a fence runs too early or too late, every time.
#include <cuda.h>
#include <dlfcn.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <deque>
#include <functional>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "blocks.h"
#include "memory.h"

Memory& memory = *new Memory;
bool run_grid(const Kernel* kernel, const char* parameters, unsigned blocks);

struct CUstream_st {
  std::deque<std::function<bool()>> pending;
  uint64_t given = 0, done = 0;
  bool is_capturing = false;
};

struct CUevent_st {
  CUstream stream = nullptr;
  uint64_t given = 0;
};

struct CUctx_st {
  int device;
  CUstream_st legacy;
};

namespace {
constexpr int DEVICES = 2;
// Never destroyed, since PyCUDA still calls in while the process exits.
auto& mutex = *new std::mutex;
CUctx_st* const primaries = new CUctx_st[DEVICES]{{0}, {1}};
auto& streams = *new std::vector<CUstream>{&primaries[0].legacy, &primaries[1].legacy};
thread_local CUcontext stack[64];
thread_local int depth;
int started_by;
size_t launches;
// Unlike a real fault, this is reported once, so that the next test can run.
bool has_faulted;

CUcontext current() {
  return depth ? stack[depth - 1] : nullptr;
}
CUstream resolve(CUstream stream) {
  return stream > CU_STREAM_PER_THREAD ? stream : &current()->legacy;
}
CUresult require(bool holds, CUresult error = CUDA_ERROR_INVALID_VALUE) {
  return holds ? CUDA_SUCCESS : error;
}

CUresult give(CUstream stream, std::function<bool()> work) {
  stream = resolve(stream);
  stream->pending.push_back(std::move(work));
  ++stream->given;
  return CUDA_SUCCESS;
}

void run_until(CUevent_st mark) {
  while (mark.stream && mark.stream->done < mark.given) {
    auto work = std::move(mark.stream->pending.front());
    mark.stream->pending.pop_front();
    memory.open();
    has_faulted |= !work();
    ++mark.stream->done;
  }
}

CUevent_st end_of(CUstream stream) {
  return {resolve(stream), resolve(stream)->given};
}

CUresult wait_for(CUevent_st mark) {
  run_until(mark);
  memory.close();
  return require(!std::exchange(has_faulted, false), CUDA_ERROR_ILLEGAL_ADDRESS);
}

bool is_primary(CUcontext context) {
  return context == primaries || context == primaries + 1;
}

CUresult allocate(CUdeviceptr* address, size_t nbytes, CUcontext owner, CUstream stream) {
  if (!nbytes) return CUDA_ERROR_INVALID_VALUE;
  uintptr_t start = *address = memory.allocate({nbytes, current()->device, owner, false, false});
  if (!start) return CUDA_ERROR_OUT_OF_MEMORY;
  return give(stream, [=] { return memory.make_live(start), true; });
}

// A copy that does not wait must have pinned memory, which it reads or writes when its turn comes.
CUresult copy(
    void* to, const void* from, size_t nbytes, bool uploads, CUstream stream, bool waits) {
  uintptr_t on_gpu = uintptr_t(uploads ? to : from), on_host = uintptr_t(uploads ? from : to);
  give(stream, [=] {
    bool is_valid =
        memory.holds(on_gpu, nbytes, false) && (waits || memory.holds(on_host, nbytes, true));
    if (!is_valid) fprintf(stderr, "stand-in: a copy of %zu bytes is out of bounds\n", nbytes);
    return is_valid && memcpy(to, from, nbytes);
  });
  return waits ? wait_for(end_of(stream)) : CUDA_SUCCESS;
}
}  // namespace

#define ENTER                                                    \
  if (started_by != getpid()) return CUDA_ERROR_NOT_INITIALIZED; \
  std::lock_guard lock(mutex)
#define IN_CONTEXT \
  ENTER;           \
  if (!current()) return CUDA_ERROR_INVALID_CONTEXT
#define OK return CUDA_SUCCESS

CUresult cuInit(unsigned) {
  const char* visible = getenv("CUDA_VISIBLE_DEVICES");
  if (visible && !*visible) return CUDA_ERROR_NO_DEVICE;
  if (!started_by) started_by = getpid();
  return require(started_by == getpid(), CUDA_ERROR_NOT_INITIALIZED);
}
CUresult cuGetErrorString(CUresult, const char** text) {
  *text = "the stand-in driver refused";
  OK;
}
CUresult cuDeviceGetCount(int* count) {
  ENTER;
  *count = DEVICES;
  OK;
}
CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  ENTER;
  return require((*device = ordinal) < DEVICES);
}
CUresult cuDeviceGetName(char* name, int size, CUdevice) {
  ENTER;
  snprintf(name, size, "stand-in");
  OK;
}
CUresult cuDeviceComputeCapability(int* major, int* minor, CUdevice) {
  ENTER;
  *major = 9, *minor = 0;
  OK;
}
// Enough for PyCUDA to size its own launches, which it does whenever it makes an array.
CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute, CUdevice) {
  ENTER;
  *value = 32;
  OK;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  ENTER;
  *context = primaries + device;
  OK;
}
CUresult cuDevicePrimaryCtxRelease(CUdevice) {
  ENTER;
  OK;
}
CUresult cuCtxCreate(CUcontext* context, CUctxCreateParams*, unsigned, CUdevice device) {
  ENTER;
  stack[depth++] = *context = new CUctx_st{device};
  OK;
}
CUresult cuCtxPushCurrent(CUcontext context) {
  ENTER;
  stack[depth++] = context;
  OK;
}
CUresult cuCtxPopCurrent(CUcontext* context) {
  IN_CONTEXT;
  *context = stack[--depth];
  OK;
}
CUresult cuCtxSetCurrent(CUcontext context) {
  ENTER;
  depth += !depth;
  stack[depth - 1] = context;
  OK;
}
CUresult cuCtxGetCurrent(CUcontext* context) {
  ENTER;
  *context = current();
  OK;
}
CUresult cuCtxDetach(CUcontext) {
  IN_CONTEXT;
  --depth;
  OK;
}
CUresult cuCtxGetDevice(CUdevice* device) {
  IN_CONTEXT;
  *device = current()->device;
  OK;
}
CUresult cuCtxSynchronize() {
  IN_CONTEXT;
  for (size_t at = streams.size(); at--;) run_until(end_of(streams[at]));
  return wait_for({});
}

CUresult cuStreamCreate(CUstream* stream, unsigned) {
  IN_CONTEXT;
  streams.push_back(*stream = new CUstream_st);
  OK;
}
CUresult cuStreamDestroy(CUstream) {
  IN_CONTEXT;
  OK;
}
CUresult cuStreamSynchronize(CUstream stream) {
  IN_CONTEXT;
  return wait_for(end_of(stream));
}
CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned) {
  IN_CONTEXT;
  return give(stream, [mark = *event] { return run_until(mark), true; });
}
CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
  IN_CONTEXT;
  *status = CUstreamCaptureStatus(resolve(stream)->is_capturing);
  OK;
}
CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  ENTER;
  return require(*mode == CU_STREAM_CAPTURE_MODE_RELAXED);
}
CUresult cuEventCreate(CUevent* event, unsigned) {
  IN_CONTEXT;
  *event = new CUevent_st;
  OK;
}
CUresult cuEventRecord(CUevent event, CUstream stream) {
  IN_CONTEXT;
  *event = end_of(stream);
  OK;
}
CUresult cuEventSynchronize(CUevent event) {
  IN_CONTEXT;
  return wait_for(*event);
}
CUresult cuEventQuery(CUevent event) {
  IN_CONTEXT;
  return require(!event->stream || event->stream->done >= event->given, CUDA_ERROR_NOT_READY);
}

CUresult cuMemPoolCreate(CUmemoryPool* pool, const CUmemPoolProps* properties) {
  IN_CONTEXT;
  *pool = (CUmemoryPool)current();
  return require(
      properties->allocType == CU_MEM_ALLOCATION_TYPE_PINNED && properties->maxSize == 0 &&
      properties->location.type == CU_MEM_LOCATION_TYPE_DEVICE &&
      properties->location.id == current()->device);
}
static_assert(
    sizeof(CUmemPoolProps) == 22 * sizeof(int), "as POOL_PROPERTY_WORDS in pyx/gpu/devices.pyx");
CUresult cuMemPoolSetAttribute(CUmemoryPool, CUmemPool_attribute name, void*) {
  ENTER;
  return require(name == CU_MEMPOOL_ATTR_RELEASE_THRESHOLD);
}
CUresult cuMemPoolTrimTo(CUmemoryPool, size_t) {
  ENTER;
  OK;
}
CUresult cuMemAllocFromPoolAsync(
    CUdeviceptr* address, size_t nbytes, CUmemoryPool pool, CUstream stream) {
  IN_CONTEXT;
  return pool == (CUmemoryPool)current() ? allocate(address, nbytes, nullptr, stream)
                                         : CUDA_ERROR_INVALID_VALUE;
}
CUresult cuMemFreeAsync(CUdeviceptr address, CUstream stream) {
  IN_CONTEXT;
  return give(stream, [=] { return memory.free(address); });
}
CUresult cuMemAlloc(CUdeviceptr* address, size_t nbytes) {
  IN_CONTEXT;
  CUstream_st at_once;
  CUresult status = allocate(address, nbytes, current(), &at_once);
  return status ? status : wait_for(end_of(&at_once));
}
// A real one waits for the GPU first. This one is like a framework's caching allocator, which
// counts on the order of the default stream alone.
CUresult cuMemFree(CUdeviceptr address) {
  return cuMemFreeAsync(address, nullptr);
}
CUresult cuMemHostAlloc(void** address, size_t nbytes, unsigned) {
  IN_CONTEXT;
  *address = (void*)memory.allocate({nbytes, current()->device, current(), true, true});
  return require(*address, CUDA_ERROR_OUT_OF_MEMORY);
}
CUresult cuMemFreeHost(void* address) {
  IN_CONTEXT;
  return require(memory.free((uintptr_t)address));
}

CUresult cuPointerGetAttributes(
    unsigned count, CUpointer_attribute* names, void** values, CUdeviceptr address) {
  ENTER;
  auto* found = memory.find(address, 1);
  for (unsigned at = 0; at < count && found; ++at) {
    const Allocation& allocation = found->second;
    if (names[at] == CU_POINTER_ATTRIBUTE_CONTEXT) *(void**)values[at] = allocation.context;
    else if (names[at] == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL)
      *(int*)values[at] = allocation.device;
    else if (names[at] != CU_POINTER_ATTRIBUTE_MEMORY_TYPE) return CUDA_ERROR_INVALID_VALUE;
    else *(unsigned*)values[at] = allocation.is_pinned ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
  }
  OK;
}

CUresult cuMemcpyHtoD(CUdeviceptr to, const void* from, size_t n) {
  IN_CONTEXT;
  return copy((void*)to, from, n, true, 0, true);
}
CUresult cuMemcpyDtoH(void* to, CUdeviceptr from, size_t n) {
  IN_CONTEXT;
  return copy(to, (void*)from, n, false, 0, true);
}
CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t n, CUstream stream) {
  IN_CONTEXT;
  return copy((void*)to, from, n, true, stream, false);
}
CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t n, CUstream stream) {
  IN_CONTEXT;
  return copy(to, (void*)from, n, false, stream, false);
}
CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char byte, size_t n, CUstream stream) {
  IN_CONTEXT;
  return give(stream, [=] { return memory.holds(to, n, false) && memset((void*)to, byte, n); });
}

CUresult cuModuleLoadDataEx(
    CUmodule* module, const void* image, unsigned count, CUjit_option* options, void** values) {
  IN_CONTEXT;
  // PyCUDA reads the sizes of the logs back.
  for (unsigned at = 0; at < count; ++at)
    if (options[at] == CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES ||
        options[at] == CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES)
      values[at] = 0;
  if (memcmp(image, "\177ELF", 4)) return CUDA_ERROR_INVALID_IMAGE;
  Dl_info self;
  dladdr((void*)cuInit, &self);
  std::string folder = std::string(self.dli_fname, strrchr(self.dli_fname, '/'));
  *module = (CUmodule)dlopen((folder + "/kernels.so").c_str(), RTLD_NOW);
  return require(*module && is_primary(current()), CUDA_ERROR_FILE_NOT_FOUND);
}
CUresult cuModuleUnload(CUmodule) {
  IN_CONTEXT;
  OK;
}
CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  IN_CONTEXT;
  *function = (CUfunction)dlsym(module, (std::string("standin_") + name).c_str());
  return require(*function, CUDA_ERROR_NOT_FOUND);
}
CUresult cuFuncSetBlockShape(CUfunction, int, int, int) {
  IN_CONTEXT;
  OK;
}
CUresult cuLaunchKernel(
    CUfunction function, unsigned blocks, unsigned grid_y, unsigned grid_z, unsigned threads,
    unsigned block_y, unsigned block_z, unsigned shared, CUstream stream, void**, void** extra) {
  IN_CONTEXT;
  const Kernel* kernel = (const Kernel*)function;
  if (!is_primary(current())) return CUDA_ERROR_INVALID_HANDLE;
  if (!blocks || blocks >> 31 || threads != 256 || grid_y * grid_z * block_y * block_z != 1 ||
      shared || *(size_t*)extra[3] != kernel->parameter_nbytes || kernel->parameter_nbytes > 4096)
    return CUDA_ERROR_INVALID_VALUE;
  ++launches;
  return give(stream, [=, parameters = std::string((char*)extra[1], kernel->parameter_nbytes)] {
    return run_grid(kernel, parameters.data(), blocks);
  });
}

// For tests to look at and to set.
extern "C" {
size_t standin_launches() {
  return launches;
}
size_t standin_gpu_nbytes() {
  return memory.gpu_nbytes;
}
size_t standin_pinned_nbytes() {
  return memory.pinned_nbytes;
}
size_t standin_pending() {
  size_t count = 0;
  for (CUstream stream : streams) count += stream->pending.size();
  return count;
}
void standin_limit_memory(size_t nbytes) {
  memory.limit = nbytes;
}
void standin_capture(CUstream stream, bool is_capturing) {
  stream->is_capturing = is_capturing;
}
}
