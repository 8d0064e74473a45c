// The CPU's kernels for copies, gathers, scatters and generated values.
#pragma once

#include "backend/device.h"

namespace opsnn::cpu {

using Planner = std::shared_ptr<Task>(const Call& call, const Settings& settings, Device& device);

Planner PlanCopy;
Planner PlanGather, PlanScatter;
Planner PlanRowSums, PlanLaneSums;
Planner PlanGenerate, PlanDropout;

std::string WhyNoRowSums(const Call& call, const Settings& settings);

}  // namespace opsnn::cpu
