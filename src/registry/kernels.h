// The registry layer: which devices exist, and which kernel serves a call on each.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "backend/device.h"

namespace opsnn {

struct Kernel {
  std::string_view name;
  DeviceKind device;
  // Returns the reason for declining, or nothing to accept. Null accepts every call.
  std::string (*why_not)(const Call& call, const Settings& settings);
  std::shared_ptr<Task> (*plan)(const Call& call, const Settings& settings);
};

// In order of preference.
std::span<const Kernel> Kernels();

// The device's first kernel that accepts the call, which must have passed its checks.
const Kernel& SelectKernel(const Call& call, DeviceKind device, const Settings& settings);

Device& DeviceOf(DeviceKind kind);

}  // namespace opsnn
