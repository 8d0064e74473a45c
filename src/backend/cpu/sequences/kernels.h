// The CPU's kernels for engine/recurrence.h and engine/ctc.h.
#pragma once

#include "backend/device.h"

namespace opsnn::cpu {

Planner PlanCell, PlanRecurrence, PlanRecurrenceGradient;
Planner PlanCtc, PlanCtcGradient;

}  // namespace opsnn::cpu
