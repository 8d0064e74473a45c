// The CPU's kernels for copies, gathers, scatters and generated values.
#pragma once

#include "backend/device.h"

namespace opsnn::cpu {

Planner PlanCopy;
Planner PlanGather, PlanJointGather;
Planner PlanRowCopies, PlanSortedRows, PlanLanes, PlanMaskedScatter;
Planner PlanBags, PlanBagGradient;
Planner PlanSpacing;
Planner PlanPause;
Planner PlanGenerate, PlanKeepMask, PlanDropout;

std::string WhyNoRowCopies(const Call& call, const Settings& settings);
std::string WhyNoSortedRows(const Call& call, const Settings& settings);

}  // namespace opsnn::cpu
