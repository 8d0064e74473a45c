// The simulator's kernels for operators that work row by row.
#pragma once

#include "backend/device.h"

namespace opsnn::sim {

// Of the reduction engine's operators, only sums and means have a kernel.
std::string_view WhyNotSum(const Operator& op);

std::shared_ptr<Task> PlanSum(const Call& call, const Settings& settings, Device& device);
std::shared_ptr<Task> PlanSoftmax(const Call& call, const Settings& settings, Device& device);
std::shared_ptr<Task> PlanLayerNorm(const Call& call, const Settings& settings, Device& device);

}  // namespace opsnn::sim
