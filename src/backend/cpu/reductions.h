// The CPU's kernels for the problems in engine/reduction.h and engine/lines.h.
#pragma once

#include "backend/device.h"

namespace opsnn::cpu {

std::shared_ptr<Task> PlanReduction(const Call& call, const Settings& settings, Device& device);
std::shared_ptr<Task> PlanScan(const Call& call, const Settings& settings, Device& device);
std::shared_ptr<Task> PlanRanking(const Call& call, const Settings& settings, Device& device);

}  // namespace opsnn::cpu
