// The CPU's kernel for a pointwise program by itself.
#pragma once

#include "backend/device.h"

namespace opsnn::cpu {

Planner PlanProgram;

}  // namespace opsnn::cpu
