// The CPU's kernels for the problems of engine/normalization.h, batch_statistics.h and
// margin_loss.h.
#pragma once

#include "backend/device.h"

namespace opsnn::rows {

Planner PlanSoftmax, PlanSoftmaxBackward;
Planner PlanLayerNorm, PlanRmsNorm, PlanLayerNormBackward;
Planner PlanBatchNorm, PlanBatchNormBackward, PlanGroupNorm, PlanGroupNormBackward;
Planner PlanBatchStatistics;
Planner PlanNllLoss, PlanNllLossBackward, PlanMarginLoss;
Planner PlanCrossEntropy, PlanCrossEntropyBackward, PlanSoftCrossEntropy;

}  // namespace opsnn::rows
