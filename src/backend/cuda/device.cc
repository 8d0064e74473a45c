#include "backend/cuda/device.h"

#include <algorithm>
#include <atomic>
#include <deque>
#include <vector>

#include "backend/blocks.h"
#include "backend/cuda/on_gpu.h"
#include "backend/cuda/queue.h"
#include "backend/cuda/status.h"
#include "core/fork.h"

namespace opsnn::cuda {
namespace {

#ifndef OPSNN_CUDA_ARCHITECTURES
#define OPSNN_CUDA_ARCHITECTURES 80, 90
#endif

// Compute capabilities, times ten. The last one's PTX is kept too.
constexpr int kCompiledFor[] = {OPSNN_CUDA_ARCHITECTURES};

// Machine code runs on later chips of its major version, and PTX on any later chip.
bool HasKernelsFor(int capability) {
  return capability >= kCompiledFor[std::size(kCompiledFor) - 1] ||
         std::ranges::any_of(kCompiledFor, [=](int compiled) {
           return capability / 10 == compiled / 10 && capability >= compiled;
         });
}

// Asking creates no context.
int CapabilityOf(int id) {
  int major = 0, minor = 0;
  Check(cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, id),
        "cudaDeviceGetAttribute");
  Check(cudaDeviceGetAttribute(&minor, cudaDevAttrComputeCapabilityMinor, id),
        "cudaDeviceGetAttribute");
  return 10 * major + minor;
}

std::string Dotted(int capability) { return Concat(capability / 10, ".", capability % 10); }

class RuntimeGpu final : public Gpu {
 public:
  explicit RuntimeGpu(int id) : id_(id) {}

  int id() const override { return id_; }

  // Otherwise the first launch would fail, perhaps halfway through a step.
  void CheckHasKernels() {
    if (has_kernels_) return;
    const int capability = CapabilityOf(id_);
    has_kernels_ = HasKernelsFor(capability);
    if (has_kernels_) return;
    std::vector<std::string> compiled;
    for (const int each : kCompiledFor) compiled.push_back(Dotted(each));
    Fail(Fault::kUnsupported, "cuda:", id_,
         ": expected a GPU that runs code for compute capability ", Alternatives(compiled),
         ", which OPSNN_CUDA_ARCHITECTURES chose, given one of ", Dotted(capability));
  }

  std::shared_ptr<std::byte> Allocate(size_t bytes, bool /*huge_pages*/) override {
    const OnGpu on(id_);
    void* memory = nullptr;
    Check(cudaMalloc(&memory, std::max<size_t>(bytes, 1)), "cudaMalloc");
    return Owned(memory, bytes, true);
  }

  std::shared_ptr<std::byte> AllocatePinned(size_t bytes) override {
    const OnGpu on(id_);
    void* memory = nullptr;
    Check(cudaHostAlloc(&memory, std::max<size_t>(bytes, 1), cudaHostAllocPortable),
          "cudaHostAlloc");
    return Owned(memory, bytes, false);
  }

  MemoryInfo Memory() override {
    const OnGpu on(id_);
    MemoryInfo info{};
    Check(cudaMemGetInfo(&info.free, &info.total), "cudaMemGetInfo");
    return info;
  }

  // CUDA's blocking copy and fill may return before the device has the data, so these wait.
  void Copy(const CopyRegion& region) override {
    const auto queue = QueueOn(id_, cudaStreamPerThread);
    queue->Copy(region);
    queue->Synchronize();
  }

  void Fill(void* to, uint8_t value, size_t count) override {
    const auto queue = QueueOn(id_, cudaStreamPerThread);
    queue->Fill(to, value, count);
    queue->Synchronize();
  }

  std::shared_ptr<Queue> CreateQueue() override { return NewQueue(id_); }
  std::shared_ptr<Queue> AdoptStream(void* stream) override { return QueueOn(id_, stream); }

 private:
  std::shared_ptr<std::byte> Owned(void* memory, size_t bytes, bool on_gpu) const {
    std::shared_ptr<std::byte> owned(static_cast<std::byte*>(memory),
                                     [id = id_, on_gpu](std::byte* begin) {
                                       RemoveBlock(begin);
                                       const OnGpu on(id, std::nothrow);
                                       on_gpu ? cudaFree(begin) : cudaFreeHost(begin);
                                     });
    AddBlock(owned, bytes, std::max<size_t>(bytes, 1), on_gpu);
    return owned;
  }

  int id_;
  std::atomic<bool> has_kernels_ = false;
};

// A failure is not kept.
std::deque<RuntimeGpu>& AllGpus() {
  static constinit Lazy<std::deque<RuntimeGpu>> gpus;
  return gpus.Get([] {
    int count = 0;
    const cudaError_t status = cudaGetDeviceCount(&count);
    if (status != cudaSuccess) {
      Fail(Fault::kNoSuchDevice,
           "cuda needs an NVIDIA GPU and its driver: ", cudaGetErrorString(status), " (",
           cudaGetErrorName(status), ")");
    }
    LoadDriverFunctions();
    auto found = std::make_unique<std::deque<RuntimeGpu>>();
    for (int id = 0; id < count; ++id) found->emplace_back(id);
    return found;
  });
}

}  // namespace

bool IsBuilt() { return true; }

int GpuCount() { return static_cast<int>(AllGpus().size()); }

Gpu& GpuAt(int id) {
  if (id < 0 || id >= GpuCount()) {
    Fail(Fault::kNoSuchDevice, "deviceId: expected a GPU from 0 to ", GpuCount() - 1, ", given ",
         id);
  }
  RuntimeGpu& gpu = AllGpus()[id];
  gpu.CheckHasKernels();
  return gpu;
}

}  // namespace opsnn::cuda
