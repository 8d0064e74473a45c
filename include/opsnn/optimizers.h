/* Optimizer operators; docs/operators.md gives each formula and constraint. The build makes a
 * forwarding header, with and without the aclnnop/ folder, for each "Header:" line. */
#ifndef OPSNN_OPTIMIZERS_H_
#define OPSNN_OPTIMIZERS_H_

#include "aclnn/aclnn_base.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Header: aclnn_adam_apply_one_with_decay.h */
aclnnStatus aclnnAdamApplyOneWithDecayGetWorkspaceSize(
    const aclTensor* input0, const aclTensor* input1, const aclTensor* input2,
    const aclTensor* input3, const aclTensor* input4, const aclTensor* mul0_x,
    const aclTensor* mul1_x, const aclTensor* mul2_x, const aclTensor* mul3_x,
    const aclTensor* mul4_x, const aclTensor* add2_y, const aclTensor* output0,
    const aclTensor* output1, const aclTensor* output2, uint64_t* workspaceSize,
    aclOpExecutor** executor);
aclnnStatus aclnnAdamApplyOneWithDecay(void* workspace, uint64_t workspaceSize,
                                       aclOpExecutor* executor, aclrtStream stream);

/* Header: aclnn_apply_centered_rms_prop.h */
aclnnStatus aclnnApplyCenteredRMSPropGetWorkspaceSize(
    const aclTensor* var, const aclTensor* mg, const aclTensor* ms, const aclTensor* mom,
    const aclTensor* lr, const aclTensor* rho, const aclTensor* momentum, const aclTensor* epsilon,
    const aclTensor* grad, const aclTensor* var_out, const aclTensor* mg_out,
    const aclTensor* ms_out, const aclTensor* mom_out, uint64_t* workspaceSize,
    aclOpExecutor** executor);
aclnnStatus aclnnApplyCenteredRMSProp(void* workspace, uint64_t workspaceSize,
                                      aclOpExecutor* executor, aclrtStream stream);

/* Header: aclnn_apply_adadelta.h */
aclnnStatus aclnnApplyAdadeltaGetWorkspaceSize(const aclTensor* var, const aclTensor* accum,
                                               const aclTensor* accumUpdate, const aclScalar* lr,
                                               const aclScalar* rho, const aclScalar* epsilon,
                                               const aclTensor* grad, const aclTensor* varOut,
                                               const aclTensor* accumOut,
                                               const aclTensor* accumUpdateOut,
                                               uint64_t* workspaceSize, aclOpExecutor** executor);
aclnnStatus aclnnApplyAdadelta(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                               aclrtStream stream);

/* Header: aclnn_fused_adam.h */
aclnnStatus aclnnFusedAdamGetWorkspaceSize(
    const aclTensorList* paramsRef, const aclTensorList* gradsRef, const aclTensorList* expAvgsRef,
    const aclTensorList* expAvgSqsRef, const aclTensorList* maxExpAvgSqsRef,
    const aclTensorList* stateSteps, const aclTensor* gradScaleOptional,
    const aclTensor* foundInfOptional, double lr, double beta1, double beta2, double weightDecay,
    double eps, bool amsgrad, bool maximize, uint64_t* workspaceSize, aclOpExecutor** executor);
aclnnStatus aclnnFusedAdam(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                           aclrtStream stream);

/* One step of the torch.optim class of the same name, in place over lists of tensors. Each list
 * position has its own shape, dtype and count in stepsRef, which the operator advances. */

aclnnStatus opsnnAdamStepGetWorkspaceSize(
    const aclTensorList* paramsRef, const aclTensorList* gradsRef, const aclTensorList* expAvgsRef,
    const aclTensorList* expAvgSqsRef, const aclTensorList* maxExpAvgSqsRef,
    const aclTensorList* stepsRef, const aclTensor* gradScaleOptional,
    const aclTensor* foundInfOptional, double lr, double beta1, double beta2, double eps,
    double weightDecay, double decoupledWeightDecay, bool amsgrad, bool maximize,
    uint64_t* workspaceSize, aclOpExecutor** executor);
aclnnStatus opsnnAdamStep(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                          aclrtStream stream);

aclnnStatus opsnnRMSpropStepGetWorkspaceSize(
    const aclTensorList* paramsRef, const aclTensorList* gradsRef,
    const aclTensorList* squareAvgsRef, const aclTensorList* gradAvgsRef,
    const aclTensorList* momentumBuffersRef, const aclTensorList* stepsRef,
    const aclTensor* gradScaleOptional, const aclTensor* foundInfOptional, double lr, double alpha,
    double eps, double weightDecay, double momentum, bool centered, bool maximize,
    uint64_t* workspaceSize, aclOpExecutor** executor);
aclnnStatus opsnnRMSpropStep(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                             aclrtStream stream);

aclnnStatus opsnnAdadeltaStepGetWorkspaceSize(
    const aclTensorList* paramsRef, const aclTensorList* gradsRef,
    const aclTensorList* squareAvgsRef, const aclTensorList* accDeltasRef,
    const aclTensorList* stepsRef, const aclTensor* gradScaleOptional,
    const aclTensor* foundInfOptional, double lr, double rho, double eps, double weightDecay,
    bool maximize, uint64_t* workspaceSize, aclOpExecutor** executor);
aclnnStatus opsnnAdadeltaStep(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                              aclrtStream stream);

aclnnStatus opsnnSgdStepGetWorkspaceSize(
    const aclTensorList* paramsRef, const aclTensorList* gradsRef,
    const aclTensorList* momentumBuffersRef, const aclTensorList* stepsRef,
    const aclTensor* gradScaleOptional, const aclTensor* foundInfOptional, double lr,
    double momentum, double dampening, double weightDecay, bool nesterov, bool maximize,
    uint64_t* workspaceSize, aclOpExecutor** executor);
aclnnStatus opsnnSgdStep(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                         aclrtStream stream);

aclnnStatus opsnnAdagradStepGetWorkspaceSize(
    const aclTensorList* paramsRef, const aclTensorList* gradsRef, const aclTensorList* sumsRef,
    const aclTensorList* stepsRef, const aclTensor* gradScaleOptional,
    const aclTensor* foundInfOptional, double lr, double lrDecay, double eps, double weightDecay,
    bool maximize, uint64_t* workspaceSize, aclOpExecutor** executor);
aclnnStatus opsnnAdagradStep(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                             aclrtStream stream);

aclnnStatus opsnnAdamaxStepGetWorkspaceSize(
    const aclTensorList* paramsRef, const aclTensorList* gradsRef, const aclTensorList* expAvgsRef,
    const aclTensorList* expInfsRef, const aclTensorList* stepsRef,
    const aclTensor* gradScaleOptional, const aclTensor* foundInfOptional, double lr, double beta1,
    double beta2, double eps, double weightDecay, bool maximize, uint64_t* workspaceSize,
    aclOpExecutor** executor);
aclnnStatus opsnnAdamaxStep(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                            aclrtStream stream);

#ifdef __cplusplus
}
#endif

#endif /* OPSNN_OPTIMIZERS_H_ */
