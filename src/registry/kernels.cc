#include "registry/kernels.h"

#include "backend/cpu/device.h"
#include "backend/cpu/stream.h"
#include "backend/sim/device.h"
#include "backend/sim/plugin.h"
#include "backend/sim/stream.h"
#include "core/error.h"

namespace opsnn {
namespace {

bool HasOwnKernel(const Operator& op) {
  return op.plugin != nullptr && op.plugin->kernel != nullptr;
}

std::string_view WhyNoFormula(const Operator& op) {
  return HasOwnKernel(op) ? "the operator has a kernel of its own, and no formula" : "";
}

std::string_view WhyNoOwnKernel(const Operator& op) {
  return HasOwnKernel(op) ? "" : "the operator has no kernel of its own";
}

constexpr Kernel kKernels[] = {
    {"stream_dense", DeviceKind::kCpu, &cpu::PlanDenseStream, &WhyNoFormula,
     &cpu::WhyNotDenseStream},
    {"stream_tiled", DeviceKind::kCpu, &cpu::PlanTiledStream, &WhyNoFormula},
    {"plugin_kernel", DeviceKind::kCpu, &sim::PlanPluginKernel, &WhyNoOwnKernel},

    {"big_small_cores", DeviceKind::kSim, &sim::PlanBigSmallCores, &sim::WhyNoSlotBudget},
    {"block_factor", DeviceKind::kSim, &sim::PlanBlockFactor, &sim::WhyNoUnitBudget},
    {"general_rule", DeviceKind::kSim, &sim::PlanGeneralRule, &WhyNoFormula},
    {"plugin_kernel", DeviceKind::kSim, &sim::PlanPluginKernel, &WhyNoOwnKernel},
};

}  // namespace

std::span<const Kernel> Kernels() { return kKernels; }

Selection SelectKernel(const Call& call, DeviceKind device, const Settings& settings) {
  std::vector<Selection::Declined> declined;
  for (const Kernel& kernel : kKernels) {
    if (kernel.device != device) continue;
    std::string reason(kernel.why_not_operator(*call.op));
    if (reason.empty() && kernel.why_not_call != nullptr)
      reason = kernel.why_not_call(call, settings);
    if (reason.empty()) return {&kernel, std::move(declined)};
    declined.push_back({kernel.name, std::move(reason)});
  }
  std::string reasons;
  for (const auto& [name, reason] : declined) reasons += Concat("; ", name, " declined: ", reason);
  Fail(Fault::kUnsupported, "no kernel on device ", NameOf(device), " takes this call", reasons);
}

Device& DeviceNamed(const DeviceName& name) {
  return name.kind == DeviceKind::kSim ? sim::DeviceFor(ParseProfile(name.profile))
                                       : cpu::TheDevice();
}

}  // namespace opsnn
