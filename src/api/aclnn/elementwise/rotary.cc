// The C entry points of ops/elementwise/rotary.h.
#include "ops/elementwise/rotary.h"

#include "api/aclnn/entry.h"
#include "opsnn/elementwise.h"

using namespace opsnn;
using namespace opsnn::ops::elementwise;

aclnnStatus aclnnRotaryPositionEmbeddingGetWorkspaceSize(const aclTensor* x, const aclTensor* cos,
                                                         const aclTensor* sin, int64_t mode,
                                                         const aclTensor* out,
                                                         uint64_t* workspaceSize,
                                                         aclOpExecutor** executor) {
  return Plan<RotaryPositionEmbedding>(workspaceSize, executor, x, cos, sin, mode, out);
}

aclnnStatus aclnnRotaryPositionEmbedding(void* workspace, uint64_t workspaceSize,
                                         aclOpExecutor* executor, aclrtStream stream) {
  return Run<RotaryPositionEmbedding>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnRotaryPositionEmbeddingGradGetWorkspaceSize(
    const aclTensor* dy, const aclTensor* cos, const aclTensor* sin, const aclTensor* x,
    int64_t mode, const aclTensor* dx, const aclTensor* dcos, const aclTensor* dsin,
    uint64_t* workspaceSize, aclOpExecutor** executor) {
  return Plan<RotaryPositionEmbeddingGrad>(workspaceSize, executor, dy, cos, sin, x, mode, dx, dcos,
                                           dsin);
}

aclnnStatus aclnnRotaryPositionEmbeddingGrad(void* workspace, uint64_t workspaceSize,
                                             aclOpExecutor* executor, aclrtStream stream) {
  return Run<RotaryPositionEmbeddingGrad>(workspace, workspaceSize, executor, stream);
}
