// The CPU's kernels for the problems of engine/pooling.h.
#pragma once

#include "backend/device.h"

namespace opsnn::cpu {

std::string WhyNotPlaneMeans(const Call& call, const Settings& settings);
std::shared_ptr<Task> PlanPlaneMeans(const Call& call, const Settings& settings, Device& device);
std::shared_ptr<Task> PlanPooling(const Call& call, const Settings& settings, Device& device);
std::shared_ptr<Task> PlanUnpooling(const Call& call, const Settings& settings, Device& device);
std::shared_ptr<Task> PlanUnfolding(const Call& call, const Settings& settings, Device& device);

}  // namespace opsnn::cpu
