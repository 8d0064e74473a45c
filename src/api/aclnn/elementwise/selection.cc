// The C entry points of ops/elementwise/selection.h.
#include "ops/elementwise/selection.h"

#include "api/aclnn/entry.h"
#include "opsnn/elementwise.h"

using namespace opsnn;
using namespace opsnn::ops::elementwise;

aclnnStatus aclnnMaximumGetWorkspaceSize(const aclTensor* x, const aclTensor* y,
                                         const aclTensor* out, uint64_t* workspaceSize,
                                         aclOpExecutor** executor) {
  return Plan<Maximum>(workspaceSize, executor, x, y, out);
}

aclnnStatus aclnnMaximum(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                         aclrtStream stream) {
  return Run<Maximum>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnMinimumGetWorkspaceSize(const aclTensor* x, const aclTensor* y,
                                         const aclTensor* out, uint64_t* workspaceSize,
                                         aclOpExecutor** executor) {
  return Plan<Minimum>(workspaceSize, executor, x, y, out);
}

aclnnStatus aclnnMinimum(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                         aclrtStream stream) {
  return Run<Minimum>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnClampGetWorkspaceSize(const aclTensor* x, const aclScalar* min,
                                       const aclScalar* max, const aclTensor* out,
                                       uint64_t* workspaceSize, aclOpExecutor** executor) {
  return Plan<Clamp>(workspaceSize, executor, x, min, max, out);
}

aclnnStatus aclnnClamp(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                       aclrtStream stream) {
  return Run<Clamp>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnClampMinGetWorkspaceSize(const aclTensor* x, const aclScalar* min,
                                          const aclTensor* out, uint64_t* workspaceSize,
                                          aclOpExecutor** executor) {
  return Plan<ClampMin>(workspaceSize, executor, x, min, out);
}

aclnnStatus aclnnClampMin(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                          aclrtStream stream) {
  return Run<ClampMin>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnInplaceClampMaxGetWorkspaceSize(const aclTensor* x, const aclScalar* max,
                                                 uint64_t* workspaceSize,
                                                 aclOpExecutor** executor) {
  return Plan<InplaceClampMax>(workspaceSize, executor, x, max);
}

aclnnStatus aclnnInplaceClampMax(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                                 aclrtStream stream) {
  return Run<InplaceClampMax>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnSWhereGetWorkspaceSize(const aclTensor* cond, const aclTensor* x,
                                        const aclTensor* y, const aclTensor* out,
                                        uint64_t* workspaceSize, aclOpExecutor** executor) {
  return Plan<SWhere>(workspaceSize, executor, cond, x, y, out);
}

aclnnStatus aclnnSWhere(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                        aclrtStream stream) {
  return Run<SWhere>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnInplaceMaskedFillScalarGetWorkspaceSize(const aclTensor* x, const aclTensor* mask,
                                                         const aclScalar* value,
                                                         uint64_t* workspaceSize,
                                                         aclOpExecutor** executor) {
  return Plan<InplaceMaskedFillScalar>(workspaceSize, executor, x, mask, value);
}

aclnnStatus aclnnInplaceMaskedFillScalar(void* workspace, uint64_t workspaceSize,
                                         aclOpExecutor* executor, aclrtStream stream) {
  return Run<InplaceMaskedFillScalar>(workspace, workspaceSize, executor, stream);
}
