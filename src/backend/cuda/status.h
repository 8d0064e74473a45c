// Calling the CUDA runtime: statuses become errors, and the caller's current GPU stays as it was.
#pragma once

#include <cuda_runtime_api.h>

#include "core/error.h"

namespace opsnn::cuda {

inline void Check(cudaError_t status, std::string_view function) {
  if (status == cudaSuccess) return;
  Fault fault = Fault::kInternal;
  if (status == cudaErrorMemoryAllocation) fault = Fault::kNoMemory;
  if (status == cudaErrorNoDevice || status == cudaErrorInsufficientDriver) {
    fault = Fault::kNoSuchDevice;
  }
  Fail(fault, function, " failed: ", cudaGetErrorString(status), " (", cudaGetErrorName(status),
       ")");
}

// For queries, to which "not yet" is an answer.
inline bool IsDone(cudaError_t status, std::string_view function) {
  if (status != cudaErrorNotReady) Check(status, function);
  return status == cudaSuccess;
}

// Never throws, so that destructors can use it. If the GPU is lost, the call that follows says so.
class OnGpu {
 public:
  explicit OnGpu(int id) {
    changed_ = cudaGetDevice(&previous_) == cudaSuccess && previous_ != id &&
               cudaSetDevice(id) == cudaSuccess;
  }
  ~OnGpu() {
    if (changed_) cudaSetDevice(previous_);
  }
  OnGpu(const OnGpu&) = delete;
  OnGpu& operator=(const OnGpu&) = delete;

 private:
  int previous_ = 0;
  bool changed_;
};

}  // namespace opsnn::cuda
