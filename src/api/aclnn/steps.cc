// The C entry points of the steps with options, in opsnn/optimizers.h.
#include "api/aclnn/entry.h"
#include "ops/optim/options.h"
#include "opsnn/optimizers.h"

using namespace opsnn;

aclnnStatus opsnnAdamStepV2GetWorkspaceSize(
    const aclTensorList* paramsRef, const aclTensorList* grads, const aclTensorList* expAvgsRef,
    const aclTensorList* expAvgSqsRef, const aclTensorList* maxExpAvgSqsRef,
    const aclTensorList* stepsRef, const aclTensor* gradScaleOptional,
    const aclTensor* foundInfOptional, double lr, double beta1, double beta2, double eps,
    double weightDecay, double decoupledWeightDecay, bool amsgrad, bool maximize,
    const aclTensorList* mastersRefOptional, const aclTensorList* compensationsRefOptional,
    const aclTensorList* blockOffsetsRefOptional, const char* rounding, bool stochasticState,
    const aclIntArray* seedsOptional, const aclTensor* gradNormOptional, double maxGradNorm,
    bool skipNonFinite, uint64_t* workspaceSize, aclOpExecutor** executor) {
  return Plan<ops::V2<ops::AdamStep>>(
      workspaceSize, executor, paramsRef, grads, expAvgsRef, expAvgSqsRef, maxExpAvgSqsRef,
      stepsRef, gradScaleOptional, foundInfOptional, lr, beta1, beta2, eps, weightDecay,
      decoupledWeightDecay, amsgrad, maximize, mastersRefOptional, compensationsRefOptional,
      blockOffsetsRefOptional, rounding, stochasticState, seedsOptional, gradNormOptional,
      maxGradNorm, skipNonFinite);
}

aclnnStatus opsnnAdamStepV2(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                            aclrtStream stream) {
  return Run<ops::V2<ops::AdamStep>>(workspace, workspaceSize, executor, stream);
}

aclnnStatus opsnnRMSpropStepV2GetWorkspaceSize(
    const aclTensorList* paramsRef, const aclTensorList* grads, const aclTensorList* squareAvgsRef,
    const aclTensorList* gradAvgsRef, const aclTensorList* momentumBuffersRef,
    const aclTensorList* stepsRef, const aclTensor* gradScaleOptional,
    const aclTensor* foundInfOptional, double lr, double alpha, double eps, double weightDecay,
    double momentum, bool centered, bool maximize, const aclTensorList* mastersRefOptional,
    const aclTensorList* compensationsRefOptional, const aclTensorList* blockOffsetsRefOptional,
    const char* rounding, bool stochasticState, const aclIntArray* seedsOptional,
    const aclTensor* gradNormOptional, double maxGradNorm, bool skipNonFinite,
    uint64_t* workspaceSize, aclOpExecutor** executor) {
  return Plan<ops::V2<ops::RMSpropStep>>(
      workspaceSize, executor, paramsRef, grads, squareAvgsRef, gradAvgsRef, momentumBuffersRef,
      stepsRef, gradScaleOptional, foundInfOptional, lr, alpha, eps, weightDecay, momentum,
      centered, maximize, mastersRefOptional, compensationsRefOptional, blockOffsetsRefOptional,
      rounding, stochasticState, seedsOptional, gradNormOptional, maxGradNorm, skipNonFinite);
}

aclnnStatus opsnnRMSpropStepV2(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                               aclrtStream stream) {
  return Run<ops::V2<ops::RMSpropStep>>(workspace, workspaceSize, executor, stream);
}

aclnnStatus opsnnAdadeltaStepV2GetWorkspaceSize(
    const aclTensorList* paramsRef, const aclTensorList* grads, const aclTensorList* squareAvgsRef,
    const aclTensorList* accDeltasRef, const aclTensorList* stepsRef,
    const aclTensor* gradScaleOptional, const aclTensor* foundInfOptional, double lr, double rho,
    double eps, double weightDecay, bool maximize, const aclTensorList* mastersRefOptional,
    const aclTensorList* compensationsRefOptional, const aclTensorList* blockOffsetsRefOptional,
    const char* rounding, bool stochasticState, const aclIntArray* seedsOptional,
    const aclTensor* gradNormOptional, double maxGradNorm, bool skipNonFinite,
    uint64_t* workspaceSize, aclOpExecutor** executor) {
  return Plan<ops::V2<ops::AdadeltaStep>>(
      workspaceSize, executor, paramsRef, grads, squareAvgsRef, accDeltasRef, stepsRef,
      gradScaleOptional, foundInfOptional, lr, rho, eps, weightDecay, maximize, mastersRefOptional,
      compensationsRefOptional, blockOffsetsRefOptional, rounding, stochasticState, seedsOptional,
      gradNormOptional, maxGradNorm, skipNonFinite);
}

aclnnStatus opsnnAdadeltaStepV2(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                                aclrtStream stream) {
  return Run<ops::V2<ops::AdadeltaStep>>(workspace, workspaceSize, executor, stream);
}

aclnnStatus opsnnSgdStepV2GetWorkspaceSize(
    const aclTensorList* paramsRef, const aclTensorList* grads,
    const aclTensorList* momentumBuffersRef, const aclTensorList* stepsRef,
    const aclTensor* gradScaleOptional, const aclTensor* foundInfOptional, double lr,
    double momentum, double dampening, double weightDecay, bool nesterov, bool maximize,
    const aclTensorList* mastersRefOptional, const aclTensorList* compensationsRefOptional,
    const aclTensorList* blockOffsetsRefOptional, const char* rounding, bool stochasticState,
    const aclIntArray* seedsOptional, const aclTensor* gradNormOptional, double maxGradNorm,
    bool skipNonFinite, uint64_t* workspaceSize, aclOpExecutor** executor) {
  return Plan<ops::V2<ops::SgdStep>>(
      workspaceSize, executor, paramsRef, grads, momentumBuffersRef, stepsRef, gradScaleOptional,
      foundInfOptional, lr, momentum, dampening, weightDecay, nesterov, maximize,
      mastersRefOptional, compensationsRefOptional, blockOffsetsRefOptional, rounding,
      stochasticState, seedsOptional, gradNormOptional, maxGradNorm, skipNonFinite);
}

aclnnStatus opsnnSgdStepV2(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                           aclrtStream stream) {
  return Run<ops::V2<ops::SgdStep>>(workspace, workspaceSize, executor, stream);
}

aclnnStatus opsnnAdagradStepV2GetWorkspaceSize(
    const aclTensorList* paramsRef, const aclTensorList* grads, const aclTensorList* sumsRef,
    const aclTensorList* stepsRef, const aclTensor* gradScaleOptional,
    const aclTensor* foundInfOptional, double lr, double lrDecay, double eps, double weightDecay,
    bool maximize, const aclTensorList* mastersRefOptional,
    const aclTensorList* compensationsRefOptional, const aclTensorList* blockOffsetsRefOptional,
    const char* rounding, bool stochasticState, const aclIntArray* seedsOptional,
    const aclTensor* gradNormOptional, double maxGradNorm, bool skipNonFinite,
    uint64_t* workspaceSize, aclOpExecutor** executor) {
  return Plan<ops::V2<ops::AdagradStep>>(
      workspaceSize, executor, paramsRef, grads, sumsRef, stepsRef, gradScaleOptional,
      foundInfOptional, lr, lrDecay, eps, weightDecay, maximize, mastersRefOptional,
      compensationsRefOptional, blockOffsetsRefOptional, rounding, stochasticState, seedsOptional,
      gradNormOptional, maxGradNorm, skipNonFinite);
}

aclnnStatus opsnnAdagradStepV2(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                               aclrtStream stream) {
  return Run<ops::V2<ops::AdagradStep>>(workspace, workspaceSize, executor, stream);
}

aclnnStatus opsnnAdamaxStepV2GetWorkspaceSize(
    const aclTensorList* paramsRef, const aclTensorList* grads, const aclTensorList* expAvgsRef,
    const aclTensorList* expInfsRef, const aclTensorList* stepsRef,
    const aclTensor* gradScaleOptional, const aclTensor* foundInfOptional, double lr, double beta1,
    double beta2, double eps, double weightDecay, bool maximize,
    const aclTensorList* mastersRefOptional, const aclTensorList* compensationsRefOptional,
    const aclTensorList* blockOffsetsRefOptional, const char* rounding, bool stochasticState,
    const aclIntArray* seedsOptional, const aclTensor* gradNormOptional, double maxGradNorm,
    bool skipNonFinite, uint64_t* workspaceSize, aclOpExecutor** executor) {
  return Plan<ops::V2<ops::AdamaxStep>>(
      workspaceSize, executor, paramsRef, grads, expAvgsRef, expInfsRef, stepsRef,
      gradScaleOptional, foundInfOptional, lr, beta1, beta2, eps, weightDecay, maximize,
      mastersRefOptional, compensationsRefOptional, blockOffsetsRefOptional, rounding,
      stochasticState, seedsOptional, gradNormOptional, maxGradNorm, skipNonFinite);
}

aclnnStatus opsnnAdamaxStepV2(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                              aclrtStream stream) {
  return Run<ops::V2<ops::AdamaxStep>>(workspace, workspaceSize, executor, stream);
}

aclnnStatus opsnnNAdamStepGetWorkspaceSize(
    const aclTensorList* paramsRef, const aclTensorList* grads, const aclTensorList* expAvgsRef,
    const aclTensorList* expAvgSqsRef, const aclTensorList* muProductsRef,
    const aclTensorList* stepsRef, const aclTensor* gradScaleOptional,
    const aclTensor* foundInfOptional, double lr, double beta1, double beta2, double eps,
    double weightDecay, double decoupledWeightDecay, double momentumDecay, bool maximize,
    const aclTensorList* mastersRefOptional, const aclTensorList* compensationsRefOptional,
    const aclTensorList* blockOffsetsRefOptional, const char* rounding, bool stochasticState,
    const aclIntArray* seedsOptional, const aclTensor* gradNormOptional, double maxGradNorm,
    bool skipNonFinite, uint64_t* workspaceSize, aclOpExecutor** executor) {
  return Plan<ops::WithOptions<ops::NAdamRule>>(
      workspaceSize, executor, paramsRef, grads, expAvgsRef, expAvgSqsRef, muProductsRef, stepsRef,
      gradScaleOptional, foundInfOptional, lr, beta1, beta2, eps, weightDecay, decoupledWeightDecay,
      momentumDecay, maximize, mastersRefOptional, compensationsRefOptional,
      blockOffsetsRefOptional, rounding, stochasticState, seedsOptional, gradNormOptional,
      maxGradNorm, skipNonFinite);
}

aclnnStatus opsnnNAdamStep(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                           aclrtStream stream) {
  return Run<ops::WithOptions<ops::NAdamRule>>(workspace, workspaceSize, executor, stream);
}

aclnnStatus opsnnRAdamStepGetWorkspaceSize(
    const aclTensorList* paramsRef, const aclTensorList* grads, const aclTensorList* expAvgsRef,
    const aclTensorList* expAvgSqsRef, const aclTensorList* stepsRef,
    const aclTensor* gradScaleOptional, const aclTensor* foundInfOptional, double lr, double beta1,
    double beta2, double eps, double weightDecay, double decoupledWeightDecay, bool maximize,
    const aclTensorList* mastersRefOptional, const aclTensorList* compensationsRefOptional,
    const aclTensorList* blockOffsetsRefOptional, const char* rounding, bool stochasticState,
    const aclIntArray* seedsOptional, const aclTensor* gradNormOptional, double maxGradNorm,
    bool skipNonFinite, uint64_t* workspaceSize, aclOpExecutor** executor) {
  return Plan<ops::WithOptions<ops::RAdamRule>>(
      workspaceSize, executor, paramsRef, grads, expAvgsRef, expAvgSqsRef, stepsRef,
      gradScaleOptional, foundInfOptional, lr, beta1, beta2, eps, weightDecay, decoupledWeightDecay,
      maximize, mastersRefOptional, compensationsRefOptional, blockOffsetsRefOptional, rounding,
      stochasticState, seedsOptional, gradNormOptional, maxGradNorm, skipNonFinite);
}

aclnnStatus opsnnRAdamStep(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                           aclrtStream stream) {
  return Run<ops::WithOptions<ops::RAdamRule>>(workspace, workspaceSize, executor, stream);
}

aclnnStatus opsnnAsgdStepGetWorkspaceSize(
    const aclTensorList* paramsRef, const aclTensorList* grads, const aclTensorList* averagesRef,
    const aclTensorList* etasRef, const aclTensorList* musRef, const aclTensorList* stepsRef,
    const aclTensor* gradScaleOptional, const aclTensor* foundInfOptional, double lr, double lambd,
    double alpha, double t0, double weightDecay, bool maximize,
    const aclTensorList* mastersRefOptional, const aclTensorList* compensationsRefOptional,
    const aclTensorList* blockOffsetsRefOptional, const char* rounding, bool stochasticState,
    const aclIntArray* seedsOptional, const aclTensor* gradNormOptional, double maxGradNorm,
    bool skipNonFinite, uint64_t* workspaceSize, aclOpExecutor** executor) {
  return Plan<ops::WithOptions<ops::AsgdRule>>(
      workspaceSize, executor, paramsRef, grads, averagesRef, etasRef, musRef, stepsRef,
      gradScaleOptional, foundInfOptional, lr, lambd, alpha, t0, weightDecay, maximize,
      mastersRefOptional, compensationsRefOptional, blockOffsetsRefOptional, rounding,
      stochasticState, seedsOptional, gradNormOptional, maxGradNorm, skipNonFinite);
}

aclnnStatus opsnnAsgdStep(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                          aclrtStream stream) {
  return Run<ops::WithOptions<ops::AsgdRule>>(workspace, workspaceSize, executor, stream);
}

aclnnStatus opsnnRpropStepGetWorkspaceSize(
    const aclTensorList* paramsRef, const aclTensorList* grads, const aclTensorList* prevsRef,
    const aclTensorList* stepSizesRef, const aclTensorList* stepsRef,
    const aclTensor* gradScaleOptional, const aclTensor* foundInfOptional, double etaMinus,
    double etaPlus, double minStep, double maxStep, bool maximize,
    const aclTensorList* mastersRefOptional, const aclTensorList* compensationsRefOptional,
    const aclTensorList* blockOffsetsRefOptional, const char* rounding, bool stochasticState,
    const aclIntArray* seedsOptional, const aclTensor* gradNormOptional, double maxGradNorm,
    bool skipNonFinite, uint64_t* workspaceSize, aclOpExecutor** executor) {
  return Plan<ops::WithOptions<ops::RpropRule>>(
      workspaceSize, executor, paramsRef, grads, prevsRef, stepSizesRef, stepsRef,
      gradScaleOptional, foundInfOptional, etaMinus, etaPlus, minStep, maxStep, maximize,
      mastersRefOptional, compensationsRefOptional, blockOffsetsRefOptional, rounding,
      stochasticState, seedsOptional, gradNormOptional, maxGradNorm, skipNonFinite);
}

aclnnStatus opsnnRpropStep(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                           aclrtStream stream) {
  return Run<ops::WithOptions<ops::RpropRule>>(workspace, workspaceSize, executor, stream);
}

aclnnStatus opsnnLionStepGetWorkspaceSize(
    const aclTensorList* paramsRef, const aclTensorList* grads, const aclTensorList* expAvgsRef,
    const aclTensorList* stepsRef, const aclTensor* gradScaleOptional,
    const aclTensor* foundInfOptional, double lr, double beta1, double beta2,
    double decoupledWeightDecay, bool maximize, const aclTensorList* mastersRefOptional,
    const aclTensorList* compensationsRefOptional, const aclTensorList* blockOffsetsRefOptional,
    const char* rounding, bool stochasticState, const aclIntArray* seedsOptional,
    const aclTensor* gradNormOptional, double maxGradNorm, bool skipNonFinite,
    uint64_t* workspaceSize, aclOpExecutor** executor) {
  return Plan<ops::WithOptions<ops::LionRule>>(
      workspaceSize, executor, paramsRef, grads, expAvgsRef, stepsRef, gradScaleOptional,
      foundInfOptional, lr, beta1, beta2, decoupledWeightDecay, maximize, mastersRefOptional,
      compensationsRefOptional, blockOffsetsRefOptional, rounding, stochasticState, seedsOptional,
      gradNormOptional, maxGradNorm, skipNonFinite);
}

aclnnStatus opsnnLionStep(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                          aclrtStream stream) {
  return Run<ops::WithOptions<ops::LionRule>>(workspace, workspaceSize, executor, stream);
}

aclnnStatus opsnnLambStepGetWorkspaceSize(
    const aclTensorList* paramsRef, const aclTensorList* grads, const aclTensorList* expAvgsRef,
    const aclTensorList* expAvgSqsRef, const aclTensorList* stepsRef,
    const aclTensor* gradScaleOptional, const aclTensor* foundInfOptional, double lr, double beta1,
    double beta2, double eps, double weightDecay, bool maximize,
    const aclTensorList* mastersRefOptional, const aclTensorList* compensationsRefOptional,
    const aclTensorList* blockOffsetsRefOptional, const char* rounding, bool stochasticState,
    const aclIntArray* seedsOptional, const aclTensor* gradNormOptional, double maxGradNorm,
    bool skipNonFinite, const aclTensor* squaresRefOptional, const char* passes,
    uint64_t* workspaceSize, aclOpExecutor** executor) {
  return Plan<ops::WithOptions<ops::LambRule>>(
      workspaceSize, executor, paramsRef, grads, expAvgsRef, expAvgSqsRef, stepsRef,
      gradScaleOptional, foundInfOptional, lr, beta1, beta2, eps, weightDecay, maximize,
      mastersRefOptional, compensationsRefOptional, blockOffsetsRefOptional, rounding,
      stochasticState, seedsOptional, gradNormOptional, maxGradNorm, skipNonFinite,
      squaresRefOptional, passes);
}

aclnnStatus opsnnLambStep(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                          aclrtStream stream) {
  return Run<ops::WithOptions<ops::LambRule>>(workspace, workspaceSize, executor, stream);
}

aclnnStatus opsnnGradNormGetWorkspaceSize(const aclTensorList* grads, const aclTensor* normOut,
                                          uint64_t* workspaceSize, aclOpExecutor** executor) {
  return Plan<ops::GradNorm>(workspaceSize, executor, grads, normOut);
}

aclnnStatus opsnnGradNorm(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                          aclrtStream stream) {
  return Run<ops::GradNorm>(workspace, workspaceSize, executor, stream);
}
