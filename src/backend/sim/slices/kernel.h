// The kernel for all engines whose work falls into independent slices.
#pragma once

#include "backend/device.h"
#include "backend/sim/slices/slicing.h"

namespace opsnn::sim::slices {

// `describe` fills in a slicing from its call. `on_cpu` plans a call with the CPU's own kernel.
std::shared_ptr<Task> PlanSliced(const Call& call, const Settings& settings, Device& device,
                                 void (*describe)(Slicing&), Planner* on_cpu);

}  // namespace opsnn::sim::slices
