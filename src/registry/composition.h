// The kernel of a composition: each step gets the kernel that the registry picks for it.
#pragma once

#include "backend/device.h"

namespace opsnn {

Planner PlanComposition;

}  // namespace opsnn
