#include "backend/cpu/stream/kernels.h"
#include "backend/sim/plugin.h"
#include "engine/plugin_shapes.h"
#include "ops/catalog.h"
#include "ops/elementwise/complement.h"
#include "ops/elementwise/gated.h"
#include "ops/elementwise/list.h"
#include "ops/elementwise/rotary.h"
#include "registry/families.h"

namespace opsnn {
namespace {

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
    {"stream_dense", kStreamEngine, kCpu, &cpu::PlanDenseStream, &sim::WhyNoFormula,
     &cpu::WhyNotDenseStream},
    {"stream_tiled", kStreamEngine, kCpu, &cpu::PlanTiledStream, &sim::WhyNoFormula},
    {"plugin_kernel", kStreamEngine, kCpu, &sim::PlanPluginKernel, &sim::WhyNoOwnKernel},
    {"plugin_kernel", kOwnKernel.engine, kCpu, &sim::PlanPluginKernel},
    {"rotate_rows", RotationProblem::kEngine, kCpu, &cpu::PlanRotatedRows, nullptr,
     &cpu::WhyNotRotatedRows},
};

}  // namespace

constinit const Family families::kElementwise = {"elementwise", kOperators, kKernels};

}  // namespace opsnn
