// The CPU's kernels for the problems of engine/convolution.h and engine/pooling.h.
#pragma once

#include "backend/device.h"
#include "engine/convolution.h"

namespace opsnn::cpu {

// That of its kernel, and of its switch.
constexpr std::string_view NameOf(ConvolutionMethod method) {
  return kSwitchNames[static_cast<int>(Switch::kConvDirect) + static_cast<int>(method)];
}

// Each pass of a backward call gets the method that suits it. The first one's names the kernel.
ConvolutionMethod MethodFor(const ConvolutionPass& pass, const Settings& settings);
std::string WhyNotMethod(ConvolutionMethod method, const Call& call, const Settings& settings);
// Winograd's method takes some passes from the implicit GEMM. This is the side of its tiles, or 0.
int64_t WinogradSideFor(const ConvolutionPass& pass, bool has_transformed_filters,
                        const Settings& settings);
std::string WhyNotWinograd(const Call& call, const Settings& settings);
Planner PlanConvolutionTask;
std::string WhyNotIntegerConvolution(const Call& call, const Settings& settings);
Planner PlanIntegerConvolution;

std::string WhyNotPlaneMeans(const Call& call, const Settings& settings);
Planner PlanPlaneMeans;
Planner PlanPooling;
std::string WhyNotIntegerPooling(const Call& call, const Settings& settings);
Planner PlanIntegerPooling;
Planner PlanUnpooling;
Planner PlanUnfolding;
Planner PlanFolding;

}  // namespace opsnn::cpu
