#include "registry/kernels.h"

#include "backend/cpu/device.h"
#include "backend/cuda/device.h"
#include "backend/sim/device.h"
#include "core/error.h"
#include "core/parse.h"
#include "registry/candidates.h"

namespace opsnn {
namespace {

[[noreturn]] void FailForLackOfKernel(const Operator& op, DeviceKind device,
                                      std::span<const Selection::Declined> declined) {
  std::vector<std::string_view> devices;
  for (const Kernel* kernel : KernelsOf(op)) {
    const std::string_view name = NameOf(kernel->device);
    if (std::ranges::find(devices, name) == devices.end()) devices.push_back(name);
  }
  if (std::ranges::find(devices, NameOf(device)) == devices.end()) {
    Fail(Fault::kUnsupported, "device ", NameOf(device), " lacks this operator, which runs on ",
         Alternatives(devices));
  }
  std::string reasons;
  for (const auto& [name, reason] : declined) reasons += Concat("; ", name, " declined: ", reason);
  Fail(Fault::kUnsupported, "no kernel on device ", NameOf(device), " takes this call", reasons);
}

}  // namespace

std::vector<const Kernel*> KernelsOf(const Operator& op) {
  std::vector<const Kernel*> kernels;
  FindKernel(op, [&](const Kernel& kernel) {
    if (WhyNot(kernel, op).empty()) kernels.push_back(&kernel);
    return false;
  });
  return kernels;
}

Selection SelectKernel(const Call& call, DeviceKind device, const Settings& settings) {
  Selection selection;
  selection.kernel = FindKernel(*call.op, [&](const Kernel& kernel) {
    if (kernel.device != device) return false;
    std::string reason(WhyNot(kernel, *call.op));
    if (reason.empty() && kernel.why_not_call != nullptr)
      reason = kernel.why_not_call(call, settings);
    if (reason.empty()) return true;
    selection.declined.push_back({kernel.name, std::move(reason)});
    return false;
  });
  if (selection.kernel == nullptr) FailForLackOfKernel(*call.op, device, selection.declined);
  return selection;
}

double FlopsOf(const Call& call, const Task& task) {
  if (!call.op->has_formula()) return task.Flops(call);
  return static_cast<double>(ElementCount(call)) * FlopsPerElement(call);
}

Device& DeviceNamed(const DeviceName& name) {
  if (name.kind == DeviceKind::kCuda) {
    const int64_t id = name.profile.empty() ? 0 : ParseWhole(name.profile, 0, INT32_MAX, "cuda");
    return cuda::GpuAt(static_cast<int>(id));
  }
  return name.kind == DeviceKind::kSim ? sim::DeviceFor(ParseProfile(name.profile))
                                       : cpu::TheDevice();
}

}  // namespace opsnn
