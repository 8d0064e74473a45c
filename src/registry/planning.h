// Chooses a kernel for a call, and plans it.
#pragma once

#include "registry/kernels.h"

namespace opsnn {

struct PlannedCall {
  Selection selection;
  std::shared_ptr<Task> task;
};

// A planner for sim, which alone sees the profile, may still decline by failing with
// Fault::kUnsupported. A call that no kernel of sim takes gets one of cpu, in a FallbackTask.
PlannedCall PlanKernel(const Call& call, const Settings& settings, Device& device);

}  // namespace opsnn
