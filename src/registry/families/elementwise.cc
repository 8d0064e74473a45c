#include "backend/cpu/stream/kernels.h"
#include "backend/sim/plugin.h"
#include "backend/sim/stream.h"
#include "ops/catalog.h"
#include "ops/elementwise/complement.h"
#include "ops/elementwise/gated.h"
#include "ops/elementwise/list.h"
#include "ops/elementwise/rotary.h"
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

std::string_view WhyNotOnCores(const Operator& op) {
  return op.sorts.alarms != 0 ? "the cores have no flag to raise together" : WhyNoFormula(op);
}

using namespace ops;
using namespace ops::elementwise;

// The listed formulas, the operators that are composed of others, and the in-place twins.
constexpr auto kOperators = RecordsOf(
    Listed() + OperatorList<BitwiseNot, SwiGlu, SwiGluGrad, GeGluV3, RotaryPositionEmbedding,
                            RotaryPositionEmbeddingGrad, Inplace<Add>, Inplace<Adds>, Inplace<Sub>,
                            Inplace<Subs>, Inplace<Mul>, Inplace<Muls>, Inplace<Div>, Inplace<Divs>,
                            Inplace<Addcmul>, Inplace<Addcdiv>, Inplace<ExpOf>, Inplace<LogOf>,
                            Inplace<SqrtOf>, Inplace<Rsqrt>, Inplace<Reciprocal>, Inplace<SinOf>,
                            Inplace<CosOf>, Inplace<Relu>>());

using enum DeviceKind;

constexpr Kernel kKernels[] = {
    {"stream_dense", kStreamEngine, kCpu, &cpu::PlanDenseStream, &WhyNoFormula,
     &cpu::WhyNotDenseStream},
    {"stream_tiled", kStreamEngine, kCpu, &cpu::PlanTiledStream, &WhyNoFormula},
    {"plugin_kernel", kStreamEngine, kCpu, &sim::PlanPluginKernel, &WhyNoOwnKernel},
    {"rotate_rows", RotationProblem::kEngine, kCpu, &cpu::PlanRotatedRows, nullptr,
     &cpu::WhyNotRotatedRows},

    {"big_small_cores", kStreamEngine, kSim, &sim::PlanBigSmallCores, &sim::WhyNoSlotBudget},
    {"block_factor", kStreamEngine, kSim, &sim::PlanBlockFactor, &sim::WhyNoUnitBudget},
    {"general_rule", kStreamEngine, kSim, &sim::PlanGeneralRule, &WhyNotOnCores},
    {"plugin_kernel", kStreamEngine, kSim, &sim::PlanPluginKernel, &WhyNoOwnKernel},
};

}  // namespace

constinit const Family families::kElementwise = {"elementwise", kOperators, kKernels};

}  // namespace opsnn
