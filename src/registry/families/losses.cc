#include "backend/cpu/rows/kernels.h"
#include "backend/cpu/sequences/kernels.h"
#include "ops/losses/ctc.h"
#include "ops/losses/elementwise.h"
#include "ops/losses/labelled.h"
#include "ops/normalization/fast_layer_norm.h"
#include "ops/normalization/renorm.h"
#include "ops/normalization/synchronized.h"
#include "registry/families.h"

namespace opsnn {
namespace {

using namespace ops;
using namespace ops::losses;
using namespace ops::synchronized;

constexpr auto kOperators = RecordsOf(
    OperatorList<FastLayerNorm, Renorm, Inplace<Renorm>, BatchNormStats,
                 BatchNormGatherStatsWithCounts, BatchNormReduce, SyncBatchNormGatherStats,
                 BatchNormElemt, BatchNormReduceBackward, BatchNormElemtBackward, L1Loss,
                 elementwise::L1LossBackward, SmoothL1Loss, elementwise::SmoothL1LossBackward,
                 SoftMarginLoss, elementwise::SoftMarginLossBackward, BinaryCrossEntropy,
                 elementwise::BinaryCrossEntropyBackward, KlDiv, KlDivBackward, KlDivTargetBackward,
                 NLLLoss2d, NLLLoss2dBackward, MultilabelMarginLoss, MultilabelMarginLossBackward,
                 CtcLoss, CtcLossBackward>());

using enum DeviceKind;

constexpr Kernel kKernels[] = {
    {"rows", BatchStatisticsProblem::kEngine, kCpu, &rows::PlanBatchStatistics},
    {"margins", MarginLossProblem::kEngine, kCpu, &rows::PlanMarginLoss},
    {"lattice", CtcProblem::kEngine, kCpu, &cpu::PlanCtc},
    {"lattice", CtcGradientProblem::kEngine, kCpu, &cpu::PlanCtcGradient},
};

}  // namespace

constinit const Family families::kLosses = {"normalization", kOperators, kKernels};

}  // namespace opsnn
