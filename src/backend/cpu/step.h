// The CPU's kernels for an optimizer step with options, and for the norm of its gradients.
#pragma once

#include <memory>

#include "backend/device.h"

namespace opsnn::cpu {

std::shared_ptr<Task> PlanStep(const Call& call, const Settings& settings, Device& device);
std::shared_ptr<Task> PlanGradNorm(const Call& call, const Settings& settings, Device& device);

}  // namespace opsnn::cpu
