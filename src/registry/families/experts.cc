#include "backend/cpu/experts/kernels.h"
#include "ops/experts/coded_layers.h"
#include "ops/experts/combination.h"
#include "ops/experts/dispatch.h"
#include "ops/experts/fused_products.h"
#include "ops/experts/gating.h"
#include "ops/experts/grouped.h"
#include "registry/families.h"

namespace opsnn {
namespace {

using namespace ops::experts;

constexpr auto kOperators = ops::RecordsOf(
    OperatorList<GroupedMatmul, GroupedMatmulV4, GroupedMatmulV5, GroupedMatmulWeightNz,
                 GroupedMatmulAdd, GroupedMatmulAddV2, GroupedMatmulSwigluQuantWeightNZ,
                 GroupedMatmulSwigluQuantV2, GroupedMatmulSwigluQuantWeightNzV2,
                 GroupedMatmulFinalizeRoutingWeightNz, GroupedMatmulFinalizeRoutingWeightNzV2,
                 GroupedMatmulFinalizeRoutingV2, GroupedMatmulFinalizeRoutingV3, FFNV2, FusedMatmul,
                 TransposeBatchMatMul, TransposeBatchMatMulWeightNz, MoeGatingTopKSoftmax,
                 MoeGatingTopKSoftmaxV2, MoeGatingTopK, MoeGatingTopKV2, MoeGatingTopKBackward,
                 MoeInitRouting, MoeInitRoutingV2, MoeInitRoutingV3, MoeInitRoutingQuantV2,
                 MoeComputeExpertTokens, MoeReRouting, MoeFinalizeRouting, MoeFinalizeRoutingV2,
                 MoeFinalizeRoutingV4, MoeTokenPermute, MoeTokenPermuteGrad, MoeTokenUnpermute,
                 MoeTokenUnpermuteGrad, MoeTokenPermuteWithRoutingMap,
                 MoeTokenPermuteWithRoutingMapGrad, MoeTokenUnpermuteWithRoutingMap,
                 MoeTokenUnpermuteWithRoutingMapGrad>());

using enum DeviceKind;

constexpr Kernel kKernels[] = {
    {"grouped_products", GroupedProductProblem::kEngine, kCpu, &cpu::PlanGroupedProduct},
    {"gating", GatingProblem::kEngine, kCpu, &cpu::PlanGating},
    {"gating_gradient", GatingGradientProblem::kEngine, kCpu, &cpu::PlanGatingGradient},
    {"dispatch", DispatchProblem::kEngine, kCpu, &cpu::PlanDispatch},
    {"combination", CombinationProblem::kEngine, kCpu, &cpu::PlanCombination},
};

}  // namespace

constinit const Family families::kExperts = {"experts", kOperators, kKernels};

}  // namespace opsnn
