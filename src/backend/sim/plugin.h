// Runs a plug-in's own tiling function and kernel.
#pragma once

#include "backend/device.h"
#include "backend/sim/core.h"
#include "opsnn/plugin.h"

// What the C functions of a kernel are given.
struct opsnnCore {
  opsnn::sim::Core& core;
  const opsnnCall& call;
  int32_t tensor_count;
};

namespace opsnn::sim {

std::string_view WhyNoFormula(const Operator& op);
std::string_view WhyNoOwnKernel(const Operator& op);

// On a device other than sim it uses the default profile.
Planner PlanPluginKernel;

// Refuses a layout that is malformed or oversized.
PlanLayout ToPlanLayout(const opsnnPlanLayout& layout);

}  // namespace opsnn::sim
