/* Softmax, the norms and the classification losses; docs/operators.md gives each formula and
 * constraint. The build makes a forwarding header for each "Header:" line. */
#ifndef OPSNN_NORMALIZATION_H_
#define OPSNN_NORMALIZATION_H_

#include "aclnn/aclnn_base.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Header: aclnn_softmax.h */
aclnnStatus aclnnSoftmaxGetWorkspaceSize(const aclTensor* x, int64_t dim, const aclTensor* out,
                                         uint64_t* workspaceSize, aclOpExecutor** executor);
aclnnStatus aclnnSoftmax(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                         aclrtStream stream);

/* Header: aclnn_logsoftmax.h */
aclnnStatus aclnnLogSoftmaxGetWorkspaceSize(const aclTensor* x, int64_t dim, const aclTensor* out,
                                            uint64_t* workspaceSize, aclOpExecutor** executor);
aclnnStatus aclnnLogSoftmax(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                            aclrtStream stream);

/* Header: aclnn_softmax_backward.h */
aclnnStatus aclnnSoftmaxBackwardGetWorkspaceSize(const aclTensor* dy, const aclTensor* y,
                                                 int64_t dim, const aclTensor* dx,
                                                 uint64_t* workspaceSize, aclOpExecutor** executor);
aclnnStatus aclnnSoftmaxBackward(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                                 aclrtStream stream);

/* Header: aclnn_logsoftmax_backward.h */
aclnnStatus aclnnLogSoftmaxBackwardGetWorkspaceSize(const aclTensor* dy, const aclTensor* y,
                                                    int64_t dim, const aclTensor* dx,
                                                    uint64_t* workspaceSize,
                                                    aclOpExecutor** executor);
aclnnStatus aclnnLogSoftmaxBackward(void* workspace, uint64_t workspaceSize,
                                    aclOpExecutor* executor, aclrtStream stream);

/* Header: aclnn_layer_norm.h */
aclnnStatus aclnnLayerNormGetWorkspaceSize(const aclTensor* x, const aclIntArray* shape,
                                           const aclTensor* weight, const aclTensor* bias,
                                           double eps, const aclTensor* out, const aclTensor* mean,
                                           const aclTensor* rstd, uint64_t* workspaceSize,
                                           aclOpExecutor** executor);
aclnnStatus aclnnLayerNorm(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                           aclrtStream stream);

/* Header: aclnn_layer_norm_backward.h */
aclnnStatus aclnnLayerNormBackwardGetWorkspaceSize(const aclTensor* dy, const aclTensor* x,
                                                   const aclIntArray* shape, const aclTensor* mean,
                                                   const aclTensor* rstd, const aclTensor* weight,
                                                   const aclTensor* bias, const aclBoolArray* mask,
                                                   const aclTensor* dx, const aclTensor* dweight,
                                                   const aclTensor* dbias, uint64_t* workspaceSize,
                                                   aclOpExecutor** executor);
aclnnStatus aclnnLayerNormBackward(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                                   aclrtStream stream);

/* Header: aclnn_rms_norm.h */
aclnnStatus aclnnRmsNormGetWorkspaceSize(const aclTensor* x, const aclTensor* gamma, double eps,
                                         const aclTensor* out, const aclTensor* rstd,
                                         uint64_t* workspaceSize, aclOpExecutor** executor);
aclnnStatus aclnnRmsNorm(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                         aclrtStream stream);

/* Header: aclnn_rms_norm_grad.h */
aclnnStatus aclnnRmsNormGradGetWorkspaceSize(const aclTensor* dy, const aclTensor* x,
                                             const aclTensor* rstd, const aclTensor* gamma,
                                             const aclTensor* dx, const aclTensor* dgamma,
                                             uint64_t* workspaceSize, aclOpExecutor** executor);
aclnnStatus aclnnRmsNormGrad(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                             aclrtStream stream);

/* Header: aclnn_add_rms_norm.h */
aclnnStatus aclnnAddRmsNormGetWorkspaceSize(const aclTensor* a, const aclTensor* b,
                                            const aclTensor* gamma, double eps,
                                            const aclTensor* out, const aclTensor* rstd,
                                            const aclTensor* sum, uint64_t* workspaceSize,
                                            aclOpExecutor** executor);
aclnnStatus aclnnAddRmsNorm(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                            aclrtStream stream);

/* Header: aclnn_batch_norm.h */
aclnnStatus aclnnBatchNormGetWorkspaceSize(const aclTensor* x, const aclTensor* weight,
                                           const aclTensor* bias, const aclTensor* runningMean,
                                           const aclTensor* runningVar, bool training,
                                           double momentum, double eps, const aclTensor* out,
                                           const aclTensor* saveMean, const aclTensor* saveVar,
                                           uint64_t* workspaceSize, aclOpExecutor** executor);
aclnnStatus aclnnBatchNorm(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                           aclrtStream stream);

/* Header: aclnn_batch_norm_backward.h */
aclnnStatus aclnnBatchNormBackwardGetWorkspaceSize(
    const aclTensor* dy, const aclTensor* x, const aclTensor* weight, const aclTensor* runningMean,
    const aclTensor* runningVar, const aclTensor* saveMean, const aclTensor* saveVar, bool training,
    double eps, const aclBoolArray* mask, const aclTensor* dx, const aclTensor* dweight,
    const aclTensor* dbias, uint64_t* workspaceSize, aclOpExecutor** executor);
aclnnStatus aclnnBatchNormBackward(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                                   aclrtStream stream);

/* Header: aclnn_group_norm.h */
aclnnStatus aclnnGroupNormGetWorkspaceSize(const aclTensor* x, const aclTensor* weight,
                                           const aclTensor* bias, int64_t N, int64_t C, int64_t HxW,
                                           int64_t groups, double eps, const aclTensor* out,
                                           const aclTensor* mean, const aclTensor* rstd,
                                           uint64_t* workspaceSize, aclOpExecutor** executor);
aclnnStatus aclnnGroupNorm(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                           aclrtStream stream);

/* Header: aclnn_group_norm_backward.h */
aclnnStatus aclnnGroupNormBackwardGetWorkspaceSize(
    const aclTensor* dy, const aclTensor* x, const aclTensor* mean, const aclTensor* rstd,
    const aclTensor* weight, int64_t N, int64_t C, int64_t HxW, int64_t groups,
    const aclBoolArray* mask, const aclTensor* dx, const aclTensor* dweight, const aclTensor* dbias,
    uint64_t* workspaceSize, aclOpExecutor** executor);
aclnnStatus aclnnGroupNormBackward(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                                   aclrtStream stream);

/* Header: aclnn_nll_loss.h */
aclnnStatus aclnnNLLLossGetWorkspaceSize(const aclTensor* logProb, const aclTensor* target,
                                         const aclTensor* weight, int64_t reduction,
                                         int64_t ignoreIndex, const aclTensor* out,
                                         const aclTensor* totalWeight, uint64_t* workspaceSize,
                                         aclOpExecutor** executor);
aclnnStatus aclnnNLLLoss(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                         aclrtStream stream);

/* Header: aclnn_nll_loss_backward.h */
aclnnStatus aclnnNLLLossBackwardGetWorkspaceSize(const aclTensor* dy, const aclTensor* logProb,
                                                 const aclTensor* target, const aclTensor* weight,
                                                 int64_t reduction, int64_t ignoreIndex,
                                                 const aclTensor* totalWeight, const aclTensor* dx,
                                                 uint64_t* workspaceSize, aclOpExecutor** executor);
aclnnStatus aclnnNLLLossBackward(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                                 aclrtStream stream);

/* Header: aclnn_cross_entropy_loss.h */
aclnnStatus aclnnCrossEntropyLossGetWorkspaceSize(const aclTensor* logits, const aclTensor* target,
                                                  const aclTensor* weight, const char* reduction,
                                                  int64_t ignoreIndex, double smoothing,
                                                  double zScale, bool wantZ, const aclTensor* loss,
                                                  const aclTensor* logProb, const aclTensor* zLoss,
                                                  const aclTensor* lse, uint64_t* workspaceSize,
                                                  aclOpExecutor** executor);
aclnnStatus aclnnCrossEntropyLoss(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                                  aclrtStream stream);

/* Header: aclnn_cross_entropy_loss_grad.h */
aclnnStatus aclnnCrossEntropyLossGradGetWorkspaceSize(
    const aclTensor* dy, const aclTensor* logProb, const aclTensor* target, const aclTensor* weight,
    const aclTensor* dzLoss, const aclTensor* lse, const char* reduction, int64_t ignoreIndex,
    double smoothing, double zScale, const aclTensor* dx, uint64_t* workspaceSize,
    aclOpExecutor** executor);
aclnnStatus aclnnCrossEntropyLossGrad(void* workspace, uint64_t workspaceSize,
                                      aclOpExecutor* executor, aclrtStream stream);

/* Header: aclnn_softmax_cross_entropy_with_logits.h */
aclnnStatus aclnnSoftmaxCrossEntropyWithLogitsGetWorkspaceSize(
    const aclTensor* logits, const aclTensor* labels, const aclTensor* loss, const aclTensor* grad,
    uint64_t* workspaceSize, aclOpExecutor** executor);
aclnnStatus aclnnSoftmaxCrossEntropyWithLogits(void* workspace, uint64_t workspaceSize,
                                               aclOpExecutor* executor, aclrtStream stream);

#ifdef __cplusplus
}
#endif

#endif /* OPSNN_NORMALIZATION_H_ */
