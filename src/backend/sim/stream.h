// The kernel that runs any streaming formula on the simulator, under each of three tiling rules.
#pragma once

#include "backend/device.h"

namespace opsnn::sim {

// The first two rules need a budget for the unified buffer, which only some operators have.
std::string_view WhyNoSlotBudget(const Operator& op);
std::string_view WhyNoUnitBudget(const Operator& op);

Planner PlanBigSmallCores;
Planner PlanBlockFactor;
Planner PlanGeneralRule;

}  // namespace opsnn::sim
