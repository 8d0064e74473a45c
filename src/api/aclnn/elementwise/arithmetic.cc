// The C entry points of ops/elementwise/arithmetic.h.
#include "ops/elementwise/arithmetic.h"

#include "api/aclnn/entry.h"
#include "opsnn/elementwise.h"

using namespace opsnn;
using namespace opsnn::ops::elementwise;
using ops::Inplace;

aclnnStatus aclnnAddGetWorkspaceSize(const aclTensor* x, const aclTensor* y, const aclScalar* alpha,
                                     const aclTensor* out, uint64_t* workspaceSize,
                                     aclOpExecutor** executor) {
  return Plan<Add>(workspaceSize, executor, x, y, alpha, out);
}

aclnnStatus aclnnAdd(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                     aclrtStream stream) {
  return Run<Add>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnInplaceAddGetWorkspaceSize(const aclTensor* x, const aclTensor* y,
                                            const aclScalar* alpha, uint64_t* workspaceSize,
                                            aclOpExecutor** executor) {
  return Plan<Inplace<Add>>(workspaceSize, executor, x, y, alpha);
}

aclnnStatus aclnnInplaceAdd(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                            aclrtStream stream) {
  return Run<Inplace<Add>>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnAddsGetWorkspaceSize(const aclTensor* x, const aclScalar* y,
                                      const aclScalar* alpha, const aclTensor* out,
                                      uint64_t* workspaceSize, aclOpExecutor** executor) {
  return Plan<Adds>(workspaceSize, executor, x, y, alpha, out);
}

aclnnStatus aclnnAdds(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                      aclrtStream stream) {
  return Run<Adds>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnInplaceAddsGetWorkspaceSize(const aclTensor* x, const aclScalar* y,
                                             const aclScalar* alpha, uint64_t* workspaceSize,
                                             aclOpExecutor** executor) {
  return Plan<Inplace<Adds>>(workspaceSize, executor, x, y, alpha);
}

aclnnStatus aclnnInplaceAdds(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                             aclrtStream stream) {
  return Run<Inplace<Adds>>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnSubGetWorkspaceSize(const aclTensor* x, const aclTensor* y, const aclScalar* alpha,
                                     const aclTensor* out, uint64_t* workspaceSize,
                                     aclOpExecutor** executor) {
  return Plan<Sub>(workspaceSize, executor, x, y, alpha, out);
}

aclnnStatus aclnnSub(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                     aclrtStream stream) {
  return Run<Sub>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnInplaceSubGetWorkspaceSize(const aclTensor* x, const aclTensor* y,
                                            const aclScalar* alpha, uint64_t* workspaceSize,
                                            aclOpExecutor** executor) {
  return Plan<Inplace<Sub>>(workspaceSize, executor, x, y, alpha);
}

aclnnStatus aclnnInplaceSub(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                            aclrtStream stream) {
  return Run<Inplace<Sub>>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnInplaceSubsGetWorkspaceSize(const aclTensor* x, const aclScalar* y,
                                             const aclScalar* alpha, uint64_t* workspaceSize,
                                             aclOpExecutor** executor) {
  return Plan<InplaceSubs>(workspaceSize, executor, x, y, alpha);
}

aclnnStatus aclnnInplaceSubs(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                             aclrtStream stream) {
  return Run<InplaceSubs>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnMulGetWorkspaceSize(const aclTensor* x, const aclTensor* y, const aclTensor* out,
                                     uint64_t* workspaceSize, aclOpExecutor** executor) {
  return Plan<Mul>(workspaceSize, executor, x, y, out);
}

aclnnStatus aclnnMul(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                     aclrtStream stream) {
  return Run<Mul>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnInplaceMulGetWorkspaceSize(const aclTensor* x, const aclTensor* y,
                                            uint64_t* workspaceSize, aclOpExecutor** executor) {
  return Plan<Inplace<Mul>>(workspaceSize, executor, x, y);
}

aclnnStatus aclnnInplaceMul(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                            aclrtStream stream) {
  return Run<Inplace<Mul>>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnMulsGetWorkspaceSize(const aclTensor* x, const aclScalar* y, const aclTensor* out,
                                      uint64_t* workspaceSize, aclOpExecutor** executor) {
  return Plan<Muls>(workspaceSize, executor, x, y, out);
}

aclnnStatus aclnnMuls(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                      aclrtStream stream) {
  return Run<Muls>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnInplaceMulsGetWorkspaceSize(const aclTensor* x, const aclScalar* y,
                                             uint64_t* workspaceSize, aclOpExecutor** executor) {
  return Plan<Inplace<Muls>>(workspaceSize, executor, x, y);
}

aclnnStatus aclnnInplaceMuls(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                             aclrtStream stream) {
  return Run<Inplace<Muls>>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnDivGetWorkspaceSize(const aclTensor* x, const aclTensor* y, const aclTensor* out,
                                     uint64_t* workspaceSize, aclOpExecutor** executor) {
  return Plan<Div>(workspaceSize, executor, x, y, out);
}

aclnnStatus aclnnDiv(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                     aclrtStream stream) {
  return Run<Div>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnInplaceDivGetWorkspaceSize(const aclTensor* x, const aclTensor* y,
                                            uint64_t* workspaceSize, aclOpExecutor** executor) {
  return Plan<Inplace<Div>>(workspaceSize, executor, x, y);
}

aclnnStatus aclnnInplaceDiv(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                            aclrtStream stream) {
  return Run<Inplace<Div>>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnDivsGetWorkspaceSize(const aclTensor* x, const aclScalar* y, const aclTensor* out,
                                      uint64_t* workspaceSize, aclOpExecutor** executor) {
  return Plan<Divs>(workspaceSize, executor, x, y, out);
}

aclnnStatus aclnnDivs(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                      aclrtStream stream) {
  return Run<Divs>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnInplaceDivsGetWorkspaceSize(const aclTensor* x, const aclScalar* y,
                                             uint64_t* workspaceSize, aclOpExecutor** executor) {
  return Plan<Inplace<Divs>>(workspaceSize, executor, x, y);
}

aclnnStatus aclnnInplaceDivs(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                             aclrtStream stream) {
  return Run<Inplace<Divs>>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnAddcmulGetWorkspaceSize(const aclTensor* x, const aclTensor* a, const aclTensor* b,
                                         const aclScalar* value, const aclTensor* out,
                                         uint64_t* workspaceSize, aclOpExecutor** executor) {
  return Plan<Addcmul>(workspaceSize, executor, x, a, b, value, out);
}

aclnnStatus aclnnAddcmul(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                         aclrtStream stream) {
  return Run<Addcmul>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnInplaceAddcmulGetWorkspaceSize(const aclTensor* x, const aclTensor* a,
                                                const aclTensor* b, const aclScalar* value,
                                                uint64_t* workspaceSize, aclOpExecutor** executor) {
  return Plan<Inplace<Addcmul>>(workspaceSize, executor, x, a, b, value);
}

aclnnStatus aclnnInplaceAddcmul(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                                aclrtStream stream) {
  return Run<Inplace<Addcmul>>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnAddcdivGetWorkspaceSize(const aclTensor* x, const aclTensor* a, const aclTensor* b,
                                         const aclScalar* value, const aclTensor* out,
                                         uint64_t* workspaceSize, aclOpExecutor** executor) {
  return Plan<Addcdiv>(workspaceSize, executor, x, a, b, value, out);
}

aclnnStatus aclnnAddcdiv(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                         aclrtStream stream) {
  return Run<Addcdiv>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnInplaceAddcdivGetWorkspaceSize(const aclTensor* x, const aclTensor* a,
                                                const aclTensor* b, const aclScalar* value,
                                                uint64_t* workspaceSize, aclOpExecutor** executor) {
  return Plan<Inplace<Addcdiv>>(workspaceSize, executor, x, a, b, value);
}

aclnnStatus aclnnInplaceAddcdiv(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                                aclrtStream stream) {
  return Run<Inplace<Addcdiv>>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnNegGetWorkspaceSize(const aclTensor* x, const aclTensor* out,
                                     uint64_t* workspaceSize, aclOpExecutor** executor) {
  return Plan<Neg>(workspaceSize, executor, x, out);
}

aclnnStatus aclnnNeg(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                     aclrtStream stream) {
  return Run<Neg>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnAbsGetWorkspaceSize(const aclTensor* x, const aclTensor* out,
                                     uint64_t* workspaceSize, aclOpExecutor** executor) {
  return Plan<AbsOf>(workspaceSize, executor, x, out);
}

aclnnStatus aclnnAbs(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                     aclrtStream stream) {
  return Run<AbsOf>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnSignGetWorkspaceSize(const aclTensor* x, const aclTensor* out,
                                      uint64_t* workspaceSize, aclOpExecutor** executor) {
  return Plan<Sign>(workspaceSize, executor, x, out);
}

aclnnStatus aclnnSign(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                      aclrtStream stream) {
  return Run<Sign>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnInplaceZeroGetWorkspaceSize(const aclTensor* x, uint64_t* workspaceSize,
                                             aclOpExecutor** executor) {
  return Plan<InplaceZero>(workspaceSize, executor, x);
}

aclnnStatus aclnnInplaceZero(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                             aclrtStream stream) {
  return Run<InplaceZero>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnInplaceFillScalarGetWorkspaceSize(const aclTensor* x, const aclScalar* value,
                                                   uint64_t* workspaceSize,
                                                   aclOpExecutor** executor) {
  return Plan<InplaceFillScalar>(workspaceSize, executor, x, value);
}

aclnnStatus aclnnInplaceFillScalar(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                                   aclrtStream stream) {
  return Run<InplaceFillScalar>(workspace, workspaceSize, executor, stream);
}
