// NVIDIA GPUs as devices. In a build without this back end, asking for one is an error.
#pragma once

#include "backend/device.h"

namespace opsnn::cuda {

class Gpu : public Device {
 public:
  DeviceKind kind() const final { return DeviceKind::kCuda; }
  virtual int id() const = 0;
  // Host memory that copies can use without blocking.
  virtual std::shared_ptr<std::byte> AllocatePinned(size_t bytes) = 0;
  // A queue on a cudaStream_t that someone else owns.
  virtual std::shared_ptr<Queue> AdoptStream(void* stream) = 0;
};

bool IsBuilt();

// These two fail without a driver or a GPU. The second also refuses a GPU that has no kernels.
int GpuCount();
Gpu& GpuAt(int id);

}  // namespace opsnn::cuda
