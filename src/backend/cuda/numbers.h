// Launches the kernels that read and advance a call's numbers held in tensors.
#pragma once

#include <span>

#include "backend/cuda/number_batch.h"

namespace opsnn::cuda {

inline ParamMask NumbersInTensors(const Call& call) {
  return call.used & ~call.op->sorts.streamed & ~call.op->sorts.alarms;
}

// Leaves the verdict and the coefficients at `scratch`. `lanes` has the type that each position
// computes in.
void EnqueuePrepare(const Call& call, KernelEntry kernel, std::span<const DType> lanes,
                    Word scratch);

// Adds 1 to each step counter that the operator owns, unless the verdict was to stop.
void EnqueueAdvance(const Call& call, Word scratch);

}  // namespace opsnn::cuda
