// The C entry points of opsnn/normalization.h.
#include "opsnn/normalization.h"

#include "api/aclnn/entry.h"
#include "ops/normalization/list.h"

using namespace opsnn;

aclnnStatus aclnnSoftmaxGetWorkspaceSize(const aclTensor* x, int64_t dim, const aclTensor* out,
                                         uint64_t* workspaceSize, aclOpExecutor** executor) {
  return Plan<ops::Softmax>(workspaceSize, executor, x, dim, out);
}

aclnnStatus aclnnSoftmax(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                         aclrtStream stream) {
  return Run<ops::Softmax>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnLogSoftmaxGetWorkspaceSize(const aclTensor* x, int64_t dim, const aclTensor* out,
                                            uint64_t* workspaceSize, aclOpExecutor** executor) {
  return Plan<ops::LogSoftmax>(workspaceSize, executor, x, dim, out);
}

aclnnStatus aclnnLogSoftmax(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                            aclrtStream stream) {
  return Run<ops::LogSoftmax>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnSoftmaxBackwardGetWorkspaceSize(const aclTensor* dy, const aclTensor* y,
                                                 int64_t dim, const aclTensor* dx,
                                                 uint64_t* workspaceSize,
                                                 aclOpExecutor** executor) {
  return Plan<ops::SoftmaxBackward>(workspaceSize, executor, dy, y, dim, dx);
}

aclnnStatus aclnnSoftmaxBackward(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                                 aclrtStream stream) {
  return Run<ops::SoftmaxBackward>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnLogSoftmaxBackwardGetWorkspaceSize(const aclTensor* dy, const aclTensor* y,
                                                    int64_t dim, const aclTensor* dx,
                                                    uint64_t* workspaceSize,
                                                    aclOpExecutor** executor) {
  return Plan<ops::LogSoftmaxBackward>(workspaceSize, executor, dy, y, dim, dx);
}

aclnnStatus aclnnLogSoftmaxBackward(void* workspace, uint64_t workspaceSize,
                                    aclOpExecutor* executor, aclrtStream stream) {
  return Run<ops::LogSoftmaxBackward>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnLayerNormGetWorkspaceSize(const aclTensor* x, const aclIntArray* shape,
                                           const aclTensor* weight, const aclTensor* bias,
                                           double eps, const aclTensor* out, const aclTensor* mean,
                                           const aclTensor* rstd, uint64_t* workspaceSize,
                                           aclOpExecutor** executor) {
  return Plan<ops::LayerNorm>(workspaceSize, executor, x, shape, weight, bias, eps, out, mean,
                              rstd);
}

aclnnStatus aclnnLayerNorm(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                           aclrtStream stream) {
  return Run<ops::LayerNorm>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnLayerNormBackwardGetWorkspaceSize(const aclTensor* dy, const aclTensor* x,
                                                   const aclIntArray* shape, const aclTensor* mean,
                                                   const aclTensor* rstd, const aclTensor* weight,
                                                   const aclTensor* bias, const aclBoolArray* mask,
                                                   const aclTensor* dx, const aclTensor* dweight,
                                                   const aclTensor* dbias, uint64_t* workspaceSize,
                                                   aclOpExecutor** executor) {
  return Plan<ops::LayerNormBackward>(workspaceSize, executor, dy, x, shape, mean, rstd, weight,
                                      bias, mask, dx, dweight, dbias);
}

aclnnStatus aclnnLayerNormBackward(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                                   aclrtStream stream) {
  return Run<ops::LayerNormBackward>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnRmsNormGetWorkspaceSize(const aclTensor* x, const aclTensor* gamma, double eps,
                                         const aclTensor* out, const aclTensor* rstd,
                                         uint64_t* workspaceSize, aclOpExecutor** executor) {
  return Plan<ops::RmsNorm>(workspaceSize, executor, x, gamma, eps, out, rstd);
}

aclnnStatus aclnnRmsNorm(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                         aclrtStream stream) {
  return Run<ops::RmsNorm>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnRmsNormGradGetWorkspaceSize(const aclTensor* dy, const aclTensor* x,
                                             const aclTensor* rstd, const aclTensor* gamma,
                                             const aclTensor* dx, const aclTensor* dgamma,
                                             uint64_t* workspaceSize, aclOpExecutor** executor) {
  return Plan<ops::RmsNormGrad>(workspaceSize, executor, dy, x, rstd, gamma, dx, dgamma);
}

aclnnStatus aclnnRmsNormGrad(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                             aclrtStream stream) {
  return Run<ops::RmsNormGrad>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnAddRmsNormGetWorkspaceSize(const aclTensor* a, const aclTensor* b,
                                            const aclTensor* gamma, double eps,
                                            const aclTensor* out, const aclTensor* rstd,
                                            const aclTensor* sum, uint64_t* workspaceSize,
                                            aclOpExecutor** executor) {
  return Plan<ops::AddRmsNorm>(workspaceSize, executor, a, b, gamma, eps, out, rstd, sum);
}

aclnnStatus aclnnAddRmsNorm(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                            aclrtStream stream) {
  return Run<ops::AddRmsNorm>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnBatchNormGetWorkspaceSize(const aclTensor* x, const aclTensor* weight,
                                           const aclTensor* bias, const aclTensor* runningMean,
                                           const aclTensor* runningVar, bool training,
                                           double momentum, double eps, const aclTensor* out,
                                           const aclTensor* saveMean, const aclTensor* saveVar,
                                           uint64_t* workspaceSize, aclOpExecutor** executor) {
  return Plan<ops::BatchNorm>(workspaceSize, executor, x, weight, bias, runningMean, runningVar,
                              training, momentum, eps, out, saveMean, saveVar);
}

aclnnStatus aclnnBatchNorm(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                           aclrtStream stream) {
  return Run<ops::BatchNorm>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnBatchNormBackwardGetWorkspaceSize(
    const aclTensor* dy, const aclTensor* x, const aclTensor* weight, const aclTensor* runningMean,
    const aclTensor* runningVar, const aclTensor* saveMean, const aclTensor* saveVar, bool training,
    double eps, const aclBoolArray* mask, const aclTensor* dx, const aclTensor* dweight,
    const aclTensor* dbias, uint64_t* workspaceSize, aclOpExecutor** executor) {
  return Plan<ops::BatchNormBackward>(workspaceSize, executor, dy, x, weight, runningMean,
                                      runningVar, saveMean, saveVar, training, eps, mask, dx,
                                      dweight, dbias);
}

aclnnStatus aclnnBatchNormBackward(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                                   aclrtStream stream) {
  return Run<ops::BatchNormBackward>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnGroupNormGetWorkspaceSize(const aclTensor* x, const aclTensor* weight,
                                           const aclTensor* bias, int64_t N, int64_t C, int64_t HxW,
                                           int64_t groups, double eps, const aclTensor* out,
                                           const aclTensor* mean, const aclTensor* rstd,
                                           uint64_t* workspaceSize, aclOpExecutor** executor) {
  return Plan<ops::GroupNorm>(workspaceSize, executor, x, weight, bias, N, C, HxW,
                              LowerHalf(groups), eps, out, mean, rstd);
}

aclnnStatus aclnnGroupNorm(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                           aclrtStream stream) {
  return Run<ops::GroupNorm>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnGroupNormBackwardGetWorkspaceSize(
    const aclTensor* dy, const aclTensor* x, const aclTensor* mean, const aclTensor* rstd,
    const aclTensor* weight, int64_t N, int64_t C, int64_t HxW, int64_t groups,
    const aclBoolArray* mask, const aclTensor* dx, const aclTensor* dweight, const aclTensor* dbias,
    uint64_t* workspaceSize, aclOpExecutor** executor) {
  return Plan<ops::GroupNormBackward>(workspaceSize, executor, dy, x, mean, rstd, weight, N, C, HxW,
                                      groups, mask, dx, dweight, dbias);
}

aclnnStatus aclnnGroupNormBackward(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                                   aclrtStream stream) {
  return Run<ops::GroupNormBackward>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnNLLLossGetWorkspaceSize(const aclTensor* logProb, const aclTensor* target,
                                         const aclTensor* weight, int64_t reduction,
                                         int64_t ignoreIndex, const aclTensor* out,
                                         const aclTensor* totalWeight, uint64_t* workspaceSize,
                                         aclOpExecutor** executor) {
  return Plan<ops::NLLLoss>(workspaceSize, executor, logProb, target, weight, reduction,
                            ignoreIndex, out, totalWeight);
}

aclnnStatus aclnnNLLLoss(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                         aclrtStream stream) {
  return Run<ops::NLLLoss>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnNLLLossBackwardGetWorkspaceSize(const aclTensor* dy, const aclTensor* logProb,
                                                 const aclTensor* target, const aclTensor* weight,
                                                 int64_t reduction, int64_t ignoreIndex,
                                                 const aclTensor* totalWeight, const aclTensor* dx,
                                                 uint64_t* workspaceSize,
                                                 aclOpExecutor** executor) {
  return Plan<ops::NLLLossBackward>(workspaceSize, executor, dy, logProb, target, weight, reduction,
                                    ignoreIndex, totalWeight, dx);
}

aclnnStatus aclnnNLLLossBackward(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                                 aclrtStream stream) {
  return Run<ops::NLLLossBackward>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnCrossEntropyLossGetWorkspaceSize(const aclTensor* logits, const aclTensor* target,
                                                  const aclTensor* weight, const char* reduction,
                                                  int64_t ignoreIndex, double smoothing,
                                                  double zScale, bool wantZ, const aclTensor* loss,
                                                  const aclTensor* logProb, const aclTensor* zLoss,
                                                  const aclTensor* lse, uint64_t* workspaceSize,
                                                  aclOpExecutor** executor) {
  return Plan<ops::CrossEntropyLoss>(workspaceSize, executor, logits, target, weight, reduction,
                                     ignoreIndex, smoothing, zScale, wantZ, loss, logProb, zLoss,
                                     lse);
}

aclnnStatus aclnnCrossEntropyLoss(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                                  aclrtStream stream) {
  return Run<ops::CrossEntropyLoss>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnCrossEntropyLossGradGetWorkspaceSize(
    const aclTensor* dy, const aclTensor* logProb, const aclTensor* target, const aclTensor* weight,
    const aclTensor* dzLoss, const aclTensor* lse, const char* reduction, int64_t ignoreIndex,
    double smoothing, double zScale, const aclTensor* dx, uint64_t* workspaceSize,
    aclOpExecutor** executor) {
  return Plan<ops::CrossEntropyLossGrad>(workspaceSize, executor, dy, logProb, target, weight,
                                         dzLoss, lse, reduction, ignoreIndex, smoothing, zScale,
                                         dx);
}

aclnnStatus aclnnCrossEntropyLossGrad(void* workspace, uint64_t workspaceSize,
                                      aclOpExecutor* executor, aclrtStream stream) {
  return Run<ops::CrossEntropyLossGrad>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnSoftmaxCrossEntropyWithLogitsGetWorkspaceSize(
    const aclTensor* logits, const aclTensor* labels, const aclTensor* loss, const aclTensor* grad,
    uint64_t* workspaceSize, aclOpExecutor** executor) {
  return Plan<ops::SoftmaxCrossEntropyWithLogits>(workspaceSize, executor, logits, labels, loss,
                                                  grad);
}

aclnnStatus aclnnSoftmaxCrossEntropyWithLogits(void* workspace, uint64_t workspaceSize,
                                               aclOpExecutor* executor, aclrtStream stream) {
  return Run<ops::SoftmaxCrossEntropyWithLogits>(workspace, workspaceSize, executor, stream);
}
