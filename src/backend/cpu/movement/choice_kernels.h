// The CPU's kernels for engine/choices.h and engine/range_check.h.
#pragma once

#include "backend/device.h"

namespace opsnn::cpu {

Planner PlanMultinomial, PlanShuffle, PlanRangeCheck;

}  // namespace opsnn::cpu
