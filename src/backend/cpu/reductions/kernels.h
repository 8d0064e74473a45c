// The CPU's kernels for the problems in engine/reduction.h and engine/lines.h.
#pragma once

#include "backend/device.h"

namespace opsnn::cpu {

Planner PlanReduction;
Planner PlanScan;
Planner PlanRanking;

}  // namespace opsnn::cpu
