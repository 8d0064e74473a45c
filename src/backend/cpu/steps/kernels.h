// The CPU's kernels for an optimizer step with options, and for the norm of its gradients.
#pragma once

#include <memory>

#include "backend/device.h"

namespace opsnn::cpu {

Planner PlanStep;
Planner PlanMuon;
Planner PlanAdafactor;
Planner PlanGradNorm;

}  // namespace opsnn::cpu
