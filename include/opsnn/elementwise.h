/* Elementwise operators, activations and operators over lists; docs/operators/ gives each formula
 * and constraint. */
#ifndef OPSNN_ELEMENTWISE_H_
#define OPSNN_ELEMENTWISE_H_

#include "aclnn/aclnn_base.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Header: aclnn_add.h */
aclnnStatus aclnnAddGetWorkspaceSize(const aclTensor* x, const aclTensor* y, const aclScalar* alpha,
                                     const aclTensor* out, uint64_t* workspaceSize,
                                     aclOpExecutor** executor);
aclnnStatus aclnnAdd(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                     aclrtStream stream);
aclnnStatus aclnnInplaceAddGetWorkspaceSize(const aclTensor* x, const aclTensor* y,
                                            const aclScalar* alpha, uint64_t* workspaceSize,
                                            aclOpExecutor** executor);
aclnnStatus aclnnInplaceAdd(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                            aclrtStream stream);
aclnnStatus aclnnAddsGetWorkspaceSize(const aclTensor* x, const aclScalar* y,
                                      const aclScalar* alpha, const aclTensor* out,
                                      uint64_t* workspaceSize, aclOpExecutor** executor);
aclnnStatus aclnnAdds(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                      aclrtStream stream);
aclnnStatus aclnnInplaceAddsGetWorkspaceSize(const aclTensor* x, const aclScalar* y,
                                             const aclScalar* alpha, uint64_t* workspaceSize,
                                             aclOpExecutor** executor);
aclnnStatus aclnnInplaceAdds(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                             aclrtStream stream);

/* Header: aclnn_sub.h */
aclnnStatus aclnnSubGetWorkspaceSize(const aclTensor* x, const aclTensor* y, const aclScalar* alpha,
                                     const aclTensor* out, uint64_t* workspaceSize,
                                     aclOpExecutor** executor);
aclnnStatus aclnnSub(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                     aclrtStream stream);
aclnnStatus aclnnInplaceSubGetWorkspaceSize(const aclTensor* x, const aclTensor* y,
                                            const aclScalar* alpha, uint64_t* workspaceSize,
                                            aclOpExecutor** executor);
aclnnStatus aclnnInplaceSub(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                            aclrtStream stream);
aclnnStatus aclnnInplaceSubsGetWorkspaceSize(const aclTensor* x, const aclScalar* y,
                                             const aclScalar* alpha, uint64_t* workspaceSize,
                                             aclOpExecutor** executor);
aclnnStatus aclnnInplaceSubs(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                             aclrtStream stream);

/* Header: aclnn_mul.h */
aclnnStatus aclnnMulGetWorkspaceSize(const aclTensor* x, const aclTensor* y, const aclTensor* out,
                                     uint64_t* workspaceSize, aclOpExecutor** executor);
aclnnStatus aclnnMul(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                     aclrtStream stream);
aclnnStatus aclnnInplaceMulGetWorkspaceSize(const aclTensor* x, const aclTensor* y,
                                            uint64_t* workspaceSize, aclOpExecutor** executor);
aclnnStatus aclnnInplaceMul(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                            aclrtStream stream);
aclnnStatus aclnnMulsGetWorkspaceSize(const aclTensor* x, const aclScalar* y, const aclTensor* out,
                                      uint64_t* workspaceSize, aclOpExecutor** executor);
aclnnStatus aclnnMuls(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                      aclrtStream stream);
aclnnStatus aclnnInplaceMulsGetWorkspaceSize(const aclTensor* x, const aclScalar* y,
                                             uint64_t* workspaceSize, aclOpExecutor** executor);
aclnnStatus aclnnInplaceMuls(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                             aclrtStream stream);

/* Header: aclnn_div.h */
aclnnStatus aclnnDivGetWorkspaceSize(const aclTensor* x, const aclTensor* y, const aclTensor* out,
                                     uint64_t* workspaceSize, aclOpExecutor** executor);
aclnnStatus aclnnDiv(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                     aclrtStream stream);
aclnnStatus aclnnInplaceDivGetWorkspaceSize(const aclTensor* x, const aclTensor* y,
                                            uint64_t* workspaceSize, aclOpExecutor** executor);
aclnnStatus aclnnInplaceDiv(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                            aclrtStream stream);
aclnnStatus aclnnDivsGetWorkspaceSize(const aclTensor* x, const aclScalar* y, const aclTensor* out,
                                      uint64_t* workspaceSize, aclOpExecutor** executor);
aclnnStatus aclnnDivs(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                      aclrtStream stream);
aclnnStatus aclnnInplaceDivsGetWorkspaceSize(const aclTensor* x, const aclScalar* y,
                                             uint64_t* workspaceSize, aclOpExecutor** executor);
aclnnStatus aclnnInplaceDivs(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                             aclrtStream stream);

/* Header: aclnn_addcmul.h */
aclnnStatus aclnnAddcmulGetWorkspaceSize(const aclTensor* x, const aclTensor* a, const aclTensor* b,
                                         const aclScalar* value, const aclTensor* out,
                                         uint64_t* workspaceSize, aclOpExecutor** executor);
aclnnStatus aclnnAddcmul(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                         aclrtStream stream);
aclnnStatus aclnnInplaceAddcmulGetWorkspaceSize(const aclTensor* x, const aclTensor* a,
                                                const aclTensor* b, const aclScalar* value,
                                                uint64_t* workspaceSize, aclOpExecutor** executor);
aclnnStatus aclnnInplaceAddcmul(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                                aclrtStream stream);

/* Header: aclnn_addcdiv.h */
aclnnStatus aclnnAddcdivGetWorkspaceSize(const aclTensor* x, const aclTensor* a, const aclTensor* b,
                                         const aclScalar* value, const aclTensor* out,
                                         uint64_t* workspaceSize, aclOpExecutor** executor);
aclnnStatus aclnnAddcdiv(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                         aclrtStream stream);
aclnnStatus aclnnInplaceAddcdivGetWorkspaceSize(const aclTensor* x, const aclTensor* a,
                                                const aclTensor* b, const aclScalar* value,
                                                uint64_t* workspaceSize, aclOpExecutor** executor);
aclnnStatus aclnnInplaceAddcdiv(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                                aclrtStream stream);

/* Header: aclnn_neg.h */
aclnnStatus aclnnNegGetWorkspaceSize(const aclTensor* x, const aclTensor* out,
                                     uint64_t* workspaceSize, aclOpExecutor** executor);
aclnnStatus aclnnNeg(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                     aclrtStream stream);

/* Header: aclnn_abs.h */
aclnnStatus aclnnAbsGetWorkspaceSize(const aclTensor* x, const aclTensor* out,
                                     uint64_t* workspaceSize, aclOpExecutor** executor);
aclnnStatus aclnnAbs(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                     aclrtStream stream);

/* Header: aclnn_sign.h */
aclnnStatus aclnnSignGetWorkspaceSize(const aclTensor* x, const aclTensor* out,
                                      uint64_t* workspaceSize, aclOpExecutor** executor);
aclnnStatus aclnnSign(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                      aclrtStream stream);

/* Header: aclnn_zero.h */
aclnnStatus aclnnInplaceZeroGetWorkspaceSize(const aclTensor* x, uint64_t* workspaceSize,
                                             aclOpExecutor** executor);
aclnnStatus aclnnInplaceZero(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                             aclrtStream stream);

/* Header: aclnn_fill_scalar.h */
aclnnStatus aclnnInplaceFillScalarGetWorkspaceSize(const aclTensor* x, const aclScalar* value,
                                                   uint64_t* workspaceSize,
                                                   aclOpExecutor** executor);
aclnnStatus aclnnInplaceFillScalar(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                                   aclrtStream stream);

/* Header: aclnn_exp.h */
aclnnStatus aclnnExpGetWorkspaceSize(const aclTensor* x, const aclTensor* out,
                                     uint64_t* workspaceSize, aclOpExecutor** executor);
aclnnStatus aclnnExp(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                     aclrtStream stream);
aclnnStatus aclnnInplaceExpGetWorkspaceSize(const aclTensor* x, uint64_t* workspaceSize,
                                            aclOpExecutor** executor);
aclnnStatus aclnnInplaceExp(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                            aclrtStream stream);

/* Header: aclnn_log.h */
aclnnStatus aclnnLogGetWorkspaceSize(const aclTensor* x, const aclTensor* out,
                                     uint64_t* workspaceSize, aclOpExecutor** executor);
aclnnStatus aclnnLog(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                     aclrtStream stream);
aclnnStatus aclnnInplaceLogGetWorkspaceSize(const aclTensor* x, uint64_t* workspaceSize,
                                            aclOpExecutor** executor);
aclnnStatus aclnnInplaceLog(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                            aclrtStream stream);

/* Header: aclnn_sqrt.h */
aclnnStatus aclnnSqrtGetWorkspaceSize(const aclTensor* x, const aclTensor* out,
                                      uint64_t* workspaceSize, aclOpExecutor** executor);
aclnnStatus aclnnSqrt(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                      aclrtStream stream);
aclnnStatus aclnnInplaceSqrtGetWorkspaceSize(const aclTensor* x, uint64_t* workspaceSize,
                                             aclOpExecutor** executor);
aclnnStatus aclnnInplaceSqrt(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                             aclrtStream stream);

/* Header: aclnn_rsqrt.h */
aclnnStatus aclnnRsqrtGetWorkspaceSize(const aclTensor* x, const aclTensor* out,
                                       uint64_t* workspaceSize, aclOpExecutor** executor);
aclnnStatus aclnnRsqrt(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                       aclrtStream stream);
aclnnStatus aclnnInplaceRsqrtGetWorkspaceSize(const aclTensor* x, uint64_t* workspaceSize,
                                              aclOpExecutor** executor);
aclnnStatus aclnnInplaceRsqrt(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                              aclrtStream stream);

/* Header: aclnn_reciprocal.h */
aclnnStatus aclnnReciprocalGetWorkspaceSize(const aclTensor* x, const aclTensor* out,
                                            uint64_t* workspaceSize, aclOpExecutor** executor);
aclnnStatus aclnnReciprocal(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                            aclrtStream stream);
aclnnStatus aclnnInplaceReciprocalGetWorkspaceSize(const aclTensor* x, uint64_t* workspaceSize,
                                                   aclOpExecutor** executor);
aclnnStatus aclnnInplaceReciprocal(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                                   aclrtStream stream);

/* Header: aclnn_sin.h */
aclnnStatus aclnnSinGetWorkspaceSize(const aclTensor* x, const aclTensor* out,
                                     uint64_t* workspaceSize, aclOpExecutor** executor);
aclnnStatus aclnnSin(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                     aclrtStream stream);
aclnnStatus aclnnInplaceSinGetWorkspaceSize(const aclTensor* x, uint64_t* workspaceSize,
                                            aclOpExecutor** executor);
aclnnStatus aclnnInplaceSin(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                            aclrtStream stream);

/* Header: aclnn_cos.h */
aclnnStatus aclnnCosGetWorkspaceSize(const aclTensor* x, const aclTensor* out,
                                     uint64_t* workspaceSize, aclOpExecutor** executor);
aclnnStatus aclnnCos(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                     aclrtStream stream);
aclnnStatus aclnnInplaceCosGetWorkspaceSize(const aclTensor* x, uint64_t* workspaceSize,
                                            aclOpExecutor** executor);
aclnnStatus aclnnInplaceCos(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                            aclrtStream stream);

/* Header: aclnn_pow.h */
aclnnStatus aclnnPowTensorScalarGetWorkspaceSize(const aclTensor* x, const aclScalar* exponent,
                                                 const aclTensor* out, uint64_t* workspaceSize,
                                                 aclOpExecutor** executor);
aclnnStatus aclnnPowTensorScalar(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                                 aclrtStream stream);
aclnnStatus aclnnPowScalarTensorGetWorkspaceSize(const aclScalar* base, const aclTensor* exponent,
                                                 const aclTensor* out, uint64_t* workspaceSize,
                                                 aclOpExecutor** executor);
aclnnStatus aclnnPowScalarTensor(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                                 aclrtStream stream);

/* Header: aclnn_pow_tensor_tensor.h */
aclnnStatus aclnnInplacePowTensorTensorGetWorkspaceSize(const aclTensor* x,
                                                        const aclTensor* exponent,
                                                        uint64_t* workspaceSize,
                                                        aclOpExecutor** executor);
aclnnStatus aclnnInplacePowTensorTensor(void* workspace, uint64_t workspaceSize,
                                        aclOpExecutor* executor, aclrtStream stream);

/* Header: aclnn_maximum.h */
aclnnStatus aclnnMaximumGetWorkspaceSize(const aclTensor* x, const aclTensor* y,
                                         const aclTensor* out, uint64_t* workspaceSize,
                                         aclOpExecutor** executor);
aclnnStatus aclnnMaximum(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                         aclrtStream stream);

/* Header: aclnn_minimum.h */
aclnnStatus aclnnMinimumGetWorkspaceSize(const aclTensor* x, const aclTensor* y,
                                         const aclTensor* out, uint64_t* workspaceSize,
                                         aclOpExecutor** executor);
aclnnStatus aclnnMinimum(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                         aclrtStream stream);

/* Header: aclnn_clamp.h */
aclnnStatus aclnnClampGetWorkspaceSize(const aclTensor* x, const aclScalar* min,
                                       const aclScalar* max, const aclTensor* out,
                                       uint64_t* workspaceSize, aclOpExecutor** executor);
aclnnStatus aclnnClamp(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                       aclrtStream stream);
aclnnStatus aclnnClampMinGetWorkspaceSize(const aclTensor* x, const aclScalar* min,
                                          const aclTensor* out, uint64_t* workspaceSize,
                                          aclOpExecutor** executor);
aclnnStatus aclnnClampMin(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                          aclrtStream stream);
aclnnStatus aclnnInplaceClampMaxGetWorkspaceSize(const aclTensor* x, const aclScalar* max,
                                                 uint64_t* workspaceSize, aclOpExecutor** executor);
aclnnStatus aclnnInplaceClampMax(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                                 aclrtStream stream);

/* Header: aclnn_s_where.h */
aclnnStatus aclnnSWhereGetWorkspaceSize(const aclTensor* cond, const aclTensor* x,
                                        const aclTensor* y, const aclTensor* out,
                                        uint64_t* workspaceSize, aclOpExecutor** executor);
aclnnStatus aclnnSWhere(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                        aclrtStream stream);

/* Header: aclnn_masked_fill_scalar.h */
aclnnStatus aclnnInplaceMaskedFillScalarGetWorkspaceSize(const aclTensor* x, const aclTensor* mask,
                                                         const aclScalar* value,
                                                         uint64_t* workspaceSize,
                                                         aclOpExecutor** executor);
aclnnStatus aclnnInplaceMaskedFillScalar(void* workspace, uint64_t workspaceSize,
                                         aclOpExecutor* executor, aclrtStream stream);

/* Header: aclnn_eq_tensor.h */
aclnnStatus aclnnEqTensorGetWorkspaceSize(const aclTensor* x, const aclTensor* y,
                                          const aclTensor* out, uint64_t* workspaceSize,
                                          aclOpExecutor** executor);
aclnnStatus aclnnEqTensor(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                          aclrtStream stream);

/* Header: aclnn_eq_scalar.h */
aclnnStatus aclnnEqScalarGetWorkspaceSize(const aclTensor* x, const aclScalar* y,
                                          const aclTensor* out, uint64_t* workspaceSize,
                                          aclOpExecutor** executor);
aclnnStatus aclnnEqScalar(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                          aclrtStream stream);

/* Header: aclnn_ne_tensor.h */
aclnnStatus aclnnNeTensorGetWorkspaceSize(const aclTensor* x, const aclTensor* y,
                                          const aclTensor* out, uint64_t* workspaceSize,
                                          aclOpExecutor** executor);
aclnnStatus aclnnNeTensor(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                          aclrtStream stream);

/* Header: aclnn_ne_scalar.h */
aclnnStatus aclnnNeScalarGetWorkspaceSize(const aclTensor* x, const aclScalar* y,
                                          const aclTensor* out, uint64_t* workspaceSize,
                                          aclOpExecutor** executor);
aclnnStatus aclnnNeScalar(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                          aclrtStream stream);

/* Header: aclnn_lt_tensor.h */
aclnnStatus aclnnLtTensorGetWorkspaceSize(const aclTensor* x, const aclTensor* y,
                                          const aclTensor* out, uint64_t* workspaceSize,
                                          aclOpExecutor** executor);
aclnnStatus aclnnLtTensor(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                          aclrtStream stream);

/* Header: aclnn_lt_scalar.h */
aclnnStatus aclnnLtScalarGetWorkspaceSize(const aclTensor* x, const aclScalar* y,
                                          const aclTensor* out, uint64_t* workspaceSize,
                                          aclOpExecutor** executor);
aclnnStatus aclnnLtScalar(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                          aclrtStream stream);

/* Header: aclnn_le_tensor.h */
aclnnStatus aclnnLeTensorGetWorkspaceSize(const aclTensor* x, const aclTensor* y,
                                          const aclTensor* out, uint64_t* workspaceSize,
                                          aclOpExecutor** executor);
aclnnStatus aclnnLeTensor(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                          aclrtStream stream);

/* Header: aclnn_le_scalar.h */
aclnnStatus aclnnLeScalarGetWorkspaceSize(const aclTensor* x, const aclScalar* y,
                                          const aclTensor* out, uint64_t* workspaceSize,
                                          aclOpExecutor** executor);
aclnnStatus aclnnLeScalar(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                          aclrtStream stream);

/* Header: aclnn_gt_tensor.h */
aclnnStatus aclnnGtTensorGetWorkspaceSize(const aclTensor* x, const aclTensor* y,
                                          const aclTensor* out, uint64_t* workspaceSize,
                                          aclOpExecutor** executor);
aclnnStatus aclnnGtTensor(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                          aclrtStream stream);

/* Header: aclnn_gt_scalar.h */
aclnnStatus aclnnGtScalarGetWorkspaceSize(const aclTensor* x, const aclScalar* y,
                                          const aclTensor* out, uint64_t* workspaceSize,
                                          aclOpExecutor** executor);
aclnnStatus aclnnGtScalar(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                          aclrtStream stream);

/* Header: aclnn_ge_tensor.h */
aclnnStatus aclnnGeTensorGetWorkspaceSize(const aclTensor* x, const aclTensor* y,
                                          const aclTensor* out, uint64_t* workspaceSize,
                                          aclOpExecutor** executor);
aclnnStatus aclnnGeTensor(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                          aclrtStream stream);

/* Header: aclnn_ge_scalar.h */
aclnnStatus aclnnGeScalarGetWorkspaceSize(const aclTensor* x, const aclScalar* y,
                                          const aclTensor* out, uint64_t* workspaceSize,
                                          aclOpExecutor** executor);
aclnnStatus aclnnGeScalar(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                          aclrtStream stream);

/* Header: aclnn_relu.h */
aclnnStatus aclnnReluGetWorkspaceSize(const aclTensor* x, const aclTensor* out,
                                      uint64_t* workspaceSize, aclOpExecutor** executor);
aclnnStatus aclnnRelu(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                      aclrtStream stream);
aclnnStatus aclnnInplaceReluGetWorkspaceSize(const aclTensor* x, uint64_t* workspaceSize,
                                             aclOpExecutor** executor);
aclnnStatus aclnnInplaceRelu(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                             aclrtStream stream);

/* Header: aclnn_threshold.h */
aclnnStatus aclnnInplaceThresholdGetWorkspaceSize(const aclTensor* x, const aclScalar* threshold,
                                                  const aclScalar* value, uint64_t* workspaceSize,
                                                  aclOpExecutor** executor);
aclnnStatus aclnnInplaceThreshold(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                                  aclrtStream stream);

/* Header: aclnn_threshold_backward.h */
aclnnStatus aclnnThresholdBackwardGetWorkspaceSize(const aclTensor* dy, const aclTensor* x,
                                                   const aclScalar* threshold, const aclTensor* dx,
                                                   uint64_t* workspaceSize,
                                                   aclOpExecutor** executor);
aclnnStatus aclnnThresholdBackward(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                                   aclrtStream stream);

/* Header: aclnn_gelu.h */
aclnnStatus aclnnGeluGetWorkspaceSize(const aclTensor* x, const aclTensor* out,
                                      uint64_t* workspaceSize, aclOpExecutor** executor);
aclnnStatus aclnnGelu(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                      aclrtStream stream);

/* Header: aclnn_gelu_backward.h */
aclnnStatus aclnnGeluBackwardGetWorkspaceSize(const aclTensor* dy, const aclTensor* x,
                                              const aclTensor* dx, uint64_t* workspaceSize,
                                              aclOpExecutor** executor);
aclnnStatus aclnnGeluBackward(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                              aclrtStream stream);

/* Header: aclnn_gelu_v2.h */
aclnnStatus aclnnGeluV2GetWorkspaceSize(const aclTensor* x, int64_t approximate,
                                        const aclTensor* out, uint64_t* workspaceSize,
                                        aclOpExecutor** executor);
aclnnStatus aclnnGeluV2(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                        aclrtStream stream);

/* Header: aclnn_gelu_backward_v2.h */
aclnnStatus aclnnGeluBackwardV2GetWorkspaceSize(const aclTensor* dy, const aclTensor* x,
                                                const char* approximate, const aclTensor* dx,
                                                uint64_t* workspaceSize, aclOpExecutor** executor);
aclnnStatus aclnnGeluBackwardV2(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                                aclrtStream stream);

/* Header: aclnn_silu.h */
aclnnStatus aclnnSiluGetWorkspaceSize(const aclTensor* x, const aclTensor* out,
                                      uint64_t* workspaceSize, aclOpExecutor** executor);
aclnnStatus aclnnSilu(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                      aclrtStream stream);

/* Header: aclnn_silu_backward.h */
aclnnStatus aclnnSiluBackwardGetWorkspaceSize(const aclTensor* dy, const aclTensor* x,
                                              const aclTensor* dx, uint64_t* workspaceSize,
                                              aclOpExecutor** executor);
aclnnStatus aclnnSiluBackward(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                              aclrtStream stream);

/* Header: aclnn_sigmoid.h */
aclnnStatus aclnnSigmoidGetWorkspaceSize(const aclTensor* x, const aclTensor* out,
                                         uint64_t* workspaceSize, aclOpExecutor** executor);
aclnnStatus aclnnSigmoid(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                         aclrtStream stream);

/* Header: aclnn_sigmoid_backward.h */
aclnnStatus aclnnSigmoidBackwardGetWorkspaceSize(const aclTensor* dy, const aclTensor* y,
                                                 const aclTensor* dx, uint64_t* workspaceSize,
                                                 aclOpExecutor** executor);
aclnnStatus aclnnSigmoidBackward(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                                 aclrtStream stream);

/* Header: aclnn_tanh.h */
aclnnStatus aclnnTanhGetWorkspaceSize(const aclTensor* x, const aclTensor* out,
                                      uint64_t* workspaceSize, aclOpExecutor** executor);
aclnnStatus aclnnTanh(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                      aclrtStream stream);

/* Header: aclnn_tanh_backward.h */
aclnnStatus aclnnTanhBackwardGetWorkspaceSize(const aclTensor* dy, const aclTensor* y,
                                              const aclTensor* dx, uint64_t* workspaceSize,
                                              aclOpExecutor** executor);
aclnnStatus aclnnTanhBackward(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                              aclrtStream stream);

/* Header: aclnn_leaky_relu.h */
aclnnStatus aclnnLeakyReluGetWorkspaceSize(const aclTensor* x, const aclScalar* slope,
                                           const aclTensor* out, uint64_t* workspaceSize,
                                           aclOpExecutor** executor);
aclnnStatus aclnnLeakyRelu(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                           aclrtStream stream);

/* Header: aclnn_leaky_relu_backward.h */
aclnnStatus aclnnLeakyReluBackwardGetWorkspaceSize(const aclTensor* dy, const aclTensor* x,
                                                   const aclScalar* slope, bool xIsResult,
                                                   const aclTensor* dx, uint64_t* workspaceSize,
                                                   aclOpExecutor** executor);
aclnnStatus aclnnLeakyReluBackward(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                                   aclrtStream stream);

/* Header: aclnn_hardsigmoid.h */
aclnnStatus aclnnHardsigmoidGetWorkspaceSize(const aclTensor* x, const aclTensor* out,
                                             uint64_t* workspaceSize, aclOpExecutor** executor);
aclnnStatus aclnnHardsigmoid(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                             aclrtStream stream);

/* Header: aclnn_hardswish.h */
aclnnStatus aclnnHardswishGetWorkspaceSize(const aclTensor* x, const aclTensor* out,
                                           uint64_t* workspaceSize, aclOpExecutor** executor);
aclnnStatus aclnnHardswish(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                           aclrtStream stream);

/* Header: aclnn_elu.h */
aclnnStatus aclnnEluGetWorkspaceSize(const aclTensor* x, const aclScalar* alpha,
                                     const aclScalar* scale, const aclScalar* inputScale,
                                     const aclTensor* out, uint64_t* workspaceSize,
                                     aclOpExecutor** executor);
aclnnStatus aclnnElu(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                     aclrtStream stream);

/* Header: aclnn_softplus.h */
aclnnStatus aclnnSoftplusGetWorkspaceSize(const aclTensor* x, const aclScalar* beta,
                                          const aclScalar* threshold, const aclTensor* out,
                                          uint64_t* workspaceSize, aclOpExecutor** executor);
aclnnStatus aclnnSoftplus(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                          aclrtStream stream);

aclnnStatus opsnnSoftshrinkGetWorkspaceSize(const aclTensor* x, const aclScalar* width,
                                            const aclTensor* out, uint64_t* workspaceSize,
                                            aclOpExecutor** executor);
aclnnStatus opsnnSoftshrink(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                            aclrtStream stream);

/* Header: aclnn_mse_loss_backward.h */
aclnnStatus aclnnMseLossBackwardGetWorkspaceSize(const aclTensor* dy, const aclTensor* x,
                                                 const aclTensor* target, int64_t reduction,
                                                 const aclTensor* dx, uint64_t* workspaceSize,
                                                 aclOpExecutor** executor);
aclnnStatus aclnnMseLossBackward(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                                 aclrtStream stream);

/* Header: aclnn_binary_cross_entropy_with_logits_backward.h */
aclnnStatus aclnnBinaryCrossEntropyWithLogitsBackwardGetWorkspaceSize(
    const aclTensor* dy, const aclTensor* x, const aclTensor* target, const aclTensor* weight,
    const aclTensor* posWeight, int64_t reduction, const aclTensor* dx, uint64_t* workspaceSize,
    aclOpExecutor** executor);
aclnnStatus aclnnBinaryCrossEntropyWithLogitsBackward(void* workspace, uint64_t workspaceSize,
                                                      aclOpExecutor* executor, aclrtStream stream);

/* Header: aclnn_foreach_mul_scalar_v2.h */
aclnnStatus aclnnForeachMulScalarV2GetWorkspaceSize(const aclTensorList* xs, const aclScalar* s,
                                                    const aclTensorList* out,
                                                    uint64_t* workspaceSize,
                                                    aclOpExecutor** executor);
aclnnStatus aclnnForeachMulScalarV2(void* workspace, uint64_t workspaceSize,
                                    aclOpExecutor* executor, aclrtStream stream);

/* Header: aclnn_foreach_mul_scalar.h */
aclnnStatus aclnnForeachMulScalarGetWorkspaceSize(const aclTensorList* xs, const aclTensor* s,
                                                  const aclTensorList* out, uint64_t* workspaceSize,
                                                  aclOpExecutor** executor);
aclnnStatus aclnnForeachMulScalar(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                                  aclrtStream stream);

/* Header: aclnn_foreach_add_scalar_v2.h */
aclnnStatus aclnnForeachAddScalarV2GetWorkspaceSize(const aclTensorList* xs, const aclScalar* s,
                                                    const aclTensorList* out,
                                                    uint64_t* workspaceSize,
                                                    aclOpExecutor** executor);
aclnnStatus aclnnForeachAddScalarV2(void* workspace, uint64_t workspaceSize,
                                    aclOpExecutor* executor, aclrtStream stream);

/* Header: aclnn_foreach_add_scalar.h */
aclnnStatus aclnnForeachAddScalarGetWorkspaceSize(const aclTensorList* xs, const aclTensor* s,
                                                  const aclTensorList* out, uint64_t* workspaceSize,
                                                  aclOpExecutor** executor);
aclnnStatus aclnnForeachAddScalar(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                                  aclrtStream stream);

/* Header: aclnn_foreach_div_scalar_v2.h */
aclnnStatus aclnnForeachDivScalarV2GetWorkspaceSize(const aclTensorList* xs, const aclScalar* s,
                                                    const aclTensorList* out,
                                                    uint64_t* workspaceSize,
                                                    aclOpExecutor** executor);
aclnnStatus aclnnForeachDivScalarV2(void* workspace, uint64_t workspaceSize,
                                    aclOpExecutor* executor, aclrtStream stream);

/* Header: aclnn_foreach_div_scalar_list.h */
aclnnStatus aclnnForeachDivScalarListGetWorkspaceSize(const aclTensorList* xs,
                                                      const aclScalarList* s,
                                                      const aclTensorList* out,
                                                      uint64_t* workspaceSize,
                                                      aclOpExecutor** executor);
aclnnStatus aclnnForeachDivScalarList(void* workspace, uint64_t workspaceSize,
                                      aclOpExecutor* executor, aclrtStream stream);

/* Header: aclnn_foreach_add_list_v2.h */
aclnnStatus aclnnForeachAddListV2GetWorkspaceSize(const aclTensorList* xs, const aclTensorList* ys,
                                                  const aclScalar* alpha, const aclTensorList* out,
                                                  uint64_t* workspaceSize,
                                                  aclOpExecutor** executor);
aclnnStatus aclnnForeachAddListV2(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                                  aclrtStream stream);

/* Header: aclnn_foreach_add_list.h */
aclnnStatus aclnnForeachAddListGetWorkspaceSize(const aclTensorList* xs, const aclTensorList* ys,
                                                const aclTensor* alpha, const aclTensorList* out,
                                                uint64_t* workspaceSize, aclOpExecutor** executor);
aclnnStatus aclnnForeachAddList(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                                aclrtStream stream);

/* Header: aclnn_foreach_addcmul_scalar_v2.h */
aclnnStatus aclnnForeachAddcmulScalarV2GetWorkspaceSize(
    const aclTensorList* xs, const aclTensorList* as, const aclTensorList* bs,
    const aclScalar* value, const aclTensorList* out, uint64_t* workspaceSize,
    aclOpExecutor** executor);
aclnnStatus aclnnForeachAddcmulScalarV2(void* workspace, uint64_t workspaceSize,
                                        aclOpExecutor* executor, aclrtStream stream);

/* Header: aclnn_foreach_addcmul_scalar.h */
aclnnStatus aclnnForeachAddcmulScalarGetWorkspaceSize(
    const aclTensorList* xs, const aclTensorList* as, const aclTensorList* bs,
    const aclTensor* value, const aclTensorList* out, uint64_t* workspaceSize,
    aclOpExecutor** executor);
aclnnStatus aclnnForeachAddcmulScalar(void* workspace, uint64_t workspaceSize,
                                      aclOpExecutor* executor, aclrtStream stream);

/* Header: aclnn_foreach_addcdiv_scalar_v2.h */
aclnnStatus aclnnForeachAddcdivScalarV2GetWorkspaceSize(
    const aclTensorList* xs, const aclTensorList* as, const aclTensorList* bs,
    const aclScalar* value, const aclTensorList* out, uint64_t* workspaceSize,
    aclOpExecutor** executor);
aclnnStatus aclnnForeachAddcdivScalarV2(void* workspace, uint64_t workspaceSize,
                                        aclOpExecutor* executor, aclrtStream stream);

/* Header: aclnn_foreach_addcdiv_scalar_list.h */
aclnnStatus aclnnForeachAddcdivScalarListGetWorkspaceSize(
    const aclTensorList* xs, const aclTensorList* as, const aclTensorList* bs,
    const aclTensor* value, const aclTensorList* out, uint64_t* workspaceSize,
    aclOpExecutor** executor);
aclnnStatus aclnnForeachAddcdivScalarList(void* workspace, uint64_t workspaceSize,
                                          aclOpExecutor* executor, aclrtStream stream);

/* Header: aclnn_foreach_sqrt.h */
aclnnStatus aclnnForeachSqrtGetWorkspaceSize(const aclTensorList* xs, const aclTensorList* out,
                                             uint64_t* workspaceSize, aclOpExecutor** executor);
aclnnStatus aclnnForeachSqrt(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                             aclrtStream stream);

/* Header: aclnn_foreach_zero_inplace.h */
aclnnStatus aclnnForeachZeroInplaceGetWorkspaceSize(const aclTensorList* xs,
                                                    uint64_t* workspaceSize,
                                                    aclOpExecutor** executor);
aclnnStatus aclnnForeachZeroInplace(void* workspace, uint64_t workspaceSize,
                                    aclOpExecutor* executor, aclrtStream stream);

/* Header: aclnn_foreach_lerp_scalar.h */
aclnnStatus aclnnForeachLerpScalarGetWorkspaceSize(const aclTensorList* xs, const aclTensorList* ys,
                                                   const aclScalar* weight,
                                                   const aclTensorList* out,
                                                   uint64_t* workspaceSize,
                                                   aclOpExecutor** executor);
aclnnStatus aclnnForeachLerpScalar(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                                   aclrtStream stream);

/* Header: aclnn_foreach_non_finite_check_and_unscale.h */
aclnnStatus aclnnForeachNonFiniteCheckAndUnscaleGetWorkspaceSize(const aclTensorList* grads,
                                                                 const aclTensor* foundInf,
                                                                 const aclTensor* invScale,
                                                                 uint64_t* workspaceSize,
                                                                 aclOpExecutor** executor);
aclnnStatus aclnnForeachNonFiniteCheckAndUnscale(void* workspace, uint64_t workspaceSize,
                                                 aclOpExecutor* executor, aclrtStream stream);

/* Header: aclnn_amp_update_scale.h */
aclnnStatus aclnnAmpUpdateScaleGetWorkspaceSize(const aclTensor* scale, const aclTensor* tracker,
                                                const aclTensor* foundInf, double growth,
                                                double backoff, int64_t interval,
                                                const aclTensor* newScale,
                                                const aclTensor* newTracker,
                                                uint64_t* workspaceSize, aclOpExecutor** executor);
aclnnStatus aclnnAmpUpdateScale(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                                aclrtStream stream);

/* Header: aclnn_swi_glu.h */
aclnnStatus aclnnSwiGluGetWorkspaceSize(const aclTensor* x, int64_t dim, const aclTensor* out,
                                        uint64_t* workspaceSize, aclOpExecutor** executor);
aclnnStatus aclnnSwiGlu(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                        aclrtStream stream);

/* Header: aclnn_swi_glu_grad.h */
aclnnStatus aclnnSwiGluGradGetWorkspaceSize(const aclTensor* dy, const aclTensor* x, int64_t dim,
                                            const aclTensor* dx, uint64_t* workspaceSize,
                                            aclOpExecutor** executor);
aclnnStatus aclnnSwiGluGrad(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                            aclrtStream stream);

/* Header: aclnn_geglu.h */
aclnnStatus aclnnGeGluV3GetWorkspaceSize(const aclTensor* x, int64_t dim, int64_t approximate,
                                         bool activateLeft, const aclTensor* out,
                                         const aclTensor* geluOut, uint64_t* workspaceSize,
                                         aclOpExecutor** executor);
aclnnStatus aclnnGeGluV3(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                         aclrtStream stream);

/* Header: aclnn_rotary_position_embedding.h */
aclnnStatus aclnnRotaryPositionEmbeddingGetWorkspaceSize(const aclTensor* x, const aclTensor* cos,
                                                         const aclTensor* sin, int64_t mode,
                                                         const aclTensor* out,
                                                         uint64_t* workspaceSize,
                                                         aclOpExecutor** executor);
aclnnStatus aclnnRotaryPositionEmbedding(void* workspace, uint64_t workspaceSize,
                                         aclOpExecutor* executor, aclrtStream stream);

/* Header: aclnn_rotary_position_embedding_grad.h */
aclnnStatus aclnnRotaryPositionEmbeddingGradGetWorkspaceSize(
    const aclTensor* dy, const aclTensor* cos, const aclTensor* sin, const aclTensor* x,
    int64_t mode, const aclTensor* dx, const aclTensor* dcos, const aclTensor* dsin,
    uint64_t* workspaceSize, aclOpExecutor** executor);
aclnnStatus aclnnRotaryPositionEmbeddingGrad(void* workspace, uint64_t workspaceSize,
                                             aclOpExecutor* executor, aclrtStream stream);

#ifdef __cplusplus
}
#endif

#endif /* OPSNN_ELEMENTWISE_H_ */
