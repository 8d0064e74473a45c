// The C entry points of ops/elementwise/activations.h.
#include "ops/elementwise/activations.h"

#include "api/aclnn/entry.h"
#include "opsnn/elementwise.h"

using namespace opsnn;
using namespace opsnn::ops::elementwise;
using ops::Inplace;

aclnnStatus aclnnReluGetWorkspaceSize(const aclTensor* x, const aclTensor* out,
                                      uint64_t* workspaceSize, aclOpExecutor** executor) {
  return Plan<Relu>(workspaceSize, executor, x, out);
}

aclnnStatus aclnnRelu(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                      aclrtStream stream) {
  return Run<Relu>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnInplaceReluGetWorkspaceSize(const aclTensor* x, uint64_t* workspaceSize,
                                             aclOpExecutor** executor) {
  return Plan<Inplace<Relu>>(workspaceSize, executor, x);
}

aclnnStatus aclnnInplaceRelu(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                             aclrtStream stream) {
  return Run<Inplace<Relu>>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnInplaceThresholdGetWorkspaceSize(const aclTensor* x, const aclScalar* threshold,
                                                  const aclScalar* value, uint64_t* workspaceSize,
                                                  aclOpExecutor** executor) {
  return Plan<InplaceThreshold>(workspaceSize, executor, x, threshold, value);
}

aclnnStatus aclnnInplaceThreshold(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                                  aclrtStream stream) {
  return Run<InplaceThreshold>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnThresholdBackwardGetWorkspaceSize(const aclTensor* dy, const aclTensor* x,
                                                   const aclScalar* threshold, const aclTensor* dx,
                                                   uint64_t* workspaceSize,
                                                   aclOpExecutor** executor) {
  return Plan<ThresholdBackward>(workspaceSize, executor, dy, x, threshold, dx);
}

aclnnStatus aclnnThresholdBackward(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                                   aclrtStream stream) {
  return Run<ThresholdBackward>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnGeluGetWorkspaceSize(const aclTensor* x, const aclTensor* out,
                                      uint64_t* workspaceSize, aclOpExecutor** executor) {
  return Plan<Gelu>(workspaceSize, executor, x, out);
}

aclnnStatus aclnnGelu(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                      aclrtStream stream) {
  return Run<Gelu>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnGeluBackwardGetWorkspaceSize(const aclTensor* dy, const aclTensor* x,
                                              const aclTensor* dx, uint64_t* workspaceSize,
                                              aclOpExecutor** executor) {
  return Plan<GeluBackward>(workspaceSize, executor, dy, x, dx);
}

aclnnStatus aclnnGeluBackward(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                              aclrtStream stream) {
  return Run<GeluBackward>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnGeluV2GetWorkspaceSize(const aclTensor* x, int64_t approximate,
                                        const aclTensor* out, uint64_t* workspaceSize,
                                        aclOpExecutor** executor) {
  return Plan<GeluV2>(workspaceSize, executor, x, approximate, out);
}

aclnnStatus aclnnGeluV2(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                        aclrtStream stream) {
  return Run<GeluV2>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnGeluBackwardV2GetWorkspaceSize(const aclTensor* dy, const aclTensor* x,
                                                const char* approximate, const aclTensor* dx,
                                                uint64_t* workspaceSize, aclOpExecutor** executor) {
  return Plan<GeluBackwardV2>(workspaceSize, executor, dy, x, approximate, dx);
}

aclnnStatus aclnnGeluBackwardV2(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                                aclrtStream stream) {
  return Run<GeluBackwardV2>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnSiluGetWorkspaceSize(const aclTensor* x, const aclTensor* out,
                                      uint64_t* workspaceSize, aclOpExecutor** executor) {
  return Plan<Silu>(workspaceSize, executor, x, out);
}

aclnnStatus aclnnSilu(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                      aclrtStream stream) {
  return Run<Silu>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnSiluBackwardGetWorkspaceSize(const aclTensor* dy, const aclTensor* x,
                                              const aclTensor* dx, uint64_t* workspaceSize,
                                              aclOpExecutor** executor) {
  return Plan<SiluBackward>(workspaceSize, executor, dy, x, dx);
}

aclnnStatus aclnnSiluBackward(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                              aclrtStream stream) {
  return Run<SiluBackward>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnSigmoidGetWorkspaceSize(const aclTensor* x, const aclTensor* out,
                                         uint64_t* workspaceSize, aclOpExecutor** executor) {
  return Plan<SigmoidOf>(workspaceSize, executor, x, out);
}

aclnnStatus aclnnSigmoid(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                         aclrtStream stream) {
  return Run<SigmoidOf>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnSigmoidBackwardGetWorkspaceSize(const aclTensor* dy, const aclTensor* y,
                                                 const aclTensor* dx, uint64_t* workspaceSize,
                                                 aclOpExecutor** executor) {
  return Plan<SigmoidBackward>(workspaceSize, executor, dy, y, dx);
}

aclnnStatus aclnnSigmoidBackward(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                                 aclrtStream stream) {
  return Run<SigmoidBackward>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnTanhGetWorkspaceSize(const aclTensor* x, const aclTensor* out,
                                      uint64_t* workspaceSize, aclOpExecutor** executor) {
  return Plan<TanhOf>(workspaceSize, executor, x, out);
}

aclnnStatus aclnnTanh(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                      aclrtStream stream) {
  return Run<TanhOf>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnTanhBackwardGetWorkspaceSize(const aclTensor* dy, const aclTensor* y,
                                              const aclTensor* dx, uint64_t* workspaceSize,
                                              aclOpExecutor** executor) {
  return Plan<TanhBackward>(workspaceSize, executor, dy, y, dx);
}

aclnnStatus aclnnTanhBackward(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                              aclrtStream stream) {
  return Run<TanhBackward>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnLeakyReluGetWorkspaceSize(const aclTensor* x, const aclScalar* slope,
                                           const aclTensor* out, uint64_t* workspaceSize,
                                           aclOpExecutor** executor) {
  return Plan<LeakyRelu>(workspaceSize, executor, x, slope, out);
}

aclnnStatus aclnnLeakyRelu(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                           aclrtStream stream) {
  return Run<LeakyRelu>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnLeakyReluBackwardGetWorkspaceSize(const aclTensor* dy, const aclTensor* x,
                                                   const aclScalar* slope, bool xIsResult,
                                                   const aclTensor* dx, uint64_t* workspaceSize,
                                                   aclOpExecutor** executor) {
  return Plan<LeakyReluBackward>(workspaceSize, executor, dy, x, slope, xIsResult, dx);
}

aclnnStatus aclnnLeakyReluBackward(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                                   aclrtStream stream) {
  return Run<LeakyReluBackward>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnHardsigmoidGetWorkspaceSize(const aclTensor* x, const aclTensor* out,
                                             uint64_t* workspaceSize, aclOpExecutor** executor) {
  return Plan<Hardsigmoid>(workspaceSize, executor, x, out);
}

aclnnStatus aclnnHardsigmoid(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                             aclrtStream stream) {
  return Run<Hardsigmoid>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnHardswishGetWorkspaceSize(const aclTensor* x, const aclTensor* out,
                                           uint64_t* workspaceSize, aclOpExecutor** executor) {
  return Plan<Hardswish>(workspaceSize, executor, x, out);
}

aclnnStatus aclnnHardswish(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                           aclrtStream stream) {
  return Run<Hardswish>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnEluGetWorkspaceSize(const aclTensor* x, const aclScalar* alpha,
                                     const aclScalar* scale, const aclScalar* inputScale,
                                     const aclTensor* out, uint64_t* workspaceSize,
                                     aclOpExecutor** executor) {
  return Plan<Elu>(workspaceSize, executor, x, alpha, scale, inputScale, out);
}

aclnnStatus aclnnElu(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                     aclrtStream stream) {
  return Run<Elu>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnSoftplusGetWorkspaceSize(const aclTensor* x, const aclScalar* beta,
                                          const aclScalar* threshold, const aclTensor* out,
                                          uint64_t* workspaceSize, aclOpExecutor** executor) {
  return Plan<Softplus>(workspaceSize, executor, x, beta, threshold, out);
}

aclnnStatus aclnnSoftplus(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                          aclrtStream stream) {
  return Run<Softplus>(workspace, workspaceSize, executor, stream);
}

aclnnStatus opsnnSoftshrinkGetWorkspaceSize(const aclTensor* x, const aclScalar* width,
                                            const aclTensor* out, uint64_t* workspaceSize,
                                            aclOpExecutor** executor) {
  return Plan<Softshrink>(workspaceSize, executor, x, width, out);
}

aclnnStatus opsnnSoftshrink(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                            aclrtStream stream) {
  return Run<Softshrink>(workspace, workspaceSize, executor, stream);
}
