#include "backend/cpu/stream.h"
#include "backend/sim/plugin.h"
#include "backend/sim/stream.h"
#include "registry/families.h"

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

using enum DeviceKind;

constexpr Kernel kKernels[] = {
    {"stream_dense", kStreamEngine, kCpu, &cpu::PlanDenseStream, &WhyNoFormula,
     &cpu::WhyNotDenseStream},
    {"stream_tiled", kStreamEngine, kCpu, &cpu::PlanTiledStream, &WhyNoFormula},
    {"plugin_kernel", kStreamEngine, kCpu, &sim::PlanPluginKernel, &WhyNoOwnKernel},

    {"big_small_cores", kStreamEngine, kSim, &sim::PlanBigSmallCores, &sim::WhyNoSlotBudget},
    {"block_factor", kStreamEngine, kSim, &sim::PlanBlockFactor, &sim::WhyNoUnitBudget},
    {"general_rule", kStreamEngine, kSim, &sim::PlanGeneralRule, &WhyNoFormula},
    {"plugin_kernel", kStreamEngine, kSim, &sim::PlanPluginKernel, &WhyNoOwnKernel},
};

}  // namespace

constinit const Family families::kElementwise = {"elementwise", {}, kKernels};

}  // namespace opsnn
