// The C entry points of opsnn/reductions.h.
#include "opsnn/reductions.h"

#include "api/aclnn/entry.h"
#include "ops/reductions/list.h"

using namespace opsnn;

aclnnStatus aclnnReduceSumGetWorkspaceSize(const aclTensor* x, const aclIntArray* dims,
                                           bool keepDim, aclDataType dtype, const aclTensor* out,
                                           uint64_t* workspaceSize, aclOpExecutor** executor) {
  return Plan<ops::ReduceSum>(workspaceSize, executor, x, dims, keepDim, dtype, out);
}

aclnnStatus aclnnReduceSum(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                           aclrtStream stream) {
  return Run<ops::ReduceSum>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnMeanGetWorkspaceSize(const aclTensor* x, const aclIntArray* dims, bool keepDim,
                                      aclDataType dtype, const aclTensor* out,
                                      uint64_t* workspaceSize, aclOpExecutor** executor) {
  return Plan<ops::Mean>(workspaceSize, executor, x, dims, keepDim, dtype, out);
}

aclnnStatus aclnnMean(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                      aclrtStream stream) {
  return Run<ops::Mean>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnAmaxGetWorkspaceSize(const aclTensor* x, const aclIntArray* dims, bool keepDim,
                                      const aclTensor* out, uint64_t* workspaceSize,
                                      aclOpExecutor** executor) {
  return Plan<ops::Amax>(workspaceSize, executor, x, dims, keepDim, out);
}

aclnnStatus aclnnAmax(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                      aclrtStream stream) {
  return Run<ops::Amax>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnMaxDimGetWorkspaceSize(const aclTensor* x, int64_t dim, bool keepDim,
                                        const aclTensor* values, const aclTensor* indices,
                                        uint64_t* workspaceSize, aclOpExecutor** executor) {
  return Plan<ops::MaxDim>(workspaceSize, executor, x, dim, keepDim, values, indices);
}

aclnnStatus aclnnMaxDim(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                        aclrtStream stream) {
  return Run<ops::MaxDim>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnArgMaxGetWorkspaceSize(const aclTensor* x, int64_t dim, bool keepDim,
                                        const aclTensor* out, uint64_t* workspaceSize,
                                        aclOpExecutor** executor) {
  return Plan<ops::ArgMax>(workspaceSize, executor, x, dim, keepDim, out);
}

aclnnStatus aclnnArgMax(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                        aclrtStream stream) {
  return Run<ops::ArgMax>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnNormGetWorkspaceSize(const aclTensor* x, const aclScalar* p,
                                      const aclIntArray* dims, bool keepDim, const aclTensor* out,
                                      uint64_t* workspaceSize, aclOpExecutor** executor) {
  return Plan<ops::Norm>(workspaceSize, executor, x, p, dims, keepDim, out);
}

aclnnStatus aclnnNorm(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                      aclrtStream stream) {
  return Run<ops::Norm>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnLinalgVectorNormGetWorkspaceSize(const aclTensor* x, const aclScalar* p,
                                                  const aclIntArray* dims, bool keepDim,
                                                  aclDataType dtype, const aclTensor* out,
                                                  uint64_t* workspaceSize,
                                                  aclOpExecutor** executor) {
  return Plan<ops::LinalgVectorNorm>(workspaceSize, executor, x, p, dims, keepDim, dtype, out);
}

aclnnStatus aclnnLinalgVectorNorm(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                                  aclrtStream stream) {
  return Run<ops::LinalgVectorNorm>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnForeachNormGetWorkspaceSize(const aclTensorList* xs, const aclScalar* p,
                                             const aclTensorList* out, uint64_t* workspaceSize,
                                             aclOpExecutor** executor) {
  return Plan<ops::ForeachNorm>(workspaceSize, executor, xs, p, out);
}

aclnnStatus aclnnForeachNorm(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                             aclrtStream stream) {
  return Run<ops::ForeachNorm>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnCumsumGetWorkspaceSize(const aclTensor* x, int64_t dim, aclDataType dtype,
                                        const aclTensor* out, uint64_t* workspaceSize,
                                        aclOpExecutor** executor) {
  return Plan<ops::Cumsum>(workspaceSize, executor, x, dim, dtype, out);
}

aclnnStatus aclnnCumsum(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                        aclrtStream stream) {
  return Run<ops::Cumsum>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnTopkGetWorkspaceSize(const aclTensor* x, int64_t k, int64_t dim, bool largest,
                                      bool sorted, const aclTensor* values,
                                      const aclTensor* indices, uint64_t* workspaceSize,
                                      aclOpExecutor** executor) {
  return Plan<ops::Topk>(workspaceSize, executor, x, k, LowerHalf(dim), largest, sorted, values,
                         indices);
}

aclnnStatus aclnnTopk(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                      aclrtStream stream) {
  return Run<ops::Topk>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnArgsortGetWorkspaceSize(const aclTensor* x, int64_t dim, bool descending,
                                         const aclTensor* out, uint64_t* workspaceSize,
                                         aclOpExecutor** executor) {
  return Plan<ops::Argsort>(workspaceSize, executor, x, dim, descending, out);
}

aclnnStatus aclnnArgsort(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                         aclrtStream stream) {
  return Run<ops::Argsort>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnMseLossGetWorkspaceSize(const aclTensor* x, const aclTensor* target,
                                         int64_t reduction, const aclTensor* out,
                                         uint64_t* workspaceSize, aclOpExecutor** executor) {
  return Plan<ops::MseLoss>(workspaceSize, executor, x, target, reduction, out);
}

aclnnStatus aclnnMseLoss(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                         aclrtStream stream) {
  return Run<ops::MseLoss>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnBinaryCrossEntropyWithLogitsGetWorkspaceSize(
    const aclTensor* x, const aclTensor* target, const aclTensor* weight,
    const aclTensor* posWeight, int64_t reduction, const aclTensor* out, uint64_t* workspaceSize,
    aclOpExecutor** executor) {
  return Plan<ops::BinaryCrossEntropyWithLogits>(workspaceSize, executor, x, target, weight,
                                                 posWeight, reduction, out);
}

aclnnStatus aclnnBinaryCrossEntropyWithLogits(void* workspace, uint64_t workspaceSize,
                                              aclOpExecutor* executor, aclrtStream stream) {
  return Run<ops::BinaryCrossEntropyWithLogits>(workspace, workspaceSize, executor, stream);
}
