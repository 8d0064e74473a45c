// The CPU's kernels for mixtures of experts.
#pragma once

#include "backend/device.h"

namespace opsnn::cpu {

Planner PlanGating;
Planner PlanGatingGradient;
Planner PlanDispatch;
Planner PlanCombination;
Planner PlanGroupedProduct;

}  // namespace opsnn::cpu
