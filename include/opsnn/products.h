/* Matrix products and what is built on them; docs/operators.md gives each formula and constraint.
 */
#ifndef OPSNN_PRODUCTS_H_
#define OPSNN_PRODUCTS_H_

#include "aclnn/aclnn_base.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Header: aclnn_matmul.h */
aclnnStatus aclnnMatmulGetWorkspaceSize(const aclTensor* a, const aclTensor* b,
                                        const aclTensor* out, int8_t cubeMathType,
                                        uint64_t* workspaceSize, aclOpExecutor** executor);
aclnnStatus aclnnMatmul(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                        aclrtStream stream);

/* Header: aclnn_mm.h */
aclnnStatus aclnnMmGetWorkspaceSize(const aclTensor* a, const aclTensor* b, const aclTensor* out,
                                    int8_t cubeMathType, uint64_t* workspaceSize,
                                    aclOpExecutor** executor);
aclnnStatus aclnnMm(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                    aclrtStream stream);

/* Header: aclnn_batch_matmul.h */
aclnnStatus aclnnBatchMatMulGetWorkspaceSize(const aclTensor* a, const aclTensor* b,
                                             const aclTensor* out, int8_t cubeMathType,
                                             uint64_t* workspaceSize, aclOpExecutor** executor);
aclnnStatus aclnnBatchMatMul(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                             aclrtStream stream);

/* Header: aclnn_mv.h */
aclnnStatus aclnnMvGetWorkspaceSize(const aclTensor* a, const aclTensor* b, const aclTensor* out,
                                    int8_t cubeMathType, uint64_t* workspaceSize,
                                    aclOpExecutor** executor);
aclnnStatus aclnnMv(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                    aclrtStream stream);

/* Header: aclnn_addmm.h */
aclnnStatus aclnnAddmmGetWorkspaceSize(const aclTensor* c, const aclTensor* a, const aclTensor* b,
                                       const aclScalar* beta, const aclScalar* alpha,
                                       const aclTensor* out, int8_t cubeMathType,
                                       uint64_t* workspaceSize, aclOpExecutor** executor);
aclnnStatus aclnnAddmm(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                       aclrtStream stream);
aclnnStatus aclnnInplaceAddmmGetWorkspaceSize(const aclTensor* c, const aclTensor* a,
                                              const aclTensor* b, const aclScalar* beta,
                                              const aclScalar* alpha, int8_t cubeMathType,
                                              uint64_t* workspaceSize, aclOpExecutor** executor);
aclnnStatus aclnnInplaceAddmm(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                              aclrtStream stream);

/* Header: aclnn_baddbmm.h */
aclnnStatus aclnnBaddbmmGetWorkspaceSize(const aclTensor* c, const aclTensor* a, const aclTensor* b,
                                         const aclScalar* beta, const aclScalar* alpha,
                                         const aclTensor* out, int8_t cubeMathType,
                                         uint64_t* workspaceSize, aclOpExecutor** executor);
aclnnStatus aclnnBaddbmm(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                         aclrtStream stream);

/* Header: aclnn_gemm.h, level2/aclnn_gemm.h */
aclnnStatus aclnnGemmGetWorkspaceSize(const aclTensor* a, const aclTensor* b, const aclTensor* c,
                                      float alpha, float beta, int64_t transA, int64_t transB,
                                      const aclTensor* out, int8_t cubeMathType,
                                      uint64_t* workspaceSize, aclOpExecutor** executor);
aclnnStatus aclnnGemm(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                      aclrtStream stream);

#ifdef __cplusplus
}
#endif

#endif /* OPSNN_PRODUCTS_H_ */
