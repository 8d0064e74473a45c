// The CPU's kernels for decompositions and for distances.
#pragma once

#include "backend/device.h"

namespace opsnn::cpu {

Planner PlanDecomposition;
Planner PlanDistances;
Planner PlanDistanceGradient;

}  // namespace opsnn::cpu
