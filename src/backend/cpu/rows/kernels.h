// The CPU's kernels for the problems of engine/normalization.h.
#pragma once

#include "backend/device.h"

namespace opsnn::rows {

Planner PlanSoftmax, PlanSoftmaxBackward;
Planner PlanLayerNorm, PlanRmsNorm, PlanLayerNormBackward;
Planner PlanBatchNorm, PlanBatchNormBackward, PlanGroupNorm, PlanGroupNormBackward;
Planner PlanNllLoss, PlanNllLossBackward;
Planner PlanCrossEntropy, PlanCrossEntropyBackward, PlanSoftCrossEntropy;

}  // namespace opsnn::rows
