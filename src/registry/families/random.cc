#include "backend/cpu/movement/choice_kernels.h"
#include "ops/random/choices.h"
#include "ops/random/composed.h"
#include "registry/families.h"

namespace opsnn {
namespace {

using namespace ops::random;

constexpr auto kOperators = ops::RecordsOf(
    OperatorList<InplaceUniformTensor, InplaceNormalTensor, NormalFloatFloat, NormalFloatTensor,
                 NormalTensorFloat, NormalTensorTensor, SeededNormal, SimThreadExponential,
                 InplaceExponentialTensor, StatelessExponentialTensor, InplaceRandom,
                 InplaceRandomTensor, InplaceRandomWithoutFromTo, InplaceRandomWithoutFromToTensor,
                 InplaceBernoulli, InplaceBernoulliTensor, InplaceSeededBernoulli, Multinomial,
                 MultinomialTensor, Randperm, RandpermTensor, RReluWithNoise,
                 ops::Inplace<RReluWithNoise>, DropoutGenMaskV2, DropoutGenMaskV2Tensor, DropoutV3,
                 DropoutV3Tensor, DropoutV3Grad, MaskedScale>());

using enum DeviceKind;

constexpr Kernel kKernels[] = {
    {"sum_trees", MultinomialProblem::kEngine, kCpu, &cpu::PlanMultinomial},
    {"shuffle", ShuffleProblem::kEngine, kCpu, &cpu::PlanShuffle},
    {"range_check", RangeCheckProblem::kEngine, kCpu, &cpu::PlanRangeCheck},
};

}  // namespace

constinit const Family families::kRandom = {"movement", kOperators, kKernels};

}  // namespace opsnn
