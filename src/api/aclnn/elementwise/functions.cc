// The C entry points of ops/elementwise/functions.h.
#include "ops/elementwise/functions.h"

#include "api/aclnn/entry.h"
#include "opsnn/elementwise.h"

using namespace opsnn;
using namespace opsnn::ops::elementwise;
using ops::Inplace;

aclnnStatus aclnnExpGetWorkspaceSize(const aclTensor* x, const aclTensor* out,
                                     uint64_t* workspaceSize, aclOpExecutor** executor) {
  return Plan<ExpOf>(workspaceSize, executor, x, out);
}

aclnnStatus aclnnExp(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                     aclrtStream stream) {
  return Run<ExpOf>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnInplaceExpGetWorkspaceSize(const aclTensor* x, uint64_t* workspaceSize,
                                            aclOpExecutor** executor) {
  return Plan<Inplace<ExpOf>>(workspaceSize, executor, x);
}

aclnnStatus aclnnInplaceExp(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                            aclrtStream stream) {
  return Run<Inplace<ExpOf>>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnLogGetWorkspaceSize(const aclTensor* x, const aclTensor* out,
                                     uint64_t* workspaceSize, aclOpExecutor** executor) {
  return Plan<LogOf>(workspaceSize, executor, x, out);
}

aclnnStatus aclnnLog(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                     aclrtStream stream) {
  return Run<LogOf>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnInplaceLogGetWorkspaceSize(const aclTensor* x, uint64_t* workspaceSize,
                                            aclOpExecutor** executor) {
  return Plan<Inplace<LogOf>>(workspaceSize, executor, x);
}

aclnnStatus aclnnInplaceLog(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                            aclrtStream stream) {
  return Run<Inplace<LogOf>>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnSqrtGetWorkspaceSize(const aclTensor* x, const aclTensor* out,
                                      uint64_t* workspaceSize, aclOpExecutor** executor) {
  return Plan<SqrtOf>(workspaceSize, executor, x, out);
}

aclnnStatus aclnnSqrt(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                      aclrtStream stream) {
  return Run<SqrtOf>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnInplaceSqrtGetWorkspaceSize(const aclTensor* x, uint64_t* workspaceSize,
                                             aclOpExecutor** executor) {
  return Plan<Inplace<SqrtOf>>(workspaceSize, executor, x);
}

aclnnStatus aclnnInplaceSqrt(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                             aclrtStream stream) {
  return Run<Inplace<SqrtOf>>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnRsqrtGetWorkspaceSize(const aclTensor* x, const aclTensor* out,
                                       uint64_t* workspaceSize, aclOpExecutor** executor) {
  return Plan<Rsqrt>(workspaceSize, executor, x, out);
}

aclnnStatus aclnnRsqrt(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                       aclrtStream stream) {
  return Run<Rsqrt>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnInplaceRsqrtGetWorkspaceSize(const aclTensor* x, uint64_t* workspaceSize,
                                              aclOpExecutor** executor) {
  return Plan<Inplace<Rsqrt>>(workspaceSize, executor, x);
}

aclnnStatus aclnnInplaceRsqrt(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                              aclrtStream stream) {
  return Run<Inplace<Rsqrt>>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnReciprocalGetWorkspaceSize(const aclTensor* x, const aclTensor* out,
                                            uint64_t* workspaceSize, aclOpExecutor** executor) {
  return Plan<Reciprocal>(workspaceSize, executor, x, out);
}

aclnnStatus aclnnReciprocal(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                            aclrtStream stream) {
  return Run<Reciprocal>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnInplaceReciprocalGetWorkspaceSize(const aclTensor* x, uint64_t* workspaceSize,
                                                   aclOpExecutor** executor) {
  return Plan<Inplace<Reciprocal>>(workspaceSize, executor, x);
}

aclnnStatus aclnnInplaceReciprocal(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                                   aclrtStream stream) {
  return Run<Inplace<Reciprocal>>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnSinGetWorkspaceSize(const aclTensor* x, const aclTensor* out,
                                     uint64_t* workspaceSize, aclOpExecutor** executor) {
  return Plan<SinOf>(workspaceSize, executor, x, out);
}

aclnnStatus aclnnSin(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                     aclrtStream stream) {
  return Run<SinOf>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnInplaceSinGetWorkspaceSize(const aclTensor* x, uint64_t* workspaceSize,
                                            aclOpExecutor** executor) {
  return Plan<Inplace<SinOf>>(workspaceSize, executor, x);
}

aclnnStatus aclnnInplaceSin(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                            aclrtStream stream) {
  return Run<Inplace<SinOf>>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnCosGetWorkspaceSize(const aclTensor* x, const aclTensor* out,
                                     uint64_t* workspaceSize, aclOpExecutor** executor) {
  return Plan<CosOf>(workspaceSize, executor, x, out);
}

aclnnStatus aclnnCos(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                     aclrtStream stream) {
  return Run<CosOf>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnInplaceCosGetWorkspaceSize(const aclTensor* x, uint64_t* workspaceSize,
                                            aclOpExecutor** executor) {
  return Plan<Inplace<CosOf>>(workspaceSize, executor, x);
}

aclnnStatus aclnnInplaceCos(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                            aclrtStream stream) {
  return Run<Inplace<CosOf>>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnPowTensorScalarGetWorkspaceSize(const aclTensor* x, const aclScalar* exponent,
                                                 const aclTensor* out, uint64_t* workspaceSize,
                                                 aclOpExecutor** executor) {
  return Plan<PowTensorScalar>(workspaceSize, executor, x, exponent, out);
}

aclnnStatus aclnnPowTensorScalar(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                                 aclrtStream stream) {
  return Run<PowTensorScalar>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnPowScalarTensorGetWorkspaceSize(const aclScalar* base, const aclTensor* exponent,
                                                 const aclTensor* out, uint64_t* workspaceSize,
                                                 aclOpExecutor** executor) {
  return Plan<PowScalarTensor>(workspaceSize, executor, base, exponent, out);
}

aclnnStatus aclnnPowScalarTensor(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                                 aclrtStream stream) {
  return Run<PowScalarTensor>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnInplacePowTensorTensorGetWorkspaceSize(const aclTensor* x,
                                                        const aclTensor* exponent,
                                                        uint64_t* workspaceSize,
                                                        aclOpExecutor** executor) {
  return Plan<InplacePowTensorTensor>(workspaceSize, executor, x, exponent);
}

aclnnStatus aclnnInplacePowTensorTensor(void* workspace, uint64_t workspaceSize,
                                        aclOpExecutor* executor, aclrtStream stream) {
  return Run<InplacePowTensorTensor>(workspace, workspaceSize, executor, stream);
}
