// Calling the CUDA runtime: statuses become errors.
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

}  // namespace opsnn::cuda
