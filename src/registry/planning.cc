#include "registry/planning.h"

#include "backend/cpu/device.h"
#include "backend/sim/fallback.h"
#include "registry/candidates.h"

namespace opsnn {
namespace {

PlannedCall PlanFirstKernel(const Call& call, const Settings& settings, Device& device) {
  Selection selection = SelectKernel(call, device.kind(), settings);
  std::shared_ptr<Task> task = selection.kernel->plan(call, settings, device);
  return {std::move(selection), std::move(task)};
}

// `refusals` are those of the kernels that take other calls of the operator.
PlannedCall PlanFallback(const Call& call, const Settings& settings, const std::string& refusals) {
  std::string reason = refusals.empty() ? "sim lacks this operator" : refusals;
  PlannedCall planned;
  try {
    planned = PlanFirstKernel(call, settings, cpu::TheDevice());
  } catch (const Error& error) {
    if (error.fault() != Fault::kUnsupported || refusals.empty()) throw;
    Fail(Fault::kUnsupported, "no kernel on device sim takes this call; ", refusals);
  }
  planned.task = std::make_shared<sim::FallbackTask>(std::move(planned.task), std::move(reason),
                                                     refusals.empty(), settings);
  return planned;
}

PlannedCall PlanForSimulator(const Call& call, const Settings& settings, Device& device) {
  PlannedCall planned;
  std::vector<Selection::Declined> declined;
  std::string refusals;
  planned.selection.kernel = FindKernel(*call.op, [&](const Kernel& kernel) {
    if (kernel.device != DeviceKind::kSim) return false;
    std::string reason(WhyNot(kernel, *call.op));
    if (reason.empty()) {
      if (kernel.why_not_call != nullptr) reason = kernel.why_not_call(call, settings);
      try {
        if (reason.empty()) planned.task = kernel.plan(call, settings, device);
      } catch (const Error& error) {
        if (error.fault() != Fault::kUnsupported) throw;
        reason = error.what();
      }
      if (planned.task != nullptr) return true;
      refusals += Concat(refusals.empty() ? "" : "; ", kernel.name, " declined: ", reason);
    }
    declined.push_back({kernel.name, std::move(reason)});
    return false;
  });
  if (planned.task == nullptr) planned = PlanFallback(call, settings, refusals);
  planned.selection.declined = std::move(declined);
  if (auto* labelled = dynamic_cast<sim::Labelled*>(planned.task.get())) {
    labelled->label.kernel = planned.selection.kernel->name;
  }
  return planned;
}

}  // namespace

PlannedCall PlanKernel(const Call& call, const Settings& settings, Device& device) {
  return device.kind() == DeviceKind::kSim ? PlanForSimulator(call, settings, device)
                                           : PlanFirstKernel(call, settings, device);
}

}  // namespace opsnn
