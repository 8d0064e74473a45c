// The simulator's kernels for attention.
#pragma once

#include "backend/device.h"

namespace opsnn::sim::flash {

Planner PlanFlashAttention, PlanFlashAttentionGradient, PlanCachedFlashAttention;

}  // namespace opsnn::sim::flash
