// Makes a GPU the thread's current one for a scope, and leaves the thread as it found it.
#pragma once

#include <new>

namespace opsnn::cuda {

// Call before the first OnGpu. Fails if the driver lacks one of them.
void LoadDriverFunctions();

class OnGpu {
 public:
  // Fails if the GPU cannot be chosen, since the work would go to another.
  explicit OnGpu(int id);
  // For releasing and waiting, which are worth trying on any GPU.
  OnGpu(int id, std::nothrow_t) noexcept;
  ~OnGpu();
  OnGpu(const OnGpu&) = delete;
  OnGpu& operator=(const OnGpu&) = delete;

 private:
  int failure_ = 0;  // A cudaError_t.
  bool changed_ = false;
  void* previous_context_ = nullptr;
};

}  // namespace opsnn::cuda
