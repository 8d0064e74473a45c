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

/* Header: aclnn_apply_adam.h */
aclnnStatus aclnnApplyAdamGetWorkspaceSize(const aclTensor* varRef, const aclTensor* mRef,
                                           const aclTensor* vRef, const aclTensor* beta1Power,
                                           const aclTensor* beta2Power, const aclTensor* lr,
                                           const aclTensor* beta1, const aclTensor* beta2,
                                           const aclTensor* eps, const aclTensor* grad,
                                           bool useLocking, bool useNesterov,
                                           uint64_t* workspaceSize, aclOpExecutor** executor);
aclnnStatus aclnnApplyAdam(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                           aclrtStream stream);

/* Header: aclnn_apply_adam_w.h */
aclnnStatus aclnnApplyAdamWGetWorkspaceSize(const aclTensor* varRef, const aclTensor* mRef,
                                            const aclTensor* vRef, const aclTensor* beta1Power,
                                            const aclTensor* beta2Power, const aclTensor* lr,
                                            const aclTensor* weightDecay, const aclTensor* beta1,
                                            const aclTensor* beta2, const aclTensor* eps,
                                            const aclTensor* grad, const aclTensor* vMaxRef,
                                            bool amsgrad, bool maximize, uint64_t* workspaceSize,
                                            aclOpExecutor** executor);
aclnnStatus aclnnApplyAdamW(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                            aclrtStream stream);

/* Header: aclnn_apply_adam_w_v2.h */
aclnnStatus aclnnApplyAdamWV2GetWorkspaceSize(const aclTensor* varRef, const aclTensor* mRef,
                                              const aclTensor* vRef, const aclTensor* vMaxRef,
                                              const aclTensor* grad, const aclTensor* step,
                                              float lr, float beta1, float beta2, float weightDecay,
                                              float eps, bool amsgrad, bool maximize,
                                              uint64_t* workspaceSize, aclOpExecutor** executor);
aclnnStatus aclnnApplyAdamWV2(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                              aclrtStream stream);

/* Header: aclnn_fused_sgd.h */
aclnnStatus aclnnFusedSgdGetWorkspaceSize(const aclTensorList* paramsRef,
                                          const aclTensorList* gradsRef,
                                          const aclTensorList* momentumBuffersRef,
                                          const aclTensor* gradScaleOptional, float weightDecay,
                                          float momentum, float lr, float dampening, bool nesterov,
                                          bool maximize, bool isFirstStep, uint64_t* workspaceSize,
                                          aclOpExecutor** executor);
aclnnStatus aclnnFusedSgd(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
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

/* The same steps and further ones, with nine options: master weights, Kahan or stochastic rounding,
 * 16-bit and 8-bit state, and clipping by the result of opsnnGradNorm. Null, "nearest", 0 and false
 * leave an option off. The gradients are only read. docs/training.md has the details. */

aclnnStatus opsnnAdamStepV2GetWorkspaceSize(
    const aclTensorList* paramsRef, const aclTensorList* grads, const aclTensorList* expAvgsRef,
    const aclTensorList* expAvgSqsRef, const aclTensorList* maxExpAvgSqsRef,
    const aclTensorList* stepsRef, const aclTensor* gradScaleOptional,
    const aclTensor* foundInfOptional, double lr, double beta1, double beta2, double eps,
    double weightDecay, double decoupledWeightDecay, bool amsgrad, bool maximize,
    const aclTensorList* mastersRefOptional, const aclTensorList* compensationsRefOptional,
    const aclTensorList* blockOffsetsRefOptional, const char* rounding, bool stochasticState,
    const aclIntArray* seedsOptional, const aclTensor* gradNormOptional, double maxGradNorm,
    bool skipNonFinite, uint64_t* workspaceSize, aclOpExecutor** executor);
aclnnStatus opsnnAdamStepV2(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                            aclrtStream stream);

aclnnStatus opsnnRMSpropStepV2GetWorkspaceSize(
    const aclTensorList* paramsRef, const aclTensorList* grads, const aclTensorList* squareAvgsRef,
    const aclTensorList* gradAvgsRef, const aclTensorList* momentumBuffersRef,
    const aclTensorList* stepsRef, const aclTensor* gradScaleOptional,
    const aclTensor* foundInfOptional, double lr, double alpha, double eps, double weightDecay,
    double momentum, bool centered, bool maximize, const aclTensorList* mastersRefOptional,
    const aclTensorList* compensationsRefOptional, const aclTensorList* blockOffsetsRefOptional,
    const char* rounding, bool stochasticState, const aclIntArray* seedsOptional,
    const aclTensor* gradNormOptional, double maxGradNorm, bool skipNonFinite,
    uint64_t* workspaceSize, aclOpExecutor** executor);
aclnnStatus opsnnRMSpropStepV2(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                               aclrtStream stream);

aclnnStatus opsnnAdadeltaStepV2GetWorkspaceSize(
    const aclTensorList* paramsRef, const aclTensorList* grads, const aclTensorList* squareAvgsRef,
    const aclTensorList* accDeltasRef, const aclTensorList* stepsRef,
    const aclTensor* gradScaleOptional, const aclTensor* foundInfOptional, double lr, double rho,
    double eps, double weightDecay, bool maximize, const aclTensorList* mastersRefOptional,
    const aclTensorList* compensationsRefOptional, const aclTensorList* blockOffsetsRefOptional,
    const char* rounding, bool stochasticState, const aclIntArray* seedsOptional,
    const aclTensor* gradNormOptional, double maxGradNorm, bool skipNonFinite,
    uint64_t* workspaceSize, aclOpExecutor** executor);
aclnnStatus opsnnAdadeltaStepV2(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                                aclrtStream stream);

aclnnStatus opsnnSgdStepV2GetWorkspaceSize(
    const aclTensorList* paramsRef, const aclTensorList* grads,
    const aclTensorList* momentumBuffersRef, const aclTensorList* stepsRef,
    const aclTensor* gradScaleOptional, const aclTensor* foundInfOptional, double lr,
    double momentum, double dampening, double weightDecay, bool nesterov, bool maximize,
    const aclTensorList* mastersRefOptional, const aclTensorList* compensationsRefOptional,
    const aclTensorList* blockOffsetsRefOptional, const char* rounding, bool stochasticState,
    const aclIntArray* seedsOptional, const aclTensor* gradNormOptional, double maxGradNorm,
    bool skipNonFinite, uint64_t* workspaceSize, aclOpExecutor** executor);
aclnnStatus opsnnSgdStepV2(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                           aclrtStream stream);

aclnnStatus opsnnAdagradStepV2GetWorkspaceSize(
    const aclTensorList* paramsRef, const aclTensorList* grads, const aclTensorList* sumsRef,
    const aclTensorList* stepsRef, const aclTensor* gradScaleOptional,
    const aclTensor* foundInfOptional, double lr, double lrDecay, double eps, double weightDecay,
    bool maximize, const aclTensorList* mastersRefOptional,
    const aclTensorList* compensationsRefOptional, const aclTensorList* blockOffsetsRefOptional,
    const char* rounding, bool stochasticState, const aclIntArray* seedsOptional,
    const aclTensor* gradNormOptional, double maxGradNorm, bool skipNonFinite,
    uint64_t* workspaceSize, aclOpExecutor** executor);
aclnnStatus opsnnAdagradStepV2(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                               aclrtStream stream);

aclnnStatus opsnnAdamaxStepV2GetWorkspaceSize(
    const aclTensorList* paramsRef, const aclTensorList* grads, const aclTensorList* expAvgsRef,
    const aclTensorList* expInfsRef, const aclTensorList* stepsRef,
    const aclTensor* gradScaleOptional, const aclTensor* foundInfOptional, double lr, double beta1,
    double beta2, double eps, double weightDecay, bool maximize,
    const aclTensorList* mastersRefOptional, const aclTensorList* compensationsRefOptional,
    const aclTensorList* blockOffsetsRefOptional, const char* rounding, bool stochasticState,
    const aclIntArray* seedsOptional, const aclTensor* gradNormOptional, double maxGradNorm,
    bool skipNonFinite, uint64_t* workspaceSize, aclOpExecutor** executor);
aclnnStatus opsnnAdamaxStepV2(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                              aclrtStream stream);

aclnnStatus opsnnNAdamStepGetWorkspaceSize(
    const aclTensorList* paramsRef, const aclTensorList* grads, const aclTensorList* expAvgsRef,
    const aclTensorList* expAvgSqsRef, const aclTensorList* muProductsRef,
    const aclTensorList* stepsRef, const aclTensor* gradScaleOptional,
    const aclTensor* foundInfOptional, double lr, double beta1, double beta2, double eps,
    double weightDecay, double decoupledWeightDecay, double momentumDecay, bool maximize,
    const aclTensorList* mastersRefOptional, const aclTensorList* compensationsRefOptional,
    const aclTensorList* blockOffsetsRefOptional, const char* rounding, bool stochasticState,
    const aclIntArray* seedsOptional, const aclTensor* gradNormOptional, double maxGradNorm,
    bool skipNonFinite, uint64_t* workspaceSize, aclOpExecutor** executor);
aclnnStatus opsnnNAdamStep(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                           aclrtStream stream);

aclnnStatus opsnnRAdamStepGetWorkspaceSize(
    const aclTensorList* paramsRef, const aclTensorList* grads, const aclTensorList* expAvgsRef,
    const aclTensorList* expAvgSqsRef, const aclTensorList* stepsRef,
    const aclTensor* gradScaleOptional, const aclTensor* foundInfOptional, double lr, double beta1,
    double beta2, double eps, double weightDecay, double decoupledWeightDecay, bool maximize,
    const aclTensorList* mastersRefOptional, const aclTensorList* compensationsRefOptional,
    const aclTensorList* blockOffsetsRefOptional, const char* rounding, bool stochasticState,
    const aclIntArray* seedsOptional, const aclTensor* gradNormOptional, double maxGradNorm,
    bool skipNonFinite, uint64_t* workspaceSize, aclOpExecutor** executor);
aclnnStatus opsnnRAdamStep(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                           aclrtStream stream);

aclnnStatus opsnnAsgdStepGetWorkspaceSize(
    const aclTensorList* paramsRef, const aclTensorList* grads, const aclTensorList* averagesRef,
    const aclTensorList* etasRef, const aclTensorList* musRef, const aclTensorList* stepsRef,
    const aclTensor* gradScaleOptional, const aclTensor* foundInfOptional, double lr, double lambd,
    double alpha, double t0, double weightDecay, bool maximize,
    const aclTensorList* mastersRefOptional, const aclTensorList* compensationsRefOptional,
    const aclTensorList* blockOffsetsRefOptional, const char* rounding, bool stochasticState,
    const aclIntArray* seedsOptional, const aclTensor* gradNormOptional, double maxGradNorm,
    bool skipNonFinite, uint64_t* workspaceSize, aclOpExecutor** executor);
aclnnStatus opsnnAsgdStep(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                          aclrtStream stream);

aclnnStatus opsnnRpropStepGetWorkspaceSize(
    const aclTensorList* paramsRef, const aclTensorList* grads, const aclTensorList* prevsRef,
    const aclTensorList* stepSizesRef, const aclTensorList* stepsRef,
    const aclTensor* gradScaleOptional, const aclTensor* foundInfOptional, double etaMinus,
    double etaPlus, double minStep, double maxStep, bool maximize,
    const aclTensorList* mastersRefOptional, const aclTensorList* compensationsRefOptional,
    const aclTensorList* blockOffsetsRefOptional, const char* rounding, bool stochasticState,
    const aclIntArray* seedsOptional, const aclTensor* gradNormOptional, double maxGradNorm,
    bool skipNonFinite, uint64_t* workspaceSize, aclOpExecutor** executor);
aclnnStatus opsnnRpropStep(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                           aclrtStream stream);

aclnnStatus opsnnLionStepGetWorkspaceSize(
    const aclTensorList* paramsRef, const aclTensorList* grads, const aclTensorList* expAvgsRef,
    const aclTensorList* stepsRef, const aclTensor* gradScaleOptional,
    const aclTensor* foundInfOptional, double lr, double beta1, double beta2,
    double decoupledWeightDecay, bool maximize, const aclTensorList* mastersRefOptional,
    const aclTensorList* compensationsRefOptional, const aclTensorList* blockOffsetsRefOptional,
    const char* rounding, bool stochasticState, const aclIntArray* seedsOptional,
    const aclTensor* gradNormOptional, double maxGradNorm, bool skipNonFinite,
    uint64_t* workspaceSize, aclOpExecutor** executor);
aclnnStatus opsnnLionStep(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                          aclrtStream stream);

aclnnStatus opsnnLambStepGetWorkspaceSize(
    const aclTensorList* paramsRef, const aclTensorList* grads, const aclTensorList* expAvgsRef,
    const aclTensorList* expAvgSqsRef, const aclTensorList* stepsRef,
    const aclTensor* gradScaleOptional, const aclTensor* foundInfOptional, double lr, double beta1,
    double beta2, double eps, double weightDecay, bool maximize,
    const aclTensorList* mastersRefOptional, const aclTensorList* compensationsRefOptional,
    const aclTensorList* blockOffsetsRefOptional, const char* rounding, bool stochasticState,
    const aclIntArray* seedsOptional, const aclTensor* gradNormOptional, double maxGradNorm,
    bool skipNonFinite, const aclTensor* squaresRefOptional, const char* passes,
    uint64_t* workspaceSize, aclOpExecutor** executor);
aclnnStatus opsnnLambStep(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                          aclrtStream stream);

aclnnStatus opsnnGradNormGetWorkspaceSize(const aclTensorList* grads, const aclTensor* normOut,
                                          uint64_t* workspaceSize, aclOpExecutor** executor);
aclnnStatus opsnnGradNorm(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                          aclrtStream stream);

#ifdef __cplusplus
}
#endif

#endif /* OPSNN_OPTIMIZERS_H_ */
