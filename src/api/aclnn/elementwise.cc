// The C entry points of opsnn/elementwise.h.
#include "opsnn/elementwise.h"

#include "api/aclnn/entry.h"
#include "ops/elementwise/gated.h"
#include "ops/elementwise/list.h"
#include "ops/elementwise/rotary.h"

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

aclnnStatus aclnnReluGetWorkspaceSize(const aclTensor* x, const aclTensor* out,
                                      uint64_t* workspaceSize, aclOpExecutor** executor) {
  return Plan<Relu>(workspaceSize, executor, x, out);
}

aclnnStatus aclnnRelu(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                      aclrtStream stream) {
  return Run<Relu>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnInplaceReluGetWorkspaceSize(const aclTensor* x, uint64_t* workspaceSize,
                                             aclOpExecutor** executor) {
  return Plan<Inplace<Relu>>(workspaceSize, executor, x);
}

aclnnStatus aclnnInplaceRelu(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                             aclrtStream stream) {
  return Run<Inplace<Relu>>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnInplaceThresholdGetWorkspaceSize(const aclTensor* x, const aclScalar* threshold,
                                                  const aclScalar* value, uint64_t* workspaceSize,
                                                  aclOpExecutor** executor) {
  return Plan<InplaceThreshold>(workspaceSize, executor, x, threshold, value);
}

aclnnStatus aclnnInplaceThreshold(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                                  aclrtStream stream) {
  return Run<InplaceThreshold>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnThresholdBackwardGetWorkspaceSize(const aclTensor* dy, const aclTensor* x,
                                                   const aclScalar* threshold, const aclTensor* dx,
                                                   uint64_t* workspaceSize,
                                                   aclOpExecutor** executor) {
  return Plan<ThresholdBackward>(workspaceSize, executor, dy, x, threshold, dx);
}

aclnnStatus aclnnThresholdBackward(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                                   aclrtStream stream) {
  return Run<ThresholdBackward>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnGeluGetWorkspaceSize(const aclTensor* x, const aclTensor* out,
                                      uint64_t* workspaceSize, aclOpExecutor** executor) {
  return Plan<Gelu>(workspaceSize, executor, x, out);
}

aclnnStatus aclnnGelu(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                      aclrtStream stream) {
  return Run<Gelu>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnGeluBackwardGetWorkspaceSize(const aclTensor* dy, const aclTensor* x,
                                              const aclTensor* dx, uint64_t* workspaceSize,
                                              aclOpExecutor** executor) {
  return Plan<GeluBackward>(workspaceSize, executor, dy, x, dx);
}

aclnnStatus aclnnGeluBackward(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                              aclrtStream stream) {
  return Run<GeluBackward>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnGeluV2GetWorkspaceSize(const aclTensor* x, int64_t approximate,
                                        const aclTensor* out, uint64_t* workspaceSize,
                                        aclOpExecutor** executor) {
  return Plan<GeluV2>(workspaceSize, executor, x, approximate, out);
}

aclnnStatus aclnnGeluV2(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                        aclrtStream stream) {
  return Run<GeluV2>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnGeluBackwardV2GetWorkspaceSize(const aclTensor* dy, const aclTensor* x,
                                                const char* approximate, const aclTensor* dx,
                                                uint64_t* workspaceSize, aclOpExecutor** executor) {
  return Plan<GeluBackwardV2>(workspaceSize, executor, dy, x, approximate, dx);
}

aclnnStatus aclnnGeluBackwardV2(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                                aclrtStream stream) {
  return Run<GeluBackwardV2>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnSiluGetWorkspaceSize(const aclTensor* x, const aclTensor* out,
                                      uint64_t* workspaceSize, aclOpExecutor** executor) {
  return Plan<Silu>(workspaceSize, executor, x, out);
}

aclnnStatus aclnnSilu(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                      aclrtStream stream) {
  return Run<Silu>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnSiluBackwardGetWorkspaceSize(const aclTensor* dy, const aclTensor* x,
                                              const aclTensor* dx, uint64_t* workspaceSize,
                                              aclOpExecutor** executor) {
  return Plan<SiluBackward>(workspaceSize, executor, dy, x, dx);
}

aclnnStatus aclnnSiluBackward(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                              aclrtStream stream) {
  return Run<SiluBackward>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnSigmoidGetWorkspaceSize(const aclTensor* x, const aclTensor* out,
                                         uint64_t* workspaceSize, aclOpExecutor** executor) {
  return Plan<SigmoidOf>(workspaceSize, executor, x, out);
}

aclnnStatus aclnnSigmoid(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                         aclrtStream stream) {
  return Run<SigmoidOf>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnSigmoidBackwardGetWorkspaceSize(const aclTensor* dy, const aclTensor* y,
                                                 const aclTensor* dx, uint64_t* workspaceSize,
                                                 aclOpExecutor** executor) {
  return Plan<SigmoidBackward>(workspaceSize, executor, dy, y, dx);
}

aclnnStatus aclnnSigmoidBackward(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                                 aclrtStream stream) {
  return Run<SigmoidBackward>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnTanhGetWorkspaceSize(const aclTensor* x, const aclTensor* out,
                                      uint64_t* workspaceSize, aclOpExecutor** executor) {
  return Plan<TanhOf>(workspaceSize, executor, x, out);
}

aclnnStatus aclnnTanh(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                      aclrtStream stream) {
  return Run<TanhOf>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnTanhBackwardGetWorkspaceSize(const aclTensor* dy, const aclTensor* y,
                                              const aclTensor* dx, uint64_t* workspaceSize,
                                              aclOpExecutor** executor) {
  return Plan<TanhBackward>(workspaceSize, executor, dy, y, dx);
}

aclnnStatus aclnnTanhBackward(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                              aclrtStream stream) {
  return Run<TanhBackward>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnLeakyReluGetWorkspaceSize(const aclTensor* x, const aclScalar* slope,
                                           const aclTensor* out, uint64_t* workspaceSize,
                                           aclOpExecutor** executor) {
  return Plan<LeakyRelu>(workspaceSize, executor, x, slope, out);
}

aclnnStatus aclnnLeakyRelu(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                           aclrtStream stream) {
  return Run<LeakyRelu>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnLeakyReluBackwardGetWorkspaceSize(const aclTensor* dy, const aclTensor* x,
                                                   const aclScalar* slope, bool xIsResult,
                                                   const aclTensor* dx, uint64_t* workspaceSize,
                                                   aclOpExecutor** executor) {
  return Plan<LeakyReluBackward>(workspaceSize, executor, dy, x, slope, xIsResult, dx);
}

aclnnStatus aclnnLeakyReluBackward(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                                   aclrtStream stream) {
  return Run<LeakyReluBackward>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnHardsigmoidGetWorkspaceSize(const aclTensor* x, const aclTensor* out,
                                             uint64_t* workspaceSize, aclOpExecutor** executor) {
  return Plan<Hardsigmoid>(workspaceSize, executor, x, out);
}

aclnnStatus aclnnHardsigmoid(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                             aclrtStream stream) {
  return Run<Hardsigmoid>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnHardswishGetWorkspaceSize(const aclTensor* x, const aclTensor* out,
                                           uint64_t* workspaceSize, aclOpExecutor** executor) {
  return Plan<Hardswish>(workspaceSize, executor, x, out);
}

aclnnStatus aclnnHardswish(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                           aclrtStream stream) {
  return Run<Hardswish>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnEluGetWorkspaceSize(const aclTensor* x, const aclScalar* alpha,
                                     const aclScalar* scale, const aclScalar* inputScale,
                                     const aclTensor* out, uint64_t* workspaceSize,
                                     aclOpExecutor** executor) {
  return Plan<Elu>(workspaceSize, executor, x, alpha, scale, inputScale, out);
}

aclnnStatus aclnnElu(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                     aclrtStream stream) {
  return Run<Elu>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnSoftplusGetWorkspaceSize(const aclTensor* x, const aclScalar* beta,
                                          const aclScalar* threshold, const aclTensor* out,
                                          uint64_t* workspaceSize, aclOpExecutor** executor) {
  return Plan<Softplus>(workspaceSize, executor, x, beta, threshold, out);
}

aclnnStatus aclnnSoftplus(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                          aclrtStream stream) {
  return Run<Softplus>(workspace, workspaceSize, executor, stream);
}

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

aclnnStatus aclnnForeachMulScalarV2GetWorkspaceSize(const aclTensorList* xs, const aclScalar* s,
                                                    const aclTensorList* out,
                                                    uint64_t* workspaceSize,
                                                    aclOpExecutor** executor) {
  return Plan<ForeachMulScalarV2>(workspaceSize, executor, xs, s, out);
}

aclnnStatus aclnnForeachMulScalarV2(void* workspace, uint64_t workspaceSize,
                                    aclOpExecutor* executor, aclrtStream stream) {
  return Run<ForeachMulScalarV2>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnForeachMulScalarGetWorkspaceSize(const aclTensorList* xs, const aclTensor* s,
                                                  const aclTensorList* out, uint64_t* workspaceSize,
                                                  aclOpExecutor** executor) {
  return Plan<ForeachMulScalar>(workspaceSize, executor, xs, s, out);
}

aclnnStatus aclnnForeachMulScalar(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                                  aclrtStream stream) {
  return Run<ForeachMulScalar>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnForeachAddScalarV2GetWorkspaceSize(const aclTensorList* xs, const aclScalar* s,
                                                    const aclTensorList* out,
                                                    uint64_t* workspaceSize,
                                                    aclOpExecutor** executor) {
  return Plan<ForeachAddScalarV2>(workspaceSize, executor, xs, s, out);
}

aclnnStatus aclnnForeachAddScalarV2(void* workspace, uint64_t workspaceSize,
                                    aclOpExecutor* executor, aclrtStream stream) {
  return Run<ForeachAddScalarV2>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnForeachAddScalarGetWorkspaceSize(const aclTensorList* xs, const aclTensor* s,
                                                  const aclTensorList* out, uint64_t* workspaceSize,
                                                  aclOpExecutor** executor) {
  return Plan<ForeachAddScalar>(workspaceSize, executor, xs, s, out);
}

aclnnStatus aclnnForeachAddScalar(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                                  aclrtStream stream) {
  return Run<ForeachAddScalar>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnForeachDivScalarV2GetWorkspaceSize(const aclTensorList* xs, const aclScalar* s,
                                                    const aclTensorList* out,
                                                    uint64_t* workspaceSize,
                                                    aclOpExecutor** executor) {
  return Plan<ForeachDivScalarV2>(workspaceSize, executor, xs, s, out);
}

aclnnStatus aclnnForeachDivScalarV2(void* workspace, uint64_t workspaceSize,
                                    aclOpExecutor* executor, aclrtStream stream) {
  return Run<ForeachDivScalarV2>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnForeachDivScalarListGetWorkspaceSize(const aclTensorList* xs,
                                                      const aclScalarList* s,
                                                      const aclTensorList* out,
                                                      uint64_t* workspaceSize,
                                                      aclOpExecutor** executor) {
  return Plan<ForeachDivScalarList>(workspaceSize, executor, xs, s, out);
}

aclnnStatus aclnnForeachDivScalarList(void* workspace, uint64_t workspaceSize,
                                      aclOpExecutor* executor, aclrtStream stream) {
  return Run<ForeachDivScalarList>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnForeachAddListV2GetWorkspaceSize(const aclTensorList* xs, const aclTensorList* ys,
                                                  const aclScalar* alpha, const aclTensorList* out,
                                                  uint64_t* workspaceSize,
                                                  aclOpExecutor** executor) {
  return Plan<ForeachAddListV2>(workspaceSize, executor, xs, ys, alpha, out);
}

aclnnStatus aclnnForeachAddListV2(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                                  aclrtStream stream) {
  return Run<ForeachAddListV2>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnForeachAddListGetWorkspaceSize(const aclTensorList* xs, const aclTensorList* ys,
                                                const aclTensor* alpha, const aclTensorList* out,
                                                uint64_t* workspaceSize, aclOpExecutor** executor) {
  return Plan<ForeachAddList>(workspaceSize, executor, xs, ys, alpha, out);
}

aclnnStatus aclnnForeachAddList(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                                aclrtStream stream) {
  return Run<ForeachAddList>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnForeachAddcmulScalarV2GetWorkspaceSize(
    const aclTensorList* xs, const aclTensorList* as, const aclTensorList* bs,
    const aclScalar* value, const aclTensorList* out, uint64_t* workspaceSize,
    aclOpExecutor** executor) {
  return Plan<ForeachAddcmulScalarV2>(workspaceSize, executor, xs, as, bs, value, out);
}

aclnnStatus aclnnForeachAddcmulScalarV2(void* workspace, uint64_t workspaceSize,
                                        aclOpExecutor* executor, aclrtStream stream) {
  return Run<ForeachAddcmulScalarV2>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnForeachAddcmulScalarGetWorkspaceSize(
    const aclTensorList* xs, const aclTensorList* as, const aclTensorList* bs,
    const aclTensor* value, const aclTensorList* out, uint64_t* workspaceSize,
    aclOpExecutor** executor) {
  return Plan<ForeachAddcmulScalar>(workspaceSize, executor, xs, as, bs, value, out);
}

aclnnStatus aclnnForeachAddcmulScalar(void* workspace, uint64_t workspaceSize,
                                      aclOpExecutor* executor, aclrtStream stream) {
  return Run<ForeachAddcmulScalar>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnForeachAddcdivScalarV2GetWorkspaceSize(
    const aclTensorList* xs, const aclTensorList* as, const aclTensorList* bs,
    const aclScalar* value, const aclTensorList* out, uint64_t* workspaceSize,
    aclOpExecutor** executor) {
  return Plan<ForeachAddcdivScalarV2>(workspaceSize, executor, xs, as, bs, value, out);
}

aclnnStatus aclnnForeachAddcdivScalarV2(void* workspace, uint64_t workspaceSize,
                                        aclOpExecutor* executor, aclrtStream stream) {
  return Run<ForeachAddcdivScalarV2>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnForeachAddcdivScalarListGetWorkspaceSize(
    const aclTensorList* xs, const aclTensorList* as, const aclTensorList* bs,
    const aclTensor* value, const aclTensorList* out, uint64_t* workspaceSize,
    aclOpExecutor** executor) {
  return Plan<ForeachAddcdivScalarList>(workspaceSize, executor, xs, as, bs, value, out);
}

aclnnStatus aclnnForeachAddcdivScalarList(void* workspace, uint64_t workspaceSize,
                                          aclOpExecutor* executor, aclrtStream stream) {
  return Run<ForeachAddcdivScalarList>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnForeachSqrtGetWorkspaceSize(const aclTensorList* xs, const aclTensorList* out,
                                             uint64_t* workspaceSize, aclOpExecutor** executor) {
  return Plan<ForeachSqrt>(workspaceSize, executor, xs, out);
}

aclnnStatus aclnnForeachSqrt(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                             aclrtStream stream) {
  return Run<ForeachSqrt>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnForeachZeroInplaceGetWorkspaceSize(const aclTensorList* xs,
                                                    uint64_t* workspaceSize,
                                                    aclOpExecutor** executor) {
  return Plan<ForeachZeroInplace>(workspaceSize, executor, xs);
}

aclnnStatus aclnnForeachZeroInplace(void* workspace, uint64_t workspaceSize,
                                    aclOpExecutor* executor, aclrtStream stream) {
  return Run<ForeachZeroInplace>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnForeachLerpScalarGetWorkspaceSize(const aclTensorList* xs, const aclTensorList* ys,
                                                   const aclScalar* weight,
                                                   const aclTensorList* out,
                                                   uint64_t* workspaceSize,
                                                   aclOpExecutor** executor) {
  return Plan<ForeachLerpScalar>(workspaceSize, executor, xs, ys, weight, out);
}

aclnnStatus aclnnForeachLerpScalar(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                                   aclrtStream stream) {
  return Run<ForeachLerpScalar>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnForeachNonFiniteCheckAndUnscaleGetWorkspaceSize(const aclTensorList* grads,
                                                                 const aclTensor* foundInf,
                                                                 const aclTensor* invScale,
                                                                 uint64_t* workspaceSize,
                                                                 aclOpExecutor** executor) {
  return Plan<ForeachNonFiniteCheckAndUnscale>(workspaceSize, executor, grads, foundInf, invScale);
}

aclnnStatus aclnnForeachNonFiniteCheckAndUnscale(void* workspace, uint64_t workspaceSize,
                                                 aclOpExecutor* executor, aclrtStream stream) {
  return Run<ForeachNonFiniteCheckAndUnscale>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnAmpUpdateScaleGetWorkspaceSize(const aclTensor* scale, const aclTensor* tracker,
                                                const aclTensor* foundInf, double growth,
                                                double backoff, int64_t interval,
                                                const aclTensor* newScale,
                                                const aclTensor* newTracker,
                                                uint64_t* workspaceSize, aclOpExecutor** executor) {
  return Plan<AmpUpdateScale>(workspaceSize, executor, scale, tracker, foundInf, growth, backoff,
                              interval, newScale, newTracker);
}

aclnnStatus aclnnAmpUpdateScale(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                                aclrtStream stream) {
  return Run<AmpUpdateScale>(workspace, workspaceSize, executor, stream);
}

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
