// The simulator's kernel for the products that come in groups, or whose operands are codes.
#pragma once

#include "backend/device.h"

namespace opsnn::sim::scaled {

Planner PlanGrouped, PlanQuantized, PlanExact, PlanInteger;
Planner PlanLookup;  // Of rows in the weights of an integer product.

}  // namespace opsnn::sim::scaled
