// The kernel that runs any streaming formula on the simulator, under each of three tiling rules.
#pragma once

#include "backend/device.h"

namespace opsnn::sim {

// The first two rules need a budget for the unified buffer, which only some operators have.
std::string_view WhyNoSlotBudget(const Operator& op);
std::string_view WhyNoUnitBudget(const Operator& op);

std::shared_ptr<Task> PlanBigSmallCores(const Call& call, const Settings& settings, Device& device);
std::shared_ptr<Task> PlanBlockFactor(const Call& call, const Settings& settings, Device& device);
std::shared_ptr<Task> PlanGeneralRule(const Call& call, const Settings& settings, Device& device);

}  // namespace opsnn::sim
