// The simulator's kernels for operators that work row by row.
#pragma once

#include "backend/device.h"

namespace opsnn::sim {

// Of the reduction engine's operators, only sums and means have a kernel.
std::string_view WhyNotSum(const Operator& op);

Planner PlanSum;
Planner PlanSoftmax;
Planner PlanLayerNorm;

}  // namespace opsnn::sim
