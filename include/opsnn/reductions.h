/* Reductions, running sums, sorting and elementwise losses; docs/operators.md gives each formula
 * and constraint. */
#ifndef OPSNN_REDUCTIONS_H_
#define OPSNN_REDUCTIONS_H_

#include "aclnn/aclnn_base.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Header: aclnn_reduce_sum.h */
aclnnStatus aclnnReduceSumGetWorkspaceSize(const aclTensor* x, const aclIntArray* dims,
                                           bool keepDim, aclDataType dtype, const aclTensor* out,
                                           uint64_t* workspaceSize, aclOpExecutor** executor);
aclnnStatus aclnnReduceSum(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                           aclrtStream stream);

/* Header: aclnn_mean.h */
aclnnStatus aclnnMeanGetWorkspaceSize(const aclTensor* x, const aclIntArray* dims, bool keepDim,
                                      aclDataType dtype, const aclTensor* out,
                                      uint64_t* workspaceSize, aclOpExecutor** executor);
aclnnStatus aclnnMean(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                      aclrtStream stream);

/* Header: aclnn_amax.h */
aclnnStatus aclnnAmaxGetWorkspaceSize(const aclTensor* x, const aclIntArray* dims, bool keepDim,
                                      const aclTensor* out, uint64_t* workspaceSize,
                                      aclOpExecutor** executor);
aclnnStatus aclnnAmax(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                      aclrtStream stream);

/* Header: aclnn_max_dim.h */
aclnnStatus aclnnMaxDimGetWorkspaceSize(const aclTensor* x, int64_t dim, bool keepDim,
                                        const aclTensor* values, const aclTensor* indices,
                                        uint64_t* workspaceSize, aclOpExecutor** executor);
aclnnStatus aclnnMaxDim(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                        aclrtStream stream);

/* Header: aclnn_argmax.h */
aclnnStatus aclnnArgMaxGetWorkspaceSize(const aclTensor* x, int64_t dim, bool keepDim,
                                        const aclTensor* out, uint64_t* workspaceSize,
                                        aclOpExecutor** executor);
aclnnStatus aclnnArgMax(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                        aclrtStream stream);

/* Header: aclnn_norm.h */
aclnnStatus aclnnNormGetWorkspaceSize(const aclTensor* x, const aclScalar* p,
                                      const aclIntArray* dims, bool keepDim, const aclTensor* out,
                                      uint64_t* workspaceSize, aclOpExecutor** executor);
aclnnStatus aclnnNorm(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                      aclrtStream stream);

/* Header: aclnn_linalg_vector_norm.h */
aclnnStatus aclnnLinalgVectorNormGetWorkspaceSize(const aclTensor* x, const aclScalar* p,
                                                  const aclIntArray* dims, bool keepDim,
                                                  aclDataType dtype, const aclTensor* out,
                                                  uint64_t* workspaceSize,
                                                  aclOpExecutor** executor);
aclnnStatus aclnnLinalgVectorNorm(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                                  aclrtStream stream);

/* Header: aclnn_foreach_norm.h */
aclnnStatus aclnnForeachNormGetWorkspaceSize(const aclTensorList* xs, const aclScalar* p,
                                             const aclTensorList* out, uint64_t* workspaceSize,
                                             aclOpExecutor** executor);
aclnnStatus aclnnForeachNorm(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                             aclrtStream stream);

/* Header: aclnn_cumsum.h */
aclnnStatus aclnnCumsumGetWorkspaceSize(const aclTensor* x, int64_t dim, aclDataType dtype,
                                        const aclTensor* out, uint64_t* workspaceSize,
                                        aclOpExecutor** executor);
aclnnStatus aclnnCumsum(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                        aclrtStream stream);

/* Header: aclnn_topk.h */
aclnnStatus aclnnTopkGetWorkspaceSize(const aclTensor* x, int64_t k, int64_t dim, bool largest,
                                      bool sorted, const aclTensor* values,
                                      const aclTensor* indices, uint64_t* workspaceSize,
                                      aclOpExecutor** executor);
aclnnStatus aclnnTopk(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                      aclrtStream stream);

/* Header: aclnn_argsort.h */
aclnnStatus aclnnArgsortGetWorkspaceSize(const aclTensor* x, int64_t dim, bool descending,
                                         const aclTensor* out, uint64_t* workspaceSize,
                                         aclOpExecutor** executor);
aclnnStatus aclnnArgsort(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                         aclrtStream stream);

/* Header: aclnn_mse_loss.h */
aclnnStatus aclnnMseLossGetWorkspaceSize(const aclTensor* x, const aclTensor* target,
                                         int64_t reduction, const aclTensor* out,
                                         uint64_t* workspaceSize, aclOpExecutor** executor);
aclnnStatus aclnnMseLoss(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                         aclrtStream stream);

/* Header: aclnn_binary_cross_entropy_with_logits.h */
aclnnStatus aclnnBinaryCrossEntropyWithLogitsGetWorkspaceSize(
    const aclTensor* x, const aclTensor* target, const aclTensor* weight,
    const aclTensor* posWeight, int64_t reduction, const aclTensor* out, uint64_t* workspaceSize,
    aclOpExecutor** executor);
aclnnStatus aclnnBinaryCrossEntropyWithLogits(void* workspace, uint64_t workspaceSize,
                                              aclOpExecutor* executor, aclrtStream stream);

#ifdef __cplusplus
}
#endif

#endif /* OPSNN_REDUCTIONS_H_ */
