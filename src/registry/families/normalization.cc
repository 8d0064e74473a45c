#include "backend/cpu/rows/kernels.h"
#include "ops/catalog.h"
#include "ops/normalization/list.h"
#include "registry/families.h"

namespace opsnn {
namespace {

constexpr auto kOperators = ops::RecordsOf(ops::Normalization());

using enum DeviceKind;

constexpr Kernel kKernels[] = {
    {"rows", SoftmaxProblem::kEngine, kCpu, &rows::PlanSoftmax},
    {"rows", SoftmaxBackwardProblem::kEngine, kCpu, &rows::PlanSoftmaxBackward},
    {"rows", LayerNormProblem::kEngine, kCpu, &rows::PlanLayerNorm},
    {"rows", RmsNormProblem::kEngine, kCpu, &rows::PlanRmsNorm},
    {"rows", LayerNormBackwardProblem::kEngine, kCpu, &rows::PlanLayerNormBackward},
    {"rows", BatchNormProblem::kEngine, kCpu, &rows::PlanBatchNorm},
    {"rows", BatchNormBackwardProblem::kEngine, kCpu, &rows::PlanBatchNormBackward},
    {"rows", GroupNormProblem::kEngine, kCpu, &rows::PlanGroupNorm},
    {"rows", GroupNormBackwardProblem::kEngine, kCpu, &rows::PlanGroupNormBackward},
    {"labels", NllLossProblem::kEngine, kCpu, &rows::PlanNllLoss},
    {"labels", NllLossBackwardProblem::kEngine, kCpu, &rows::PlanNllLossBackward},
    {"rows", CrossEntropyProblem::kEngine, kCpu, &rows::PlanCrossEntropy},
    {"rows", CrossEntropyBackwardProblem::kEngine, kCpu, &rows::PlanCrossEntropyBackward},
    {"rows", SoftCrossEntropyProblem::kEngine, kCpu, &rows::PlanSoftCrossEntropy},
};

}  // namespace

constinit const Family families::kNormalization = {"normalization", kOperators, kKernels};

}  // namespace opsnn
