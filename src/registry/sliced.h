// The row of the registry for an engine that sim runs slice by slice.
#pragma once

#include "backend/sim/slices/engines.h"
#include "backend/sim/slices/kernel.h"
#include "registry/kernels.h"

namespace opsnn {

inline std::shared_ptr<Task> PlanTileOnCpu(const Call& call, const Settings& settings,
                                           Device& cpu) {
  return SelectKernel(call, DeviceKind::kCpu, settings).kernel->plan(call, settings, cpu);
}

template <class Problem>
constexpr Kernel SliceTiles() {
  return {"slice_tiles", Problem::kEngine, DeviceKind::kSim,
          [](const Call& call, const Settings& settings, Device& device) {
            const auto describe = [](sim::slices::Slicing& slicing) {
              sim::slices::Slice(Lower<Problem>(slicing.call), slicing);
            };
            return sim::slices::PlanSliced(call, settings, device, describe, &PlanTileOnCpu);
          }};
}

}  // namespace opsnn
