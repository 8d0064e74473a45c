// A CUDA runtime with two GPUs, for one thread. It is as unhelpful as CUDA allows: work runs only
// when someone waits for it, blocks and threads run last to first, shared memory starts as garbage,
// and under ASan the host may not touch device memory.
#include <sanitizer/asan_interface.h>

#include <cstdlib>
#include <cstring>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "backend/cuda/kernel.h"
#include "controls.h"

using Work = std::function<void()>;

struct FakeStream {
  int device = -1;  // -1: whichever is current.
  std::deque<Work> pending;

  bool RunOne() {
    if (pending.empty()) return false;
    const Work work = std::move(pending.front());
    pending.pop_front();
    work();
    return true;
  }
  void RunAll() {
    while (RunOne()) {
    }
  }
};

struct FakeEvent {
  struct Point {
    FakeStream* stream;
    int64_t tick = -1;

    void Reach() {
      while (tick < 0 && stream->RunOne()) {
      }
    }
  };
  std::shared_ptr<Point> point;
};

namespace {

using opsnn::cuda::HostKernel;

constexpr int kGpus = 2, kPinned = -1;
constexpr size_t kGpuBytes = size_t{1} << 34;

struct Allocation {
  size_t bytes;
  int device;
  bool lent;
};
using Allocations = std::map<const char*, Allocation>;

struct State {
  Allocations allocations;
  FakeStream implicit_stream;
  int device = 0;
  bool has_context[kGpus] = {};  // The address of each stands for the context.
  bool* current_context = nullptr;
  int capabilities[kGpus] = {90, 90};
  int64_t ticks = 0;  // One for each kernel that has run, which events count as a millisecond.
  int64_t launches = 0;
  uint32_t last_blocks = 0;
  bool host_is_device = false;
  std::string failing;
  cudaError_t failure = cudaSuccess;
  cudaStreamCaptureMode capture_mode = cudaStreamCaptureModeGlobal;
  FakeStream* captured = nullptr;
  std::vector<Work> graph;
};
State& state = *new State;

cudaError_t Injected(const char* function) {
  if (state.failing != function) return cudaSuccess;
  state.failing.clear();
  return state.failure;
}

void UseContext() {
  state.current_context = &state.has_context[state.device];
  *state.current_context = true;
}

int GetContext(void** context) {
  *context = state.current_context;
  return 0;
}

// The runtime follows the driver's context.
int SetContext(void* context) {
  state.current_context = static_cast<bool*>(context);
  state.device = context != nullptr ? fakeCurrentContext() : 0;
  return 0;
}

// For the calls that wait or allocate.
cudaError_t Blocking(const char* function) {
  const bool forbidden = state.captured && state.capture_mode != cudaStreamCaptureModeRelaxed;
  return forbidden ? cudaErrorStreamCaptureUnsupported : Injected(function);
}

const Allocations::value_type* Holding(const void* address) {
  auto after = state.allocations.upper_bound(static_cast<const char*>(address));
  if (after == state.allocations.begin()) return nullptr;
  --after;
  return address < after->first + after->second.bytes ? &*after : nullptr;
}

void Expose(const Allocations::value_type* allocation, bool visible) {
  if (allocation == nullptr || allocation->second.device == kPinned || allocation->second.lent)
    return;
  if (visible) {  // NOLINT(bugprone-branch-clone): without ASan, both do nothing.
    ASAN_UNPOISON_MEMORY_REGION(allocation->first, allocation->second.bytes);
  } else {
    ASAN_POISON_MEMORY_REGION(allocation->first, allocation->second.bytes);
  }
}

FakeStream& Resolve(cudaStream_t stream) { return stream ? *stream : state.implicit_stream; }

cudaError_t Submit(const char* function, cudaStream_t handle, Work work) {
  FakeStream& stream = Resolve(handle);
  if (const cudaError_t error = Injected(function)) return error;
  if (stream.device >= 0 && stream.device != state.device) return cudaErrorInvalidResourceHandle;
  if (&stream == state.captured) {
    state.graph.push_back(std::move(work));
  } else {
    stream.pending.push_back(std::move(work));
  }
  if (state.host_is_device) stream.RunAll();
  return cudaSuccess;
}

cudaError_t Allocate(const char* function, void** memory, size_t bytes, int device) {
  if (const cudaError_t error = Blocking(function)) return error;
  UseContext();
  if (bytes > kGpuBytes || posix_memalign(memory, 256, bytes) != 0)
    return cudaErrorMemoryAllocation;
  std::memset(*memory, 0xff, bytes);
  Expose(&*state.allocations.insert({static_cast<char*>(*memory), {bytes, device}}).first, false);
  return cudaSuccess;
}

cudaError_t Release(void* memory, bool pinned) {
  const auto found = state.allocations.find(static_cast<char*>(memory));
  if (found == state.allocations.end() || (found->second.device == kPinned) != pinned) std::abort();
  Expose(&*found, true);
  state.allocations.erase(found);
  std::free(memory);
  return cudaSuccess;
}

void RunGrid(const HostKernel& kernel, uint32_t blocks, const void* arguments) {
  for (const auto& allocation : state.allocations) Expose(&allocation, true);
  const uint32_t first = state.last_blocks == 0 ? 0 : blocks - std::min(blocks, state.last_blocks);
  for (uint32_t block = blocks; block-- > first;) {
    std::vector<unsigned char> shared(kernel.shared_bytes, 0xff);
    for (int phase = 0; phase < kernel.phases; ++phase) {
      for (uint32_t thread = opsnn::cuda::kBlockThreads; thread-- > 0;) {
        kernel.run(arguments, {block, thread}, phase, shared.data());
      }
    }
  }
  for (const auto& allocation : state.allocations) Expose(&allocation, false);
  ++state.ticks;
}

}  // namespace

FakeStream* const cudaStreamPerThread = new FakeStream;

void fakeTreatHostAsDevice() { state.host_is_device = true; }

void fakeLend(void* memory, size_t bytes) {
  state.allocations.erase(static_cast<char*>(memory));
  if (bytes > 0) state.allocations[static_cast<char*>(memory)] = {bytes, 0, true};
}

void fakeFailNext(const char* function, cudaError_t error) {
  state.failing = function;
  state.failure = error;
}

void fakeRunLastBlocks(uint32_t count) { state.last_blocks = count; }

int64_t fakeLaunchCount() { return state.launches; }

void fakeSetCapability(int device, int capability) { state.capabilities[device] = capability; }

bool fakeHasContext(int device) { return state.has_context[device]; }

int fakeCurrentContext() {
  return state.current_context != nullptr
             ? static_cast<int>(state.current_context - state.has_context)
             : -1;
}

void fakeBeginCapture(cudaStream_t stream) {
  state.captured = stream;
  state.graph.clear();
}

void fakeEndCapture() { state.captured = nullptr; }

void fakeReplay(cudaStream_t stream) {
  stream->pending.insert(stream->pending.end(), state.graph.begin(), state.graph.end());
}

const char* cudaGetErrorName(cudaError_t error) {
  static std::string name;
  return (name = "cudaError" + std::to_string(error)).c_str();
}

const char* cudaGetErrorString(cudaError_t /*error*/) { return "the fake runtime's text"; }

cudaError_t cudaGetDeviceCount(int* count) {
  *count = kGpus;
  return Injected(__func__);
}

cudaError_t cudaGetDevice(int* device) {
  *device = state.device;
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
  if (device < 0 || device >= kGpus) return cudaErrorInvalidValue;
  if (const cudaError_t error = Injected(__func__)) return error;
  state.device = device;
  UseContext();
  return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device) {
  const int capability = state.capabilities[device];
  *value = attribute == cudaDevAttrComputeCapabilityMajor ? capability / 10 : capability % 10;
  return cudaSuccess;
}

cudaError_t cudaGetDriverEntryPointByVersion(const char* name, void** function,
                                             unsigned /*version*/, unsigned long long /*flags*/,
                                             cudaDriverEntryPointQueryResult* /*result*/) {
  std::map<std::string, void*> functions = {
      {"cuCtxGetCurrent", reinterpret_cast<void*>(&GetContext)},
      {"cuCtxSetCurrent", reinterpret_cast<void*>(&SetContext)}};
  *function = functions[name];
  return cudaSuccess;
}

cudaError_t cudaMalloc(void** memory, size_t bytes) {
  return Allocate(__func__, memory, bytes, state.device);
}

cudaError_t cudaHostAlloc(void** memory, size_t bytes, unsigned /*flags*/) {
  return Allocate(__func__, memory, bytes, kPinned);
}

cudaError_t cudaFree(void* memory) { return Release(memory, false); }
cudaError_t cudaFreeHost(void* memory) { return Release(memory, true); }

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  *free = *total = kGpuBytes;
  for (const auto& [start, allocation] : state.allocations) {
    if (allocation.device == state.device && !allocation.lent) *free -= allocation.bytes;
  }
  return cudaSuccess;
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* address) {
  *attributes = {state.host_is_device ? cudaMemoryTypeDevice : cudaMemoryTypeUnregistered, 0};
  if (const auto* found = Holding(address)) {
    const int device = found->second.device;
    *attributes = {device == kPinned ? cudaMemoryTypeHost : cudaMemoryTypeDevice, device};
  }
  return Injected(__func__);
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  return cudaMemcpy2DAsync(to, bytes, from, bytes, bytes, 1, kind, stream);
}

cudaError_t cudaMemcpy2DAsync(void* to, size_t to_pitch, const void* from, size_t from_pitch,
                              size_t width, size_t rows, cudaMemcpyKind /*kind*/,
                              cudaStream_t stream) {
  return Submit(__func__, stream, [=] {
    for (const void* end : {from, static_cast<const void*>(to)}) Expose(Holding(end), true);
    for (size_t row = 0; row < rows; ++row) {
      std::memcpy(static_cast<char*>(to) + row * to_pitch,
                  static_cast<const char*>(from) + row * from_pitch, width);
    }
    for (const void* end : {from, static_cast<const void*>(to)}) Expose(Holding(end), false);
  });
}

cudaError_t cudaMemsetAsync(void* to, int value, size_t bytes, cudaStream_t stream) {
  if (Holding(to) == nullptr) return cudaErrorInvalidValue;
  return Submit(__func__, stream, [=] {
    Expose(Holding(to), true);
    std::memset(to, value, bytes);
    Expose(Holding(to), false);
  });
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned /*flags*/) {
  if (const cudaError_t error = Injected(__func__)) return error;
  *stream = new FakeStream{state.device};
  return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  stream->RunAll();
  delete stream;
  return cudaSuccess;
}

// The two queries say no once and then do the work, so that a loop that polls comes to an end.
cudaError_t cudaStreamQuery(cudaStream_t stream) {
  if (Resolve(stream).pending.empty()) return cudaSuccess;
  Resolve(stream).RunAll();
  return cudaErrorNotReady;
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
  if (event->point->tick >= 0) return cudaSuccess;
  event->point->Reach();
  return cudaErrorNotReady;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  if (const cudaError_t error = Blocking(__func__)) return error;
  Resolve(stream).RunAll();
  return cudaSuccess;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned /*flags*/) {
  return Submit(__func__, stream, [point = event->point] { point->Reach(); });
}

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
  std::swap(*mode, state.capture_mode);
  return cudaSuccess;
}

cudaError_t cudaEventCreate(cudaEvent_t* event) {
  *event = new FakeEvent;
  return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  delete event;
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  event->point = std::make_shared<FakeEvent::Point>(FakeEvent::Point{&Resolve(stream)});
  return Submit(__func__, stream, [point = event->point] { point->tick = state.ticks; });
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  if (const cudaError_t error = Blocking(__func__)) return error;
  event->point->Reach();
  return cudaSuccess;
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  if (start->point->tick < 0 || end->point->tick < 0) return cudaErrorNotReady;
  *milliseconds = static_cast<float>(end->point->tick - start->point->tick);
  return cudaSuccess;
}

cudaError_t cudaLaunchKernel(const void* kernel, dim3 grid, dim3 block, void** arguments,
                             size_t /*shared_bytes*/, cudaStream_t stream) {
  const auto* entry = static_cast<const HostKernel*>(kernel);
  if (entry == nullptr || entry->argument_bytes > 4096) return cudaErrorInvalidValue;
  if (grid.x == 0 || grid.x > INT32_MAX || block.x != opsnn::cuda::kBlockThreads) {
    return cudaErrorInvalidConfiguration;
  }
  ++state.launches;
  const auto* bytes = static_cast<const char*>(arguments[0]);
  return Submit(__func__, stream,
                [entry, grid, copy = std::vector(bytes, bytes + entry->argument_bytes)] {
                  RunGrid(*entry, grid.x, copy.data());
                });
}
