// The CPU's kernels for caches of keys and values.
#pragma once

#include "backend/device.h"

namespace opsnn::cpu {

Planner PlanCachedAttention;
Planner PlanCacheWrite;
Planner PlanCacheRead;
Planner PlanListUpdate;
Planner PlanDecodingStep;

}  // namespace opsnn::cpu
