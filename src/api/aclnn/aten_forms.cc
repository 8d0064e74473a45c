#include "api/aclnn/aten_forms.h"

#include "api/acl/chip.h"
#include "ops/catalog.h"
#include "ops/normalization/channel_norm.h"

namespace opsnn {
namespace {

// torch_npu runs some forms of batch norm on the CPU and their gradients on the device, so what is
// saved between the two must be ATen's inverse deviation.
struct AtenBatchNorm : ops::BatchNorm {
  static BatchNormProblem Lower(const auto& a) {
    BatchNormProblem problem = BatchNorm::Lower(a);
    problem.saves_rstd = true;
    return problem;
  }
};

struct AtenBatchNormBackward : ops::BatchNormBackward {
  static BatchNormBackwardProblem Lower(const auto& a) {
    BatchNormBackwardProblem problem = BatchNormBackward::Lower(a);
    problem.saved_rstd = problem.training;
    return problem;
  }
};

}  // namespace

const Operator& AsClientMeansIt(const Operator& op) {
  for (const Operator* form :
       {&ops::kOperator<AtenBatchNorm>, &ops::kOperator<AtenBatchNormBackward>}) {
    if (op.name == form->name && TorchNpuIsLoaded()) return *form;
  }
  return op;
}

}  // namespace opsnn
