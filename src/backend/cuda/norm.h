// Norms of whole tensors on a GPU, which is what clipping needs.
#pragma once

#include <span>

#include "backend/cuda/batch.h"
#include "backend/device.h"

namespace opsnn::cuda {

// A norm for each tensor; or, given one output for several tensors, a norm of them all.
struct WholeNorms {
  std::span<const TensorView> x;
  std::span<const TensorView> out;
  NormOrder order;
};

std::shared_ptr<Task> PlanWholeNorms(const Call& call, WholeNorms (*lower)(const Call&));

}  // namespace opsnn::cuda
