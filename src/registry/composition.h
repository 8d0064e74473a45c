// The kernel of a composition: each step gets the kernel that the registry picks for it.
#pragma once

#include "backend/device.h"

namespace opsnn {

std::shared_ptr<Task> PlanComposition(const Call& call, const Settings& settings, Device& device);

}  // namespace opsnn
