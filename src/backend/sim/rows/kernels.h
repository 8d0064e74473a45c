// The kernel `row_statistics`, for each engine that it serves.
#pragma once

#include "backend/device.h"

namespace opsnn::sim {

class RowWork;

// Adds the jobs of the work's call.
using RowRestater = void(RowWork& work);

RowRestater RestateReduction, RestateRange, RestateVariance;
RowRestater RestateSoftmax, RestateSoftmaxBackward;
RowRestater RestateLayerNorm, RestateRmsNorm, RestateLayerNormBackward;
RowRestater RestateBatchNorm, RestateBatchNormBackward, RestateBatchStatistics;
RowRestater RestateGroupNorm, RestateGroupNormBackward;
RowRestater RestateCrossEntropy, RestateCrossEntropyBackward, RestateSoftCrossEntropy;
RowRestater RestateNllLoss, RestateNllLossBackward, RestateMarginLoss;

std::shared_ptr<Task> PlanRowWork(const Call& call, const Settings& settings, Device& device,
                                  RowRestater* restate);

template <RowRestater* kRestate>
std::shared_ptr<Task> PlanRows(const Call& call, const Settings& settings, Device& device) {
  return PlanRowWork(call, settings, device, kRestate);
}

}  // namespace opsnn::sim
