#include "registry/kernels.h"

#include "backend/cpu/device.h"
#include "backend/cpu/stream.h"
#include "core/error.h"

namespace opsnn {
namespace {

constexpr Kernel kKernels[] = {
    {"stream_dense", DeviceKind::kCpu, &cpu::WhyNotDenseStream, &cpu::PlanDenseStream},
    {"stream_tiled", DeviceKind::kCpu, nullptr, &cpu::PlanTiledStream},
};

}  // namespace

std::span<const Kernel> Kernels() { return kKernels; }

const Kernel& SelectKernel(const Call& call, DeviceKind device, const Settings& settings) {
  std::string reasons;
  for (const Kernel& kernel : kKernels) {
    if (kernel.device != device) continue;
    if (kernel.why_not == nullptr) return kernel;
    const std::string reason = kernel.why_not(call, settings);
    if (reason.empty()) return kernel;
    reasons += Concat("; ", kernel.name, " declined: ", reason);
  }
  Fail(Fault::kUnsupported, "no kernel on device ", NameOf(device), " takes this call", reasons);
}

Device& DeviceOf(DeviceKind /*kind*/) { return cpu::TheDevice(); }

}  // namespace opsnn
