// The CPU's kernels for the problems of engine/pooling.h.
#pragma once

#include "backend/device.h"

namespace opsnn::cpu {

std::string WhyNotPlaneMeans(const Call& call, const Settings& settings);
Planner PlanPlaneMeans;
Planner PlanPooling;
Planner PlanUnpooling;
Planner PlanUnfolding;

}  // namespace opsnn::cpu
