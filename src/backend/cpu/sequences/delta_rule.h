// The CPU's kernel for engine/delta_rule.h.
#pragma once

#include "backend/device.h"

namespace opsnn::cpu {

Planner PlanDeltaRule;

}  // namespace opsnn::cpu
