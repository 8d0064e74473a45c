// The CPU's kernels for copies, gathers, scatters and generated values.
#pragma once

#include "backend/device.h"

namespace opsnn::cpu {

Planner PlanCopy;
Planner PlanGather, PlanScatter;
Planner PlanRowSums, PlanLaneSums;
Planner PlanJointGather, PlanJointScatter, PlanJointSums;
Planner PlanGenerate, PlanKeepMask, PlanDropout;

std::string WhyNoRowSums(const Call& call, const Settings& settings);
std::string WhyNoJointSums(const Call& call, const Settings& settings);

}  // namespace opsnn::cpu
