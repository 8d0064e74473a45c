// The C entry points of ops/elementwise/loss_gradients.h.
#include "ops/elementwise/loss_gradients.h"

#include "api/aclnn/entry.h"
#include "opsnn/elementwise.h"

using namespace opsnn;
using namespace opsnn::ops::elementwise;

aclnnStatus aclnnMseLossBackwardGetWorkspaceSize(const aclTensor* dy, const aclTensor* x,
                                                 const aclTensor* target, int64_t reduction,
                                                 const aclTensor* dx, uint64_t* workspaceSize,
                                                 aclOpExecutor** executor) {
  return Plan<MseLossBackward>(workspaceSize, executor, dy, x, target, reduction, dx);
}

aclnnStatus aclnnMseLossBackward(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                                 aclrtStream stream) {
  return Run<MseLossBackward>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnBinaryCrossEntropyWithLogitsBackwardGetWorkspaceSize(
    const aclTensor* dy, const aclTensor* x, const aclTensor* target, const aclTensor* weight,
    const aclTensor* posWeight, int64_t reduction, const aclTensor* dx, uint64_t* workspaceSize,
    aclOpExecutor** executor) {
  return Plan<BinaryCrossEntropyWithLogitsBackward>(workspaceSize, executor, dy, x, target, weight,
                                                    posWeight, reduction, dx);
}

aclnnStatus aclnnBinaryCrossEntropyWithLogitsBackward(void* workspace, uint64_t workspaceSize,
                                                      aclOpExecutor* executor, aclrtStream stream) {
  return Run<BinaryCrossEntropyWithLogitsBackward>(workspace, workspaceSize, executor, stream);
}
