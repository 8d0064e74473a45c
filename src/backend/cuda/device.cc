#include "backend/cuda/device.h"

#include <algorithm>
#include <deque>

#include "backend/cuda/queue.h"
#include "backend/cuda/status.h"

namespace opsnn::cuda {
namespace {

class RuntimeGpu final : public Gpu {
 public:
  explicit RuntimeGpu(int id) : id_(id) {}

  int id() const override { return id_; }

  std::shared_ptr<std::byte> Allocate(size_t bytes, bool /*huge_pages*/) override {
    const OnGpu on(id_);
    void* memory = nullptr;
    Check(cudaMalloc(&memory, std::max<size_t>(bytes, 1)), "cudaMalloc");
    return Owned(memory, &cudaFree);
  }

  std::shared_ptr<std::byte> AllocatePinned(size_t bytes) override {
    const OnGpu on(id_);
    void* memory = nullptr;
    Check(cudaHostAlloc(&memory, std::max<size_t>(bytes, 1), cudaHostAllocPortable),
          "cudaHostAlloc");
    return Owned(memory, &cudaFreeHost);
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
  std::shared_ptr<std::byte> Owned(void* memory, cudaError_t (*release)(void*)) const {
    return {static_cast<std::byte*>(memory), [id = id_, release](std::byte* bytes) {
              const OnGpu on(id);
              release(bytes);
            }};
  }

  int id_;
};

// Never destroyed: clients free memory from their own static destructors. A failure is not kept.
std::deque<RuntimeGpu>& AllGpus() {
  static std::deque<RuntimeGpu>& gpus = *[] {
    int count = 0;
    const cudaError_t status = cudaGetDeviceCount(&count);
    if (status != cudaSuccess) {
      Fail(Fault::kNoSuchDevice,
           "cuda needs an NVIDIA GPU and its driver: ", cudaGetErrorString(status), " (",
           cudaGetErrorName(status), ")");
    }
    auto* found = new std::deque<RuntimeGpu>;
    for (int id = 0; id < count; ++id) found->emplace_back(id);
    return found;
  }();
  return gpus;
}

}  // namespace

bool IsBuilt() { return true; }

int GpuCount() { return static_cast<int>(AllGpus().size()); }

Gpu& GpuAt(int id) {
  if (id < 0 || id >= GpuCount()) {
    Fail(Fault::kNoSuchDevice, "deviceId: expected a GPU from 0 to ", GpuCount() - 1, ", given ",
         id);
  }
  return AllGpus()[id];
}

}  // namespace opsnn::cuda
