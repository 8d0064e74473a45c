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

/* Header: aclnn_triangular_solve.h */
aclnnStatus aclnnTriangularSolveGetWorkspaceSize(const aclTensor* b, const aclTensor* a, bool upper,
                                                 bool transpose, bool unitDiagonal,
                                                 const aclTensor* x, const aclTensor* aCopy,
                                                 uint64_t* workspaceSize, aclOpExecutor** executor);
aclnnStatus aclnnTriangularSolve(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                                 aclrtStream stream);

/* Header: aclnn_fused_infer_attention_score_v2.h */
aclnnStatus aclnnFusedInferAttentionScoreV2GetWorkspaceSize(
    const aclTensor* q, const aclTensorList* k, const aclTensorList* v, const aclTensor* bias,
    const aclTensor* mask, const aclIntArray* qLens, const aclIntArray* kvLens,
    const aclTensor* deqScale1, const aclTensor* quantScale1, const aclTensor* deqScale2,
    const aclTensor* quantScale2, const aclTensor* quantOffset2, const aclTensor* antiScale,
    const aclTensor* antiOffset, const aclTensor* blockTable, const aclTensor* qPad,
    const aclTensor* kvPad, const aclTensor* kAntiScale, const aclTensor* kAntiOffset,
    const aclTensor* vAntiScale, const aclTensor* vAntiOffset, const aclTensor* kPrefix,
    const aclTensor* vPrefix, const aclIntArray* prefixLen, int64_t heads, double scale,
    int64_t preTokens, int64_t nextTokens, const char* layout, int64_t kvHeads, int64_t sparseMode,
    int64_t innerPrecise, int64_t blockSize, int64_t antiMode, bool wantLse, int64_t kAntiMode,
    int64_t vAntiMode, const aclTensor* out, const aclTensor* lse, uint64_t* workspaceSize,
    aclOpExecutor** executor);
aclnnStatus aclnnFusedInferAttentionScoreV2(void* workspace, uint64_t workspaceSize,
                                            aclOpExecutor* executor, aclrtStream stream);

/* Header: aclnn_weight_quant_batch_matmul_v2.h */
aclnnStatus aclnnWeightQuantBatchMatmulV2GetWorkspaceSize(
    const aclTensor* x, const aclTensor* w, const aclTensor* scale, const aclTensor* offset,
    const aclTensor* outScale, const aclTensor* outOffset, const aclTensor* bias, int64_t groupSize,
    const aclTensor* out, uint64_t* workspaceSize, aclOpExecutor** executor);
aclnnStatus aclnnWeightQuantBatchMatmulV2(void* workspace, uint64_t workspaceSize,
                                          aclOpExecutor* executor, aclrtStream stream);

/* Header: aclnn_trans_matmul_weight.h */
aclnnStatus aclnnTransMatmulWeightGetWorkspaceSize(const aclTensor* weight, uint64_t* workspaceSize,
                                                   aclOpExecutor** executor);
aclnnStatus aclnnTransMatmulWeight(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                                   aclrtStream stream);
/* The bytes that a weight takes once it is prepared. A single call, with no second phase. */
aclnnStatus aclnnCalculateMatmulWeightSizeV2(const aclIntArray* shape, aclDataType dtype,
                                             size_t* size);

#ifdef __cplusplus
}
#endif

#endif /* OPSNN_PRODUCTS_H_ */
