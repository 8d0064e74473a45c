// The C entry points of ops/elementwise/gated.h.
#include "ops/elementwise/gated.h"

#include "api/aclnn/entry.h"
#include "opsnn/elementwise.h"

using namespace opsnn;
using namespace opsnn::ops::elementwise;

aclnnStatus aclnnSwiGluGetWorkspaceSize(const aclTensor* x, int64_t dim, const aclTensor* out,
                                        uint64_t* workspaceSize, aclOpExecutor** executor) {
  return Plan<SwiGlu>(workspaceSize, executor, x, dim, out);
}

aclnnStatus aclnnSwiGlu(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                        aclrtStream stream) {
  return Run<SwiGlu>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnSwiGluGradGetWorkspaceSize(const aclTensor* dy, const aclTensor* x, int64_t dim,
                                            const aclTensor* dx, uint64_t* workspaceSize,
                                            aclOpExecutor** executor) {
  return Plan<SwiGluGrad>(workspaceSize, executor, dy, x, dim, dx);
}

aclnnStatus aclnnSwiGluGrad(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                            aclrtStream stream) {
  return Run<SwiGluGrad>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnGeGluV3GetWorkspaceSize(const aclTensor* x, int64_t dim, int64_t approximate,
                                         bool activateLeft, const aclTensor* out,
                                         const aclTensor* geluOut, uint64_t* workspaceSize,
                                         aclOpExecutor** executor) {
  return Plan<GeGluV3>(workspaceSize, executor, x, dim, approximate, activateLeft, out, geluOut);
}

aclnnStatus aclnnGeGluV3(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                         aclrtStream stream) {
  return Run<GeGluV3>(workspace, workspaceSize, executor, stream);
}
