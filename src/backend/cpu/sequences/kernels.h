// The CPU's kernels for engine/recurrence.h, ctc.h and split_heads.h.
#pragma once

#include "backend/device.h"

namespace opsnn::cpu {

Planner PlanCell, PlanRecurrence, PlanRecurrenceGradient;
Planner PlanCtc, PlanCtcGradient;

std::string WhyNotSplitHeads(const Call& call, const Settings& settings);
Planner PlanSplitHeads;

}  // namespace opsnn::cpu
