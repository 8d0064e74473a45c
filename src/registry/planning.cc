#include "registry/planning.h"

#include "backend/cpu/device.h"

namespace opsnn {
namespace {

PlannedCall PlanFirstKernel(const Call& call, const Settings& settings, Device& device) {
  Selection selection = SelectKernel(call, device.kind(), settings);
  std::shared_ptr<Task> task = selection.kernel->plan(call, settings, device);
  return {std::move(selection), std::move(task)};
}

PlannedCall PlanForSimulator(const Call& call, const Settings& settings, Device& device) {
  std::vector<Selection::Declined> declined;
  for (const Kernel* kernel : KernelsOf(*call.op)) {
    if (kernel->device != DeviceKind::kSim) continue;
    std::string reason =
        kernel->why_not_call != nullptr ? kernel->why_not_call(call, settings) : "";
    try {
      if (reason.empty()) return {{kernel, declined}, kernel->plan(call, settings, device)};
    } catch (const Error& error) {
      if (error.fault() != Fault::kUnsupported) throw;
      reason = error.what();
    }
    declined.push_back({kernel->name, std::move(reason)});
  }
  PlannedCall planned = PlanFirstKernel(call, settings, cpu::TheDevice());
  planned.selection.declined = std::move(declined);
  return planned;
}

}  // namespace

PlannedCall PlanKernel(const Call& call, const Settings& settings, Device& device) {
  return device.kind() == DeviceKind::kSim ? PlanForSimulator(call, settings, device)
                                           : PlanFirstKernel(call, settings, device);
}

}  // namespace opsnn
