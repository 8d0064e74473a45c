// The C entry points of opsnn/optimizers.h.
#include "opsnn/optimizers.h"

#include "api/aclnn/entry.h"
#include "ops/optim/list.h"

using namespace opsnn;

aclnnStatus aclnnAdamApplyOneWithDecayGetWorkspaceSize(
    const aclTensor* input0, const aclTensor* input1, const aclTensor* input2,
    const aclTensor* input3, const aclTensor* input4, const aclTensor* mul0_x,
    const aclTensor* mul1_x, const aclTensor* mul2_x, const aclTensor* mul3_x,
    const aclTensor* mul4_x, const aclTensor* add2_y, const aclTensor* output0,
    const aclTensor* output1, const aclTensor* output2, uint64_t* workspaceSize,
    aclOpExecutor** executor) {
  return Plan<ops::AdamApplyOneWithDecay>(workspaceSize, executor, input0, input1, input2, input3,
                                          input4, mul0_x, mul1_x, mul2_x, mul3_x, mul4_x, add2_y,
                                          output0, output1, output2);
}

aclnnStatus aclnnAdamApplyOneWithDecay(void* workspace, uint64_t workspaceSize,
                                       aclOpExecutor* executor, aclrtStream stream) {
  return Run<ops::AdamApplyOneWithDecay>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnApplyCenteredRMSPropGetWorkspaceSize(
    const aclTensor* var, const aclTensor* mg, const aclTensor* ms, const aclTensor* mom,
    const aclTensor* lr, const aclTensor* rho, const aclTensor* momentum, const aclTensor* epsilon,
    const aclTensor* grad, const aclTensor* var_out, const aclTensor* mg_out,
    const aclTensor* ms_out, const aclTensor* mom_out, uint64_t* workspaceSize,
    aclOpExecutor** executor) {
  return Plan<ops::ApplyCenteredRMSProp>(workspaceSize, executor, var, mg, ms, mom, lr, rho,
                                         momentum, epsilon, grad, var_out, mg_out, ms_out, mom_out);
}

aclnnStatus aclnnApplyCenteredRMSProp(void* workspace, uint64_t workspaceSize,
                                      aclOpExecutor* executor, aclrtStream stream) {
  return Run<ops::ApplyCenteredRMSProp>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnApplyAdadeltaGetWorkspaceSize(const aclTensor* var, const aclTensor* accum,
                                               const aclTensor* accumUpdate, const aclScalar* lr,
                                               const aclScalar* rho, const aclScalar* epsilon,
                                               const aclTensor* grad, const aclTensor* varOut,
                                               const aclTensor* accumOut,
                                               const aclTensor* accumUpdateOut,
                                               uint64_t* workspaceSize, aclOpExecutor** executor) {
  return Plan<ops::ApplyAdadelta>(workspaceSize, executor, var, accum, accumUpdate, lr, rho,
                                  epsilon, grad, varOut, accumOut, accumUpdateOut);
}

aclnnStatus aclnnApplyAdadelta(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                               aclrtStream stream) {
  return Run<ops::ApplyAdadelta>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnFusedAdamGetWorkspaceSize(
    const aclTensorList* paramsRef, const aclTensorList* gradsRef, const aclTensorList* expAvgsRef,
    const aclTensorList* expAvgSqsRef, const aclTensorList* maxExpAvgSqsRef,
    const aclTensorList* stateSteps, const aclTensor* gradScaleOptional,
    const aclTensor* foundInfOptional, double lr, double beta1, double beta2, double weightDecay,
    double eps, bool amsgrad, bool maximize, uint64_t* workspaceSize, aclOpExecutor** executor) {
  return Plan<ops::FusedAdam>(workspaceSize, executor, paramsRef, gradsRef, expAvgsRef,
                              expAvgSqsRef, maxExpAvgSqsRef, stateSteps, gradScaleOptional,
                              foundInfOptional, lr, beta1, beta2, weightDecay, eps, amsgrad,
                              maximize);
}

aclnnStatus aclnnFusedAdam(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                           aclrtStream stream) {
  return Run<ops::FusedAdam>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnApplyAdamGetWorkspaceSize(const aclTensor* varRef, const aclTensor* mRef,
                                           const aclTensor* vRef, const aclTensor* beta1Power,
                                           const aclTensor* beta2Power, const aclTensor* lr,
                                           const aclTensor* beta1, const aclTensor* beta2,
                                           const aclTensor* eps, const aclTensor* grad,
                                           bool useLocking, bool useNesterov,
                                           uint64_t* workspaceSize, aclOpExecutor** executor) {
  return Plan<ops::ApplyAdam>(workspaceSize, executor, varRef, mRef, vRef, beta1Power, beta2Power,
                              lr, beta1, beta2, eps, grad, useLocking, useNesterov);
}

aclnnStatus aclnnApplyAdam(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                           aclrtStream stream) {
  return Run<ops::ApplyAdam>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnApplyAdamWGetWorkspaceSize(const aclTensor* varRef, const aclTensor* mRef,
                                            const aclTensor* vRef, const aclTensor* beta1Power,
                                            const aclTensor* beta2Power, const aclTensor* lr,
                                            const aclTensor* weightDecay, const aclTensor* beta1,
                                            const aclTensor* beta2, const aclTensor* eps,
                                            const aclTensor* grad, const aclTensor* vMaxRef,
                                            bool amsgrad, bool maximize, uint64_t* workspaceSize,
                                            aclOpExecutor** executor) {
  return Plan<ops::ApplyAdamW>(workspaceSize, executor, varRef, mRef, vRef, beta1Power, beta2Power,
                               lr, weightDecay, beta1, beta2, eps, grad, vMaxRef, amsgrad,
                               maximize);
}

aclnnStatus aclnnApplyAdamW(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                            aclrtStream stream) {
  return Run<ops::ApplyAdamW>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnApplyAdamWV2GetWorkspaceSize(const aclTensor* varRef, const aclTensor* mRef,
                                              const aclTensor* vRef, const aclTensor* vMaxRef,
                                              const aclTensor* grad, const aclTensor* step,
                                              float lr, float beta1, float beta2, float weightDecay,
                                              float eps, bool amsgrad, bool maximize,
                                              uint64_t* workspaceSize, aclOpExecutor** executor) {
  return Plan<ops::ApplyAdamWV2>(workspaceSize, executor, varRef, mRef, vRef, vMaxRef, grad, step,
                                 lr, beta1, beta2, weightDecay, eps, amsgrad, maximize);
}

aclnnStatus aclnnApplyAdamWV2(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                              aclrtStream stream) {
  return Run<ops::ApplyAdamWV2>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnFusedSgdGetWorkspaceSize(const aclTensorList* paramsRef,
                                          const aclTensorList* gradsRef,
                                          const aclTensorList* momentumBuffersRef,
                                          const aclTensor* gradScaleOptional, float weightDecay,
                                          float momentum, float lr, float dampening, bool nesterov,
                                          bool maximize, bool isFirstStep, uint64_t* workspaceSize,
                                          aclOpExecutor** executor) {
  return Plan<ops::FusedSgd>(workspaceSize, executor, paramsRef, gradsRef, momentumBuffersRef,
                             gradScaleOptional, weightDecay, momentum, lr, dampening, nesterov,
                             maximize, isFirstStep);
}

aclnnStatus aclnnFusedSgd(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                          aclrtStream stream) {
  return Run<ops::FusedSgd>(workspace, workspaceSize, executor, stream);
}

aclnnStatus opsnnAdamStepGetWorkspaceSize(
    const aclTensorList* paramsRef, const aclTensorList* gradsRef, const aclTensorList* expAvgsRef,
    const aclTensorList* expAvgSqsRef, const aclTensorList* maxExpAvgSqsRef,
    const aclTensorList* stepsRef, const aclTensor* gradScaleOptional,
    const aclTensor* foundInfOptional, double lr, double beta1, double beta2, double eps,
    double weightDecay, double decoupledWeightDecay, bool amsgrad, bool maximize,
    uint64_t* workspaceSize, aclOpExecutor** executor) {
  return Plan<ops::AdamStep>(workspaceSize, executor, paramsRef, gradsRef, expAvgsRef, expAvgSqsRef,
                             maxExpAvgSqsRef, stepsRef, gradScaleOptional, foundInfOptional, lr,
                             beta1, beta2, eps, weightDecay, decoupledWeightDecay, amsgrad,
                             maximize);
}

aclnnStatus opsnnAdamStep(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                          aclrtStream stream) {
  return Run<ops::AdamStep>(workspace, workspaceSize, executor, stream);
}

aclnnStatus opsnnRMSpropStepGetWorkspaceSize(
    const aclTensorList* paramsRef, const aclTensorList* gradsRef,
    const aclTensorList* squareAvgsRef, const aclTensorList* gradAvgsRef,
    const aclTensorList* momentumBuffersRef, const aclTensorList* stepsRef,
    const aclTensor* gradScaleOptional, const aclTensor* foundInfOptional, double lr, double alpha,
    double eps, double weightDecay, double momentum, bool centered, bool maximize,
    uint64_t* workspaceSize, aclOpExecutor** executor) {
  return Plan<ops::RMSpropStep>(workspaceSize, executor, paramsRef, gradsRef, squareAvgsRef,
                                gradAvgsRef, momentumBuffersRef, stepsRef, gradScaleOptional,
                                foundInfOptional, lr, alpha, eps, weightDecay, momentum, centered,
                                maximize);
}

aclnnStatus opsnnRMSpropStep(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                             aclrtStream stream) {
  return Run<ops::RMSpropStep>(workspace, workspaceSize, executor, stream);
}

aclnnStatus opsnnAdadeltaStepGetWorkspaceSize(
    const aclTensorList* paramsRef, const aclTensorList* gradsRef,
    const aclTensorList* squareAvgsRef, const aclTensorList* accDeltasRef,
    const aclTensorList* stepsRef, const aclTensor* gradScaleOptional,
    const aclTensor* foundInfOptional, double lr, double rho, double eps, double weightDecay,
    bool maximize, uint64_t* workspaceSize, aclOpExecutor** executor) {
  return Plan<ops::AdadeltaStep>(workspaceSize, executor, paramsRef, gradsRef, squareAvgsRef,
                                 accDeltasRef, stepsRef, gradScaleOptional, foundInfOptional, lr,
                                 rho, eps, weightDecay, maximize);
}

aclnnStatus opsnnAdadeltaStep(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                              aclrtStream stream) {
  return Run<ops::AdadeltaStep>(workspace, workspaceSize, executor, stream);
}

aclnnStatus opsnnSgdStepGetWorkspaceSize(
    const aclTensorList* paramsRef, const aclTensorList* gradsRef,
    const aclTensorList* momentumBuffersRef, const aclTensorList* stepsRef,
    const aclTensor* gradScaleOptional, const aclTensor* foundInfOptional, double lr,
    double momentum, double dampening, double weightDecay, bool nesterov, bool maximize,
    uint64_t* workspaceSize, aclOpExecutor** executor) {
  return Plan<ops::SgdStep>(workspaceSize, executor, paramsRef, gradsRef, momentumBuffersRef,
                            stepsRef, gradScaleOptional, foundInfOptional, lr, momentum, dampening,
                            weightDecay, nesterov, maximize);
}

aclnnStatus opsnnSgdStep(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                         aclrtStream stream) {
  return Run<ops::SgdStep>(workspace, workspaceSize, executor, stream);
}

aclnnStatus opsnnAdagradStepGetWorkspaceSize(
    const aclTensorList* paramsRef, const aclTensorList* gradsRef, const aclTensorList* sumsRef,
    const aclTensorList* stepsRef, const aclTensor* gradScaleOptional,
    const aclTensor* foundInfOptional, double lr, double lrDecay, double eps, double weightDecay,
    bool maximize, uint64_t* workspaceSize, aclOpExecutor** executor) {
  return Plan<ops::AdagradStep>(workspaceSize, executor, paramsRef, gradsRef, sumsRef, stepsRef,
                                gradScaleOptional, foundInfOptional, lr, lrDecay, eps, weightDecay,
                                maximize);
}

aclnnStatus opsnnAdagradStep(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                             aclrtStream stream) {
  return Run<ops::AdagradStep>(workspace, workspaceSize, executor, stream);
}

aclnnStatus opsnnAdamaxStepGetWorkspaceSize(
    const aclTensorList* paramsRef, const aclTensorList* gradsRef, const aclTensorList* expAvgsRef,
    const aclTensorList* expInfsRef, const aclTensorList* stepsRef,
    const aclTensor* gradScaleOptional, const aclTensor* foundInfOptional, double lr, double beta1,
    double beta2, double eps, double weightDecay, bool maximize, uint64_t* workspaceSize,
    aclOpExecutor** executor) {
  return Plan<ops::AdamaxStep>(workspaceSize, executor, paramsRef, gradsRef, expAvgsRef, expInfsRef,
                               stepsRef, gradScaleOptional, foundInfOptional, lr, beta1, beta2, eps,
                               weightDecay, maximize);
}

aclnnStatus opsnnAdamaxStep(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                            aclrtStream stream) {
  return Run<ops::AdamaxStep>(workspace, workspaceSize, executor, stream);
}
