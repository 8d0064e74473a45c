// The registry layer: which kernel serves a call on each device.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "backend/device.h"

namespace opsnn {

// A kernel serves the operators of one engine. It may decline by giving a reason: first for an
// operator as a whole, then for one call.
struct Kernel {
  std::string_view name;
  std::string_view engine;
  DeviceKind device;
  Planner* plan;
  std::string_view (*why_not_operator)(const Operator& op) = nullptr;
  std::string (*why_not_call)(const Call& call, const Settings& settings) = nullptr;
};

// Those that take the operator, on any device, in order of preference.
std::vector<const Kernel*> KernelsOf(const Operator& op);

struct Selection {
  struct Declined {
    std::string_view kernel;
    std::string reason;
  };
  const Kernel* kernel;
  std::vector<Declined> declined;  // Those tried before it.
};

// The device's first kernel that accepts the call, which must have passed its checks.
Selection SelectKernel(const Call& call, DeviceKind device, const Settings& settings);

// The arithmetic of a planned call.
double FlopsOf(const Call& call, const Task& task);

Device& DeviceNamed(const DeviceName& name);

}  // namespace opsnn
