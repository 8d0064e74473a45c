// The C entry points of ops/elementwise/comparison.h.
#include "ops/elementwise/comparison.h"

#include "api/aclnn/entry.h"
#include "opsnn/elementwise.h"

using namespace opsnn;
using namespace opsnn::ops::elementwise;

aclnnStatus aclnnEqTensorGetWorkspaceSize(const aclTensor* x, const aclTensor* y,
                                          const aclTensor* out, uint64_t* workspaceSize,
                                          aclOpExecutor** executor) {
  return Plan<EqTensor>(workspaceSize, executor, x, y, out);
}

aclnnStatus aclnnEqTensor(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                          aclrtStream stream) {
  return Run<EqTensor>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnEqScalarGetWorkspaceSize(const aclTensor* x, const aclScalar* y,
                                          const aclTensor* out, uint64_t* workspaceSize,
                                          aclOpExecutor** executor) {
  return Plan<EqScalar>(workspaceSize, executor, x, y, out);
}

aclnnStatus aclnnEqScalar(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                          aclrtStream stream) {
  return Run<EqScalar>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnNeTensorGetWorkspaceSize(const aclTensor* x, const aclTensor* y,
                                          const aclTensor* out, uint64_t* workspaceSize,
                                          aclOpExecutor** executor) {
  return Plan<NeTensor>(workspaceSize, executor, x, y, out);
}

aclnnStatus aclnnNeTensor(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                          aclrtStream stream) {
  return Run<NeTensor>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnNeScalarGetWorkspaceSize(const aclTensor* x, const aclScalar* y,
                                          const aclTensor* out, uint64_t* workspaceSize,
                                          aclOpExecutor** executor) {
  return Plan<NeScalar>(workspaceSize, executor, x, y, out);
}

aclnnStatus aclnnNeScalar(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                          aclrtStream stream) {
  return Run<NeScalar>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnLtTensorGetWorkspaceSize(const aclTensor* x, const aclTensor* y,
                                          const aclTensor* out, uint64_t* workspaceSize,
                                          aclOpExecutor** executor) {
  return Plan<LtTensor>(workspaceSize, executor, x, y, out);
}

aclnnStatus aclnnLtTensor(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                          aclrtStream stream) {
  return Run<LtTensor>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnLtScalarGetWorkspaceSize(const aclTensor* x, const aclScalar* y,
                                          const aclTensor* out, uint64_t* workspaceSize,
                                          aclOpExecutor** executor) {
  return Plan<LtScalar>(workspaceSize, executor, x, y, out);
}

aclnnStatus aclnnLtScalar(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                          aclrtStream stream) {
  return Run<LtScalar>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnLeTensorGetWorkspaceSize(const aclTensor* x, const aclTensor* y,
                                          const aclTensor* out, uint64_t* workspaceSize,
                                          aclOpExecutor** executor) {
  return Plan<LeTensor>(workspaceSize, executor, x, y, out);
}

aclnnStatus aclnnLeTensor(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                          aclrtStream stream) {
  return Run<LeTensor>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnLeScalarGetWorkspaceSize(const aclTensor* x, const aclScalar* y,
                                          const aclTensor* out, uint64_t* workspaceSize,
                                          aclOpExecutor** executor) {
  return Plan<LeScalar>(workspaceSize, executor, x, y, out);
}

aclnnStatus aclnnLeScalar(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                          aclrtStream stream) {
  return Run<LeScalar>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnGtTensorGetWorkspaceSize(const aclTensor* x, const aclTensor* y,
                                          const aclTensor* out, uint64_t* workspaceSize,
                                          aclOpExecutor** executor) {
  return Plan<GtTensor>(workspaceSize, executor, x, y, out);
}

aclnnStatus aclnnGtTensor(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                          aclrtStream stream) {
  return Run<GtTensor>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnGtScalarGetWorkspaceSize(const aclTensor* x, const aclScalar* y,
                                          const aclTensor* out, uint64_t* workspaceSize,
                                          aclOpExecutor** executor) {
  return Plan<GtScalar>(workspaceSize, executor, x, y, out);
}

aclnnStatus aclnnGtScalar(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                          aclrtStream stream) {
  return Run<GtScalar>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnGeTensorGetWorkspaceSize(const aclTensor* x, const aclTensor* y,
                                          const aclTensor* out, uint64_t* workspaceSize,
                                          aclOpExecutor** executor) {
  return Plan<GeTensor>(workspaceSize, executor, x, y, out);
}

aclnnStatus aclnnGeTensor(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                          aclrtStream stream) {
  return Run<GeTensor>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnGeScalarGetWorkspaceSize(const aclTensor* x, const aclScalar* y,
                                          const aclTensor* out, uint64_t* workspaceSize,
                                          aclOpExecutor** executor) {
  return Plan<GeScalar>(workspaceSize, executor, x, y, out);
}

aclnnStatus aclnnGeScalar(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                          aclrtStream stream) {
  return Run<GeScalar>(workspace, workspaceSize, executor, stream);
}
