// The C entry points of opsnn/convolution.h.
#include "opsnn/convolution.h"

#include "api/aclnn/entry.h"
#include "ops/convolution/convolution.h"
#include "ops/convolution/pooling.h"

using namespace opsnn;

aclnnStatus aclnnConvolutionGetWorkspaceSize(const aclTensor* x, const aclTensor* w,
                                             const aclTensor* bias, const aclIntArray* stride,
                                             const aclIntArray* padding,
                                             const aclIntArray* dilation, bool transposed,
                                             const aclIntArray* outputPadding, int64_t groups,
                                             const aclTensor* out, int8_t cube,
                                             uint64_t* workspaceSize, aclOpExecutor** executor) {
  return Plan<ops::Convolution>(workspaceSize, executor, x, w, bias, stride, padding, dilation,
                                transposed, outputPadding, groups, out, cube);
}

aclnnStatus aclnnConvolution(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                             aclrtStream stream) {
  return Run<ops::Convolution>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnConvolutionBackwardGetWorkspaceSize(
    const aclTensor* dy, const aclTensor* x, const aclTensor* w, const aclIntArray* biasSizes,
    const aclIntArray* stride, const aclIntArray* padding, const aclIntArray* dilation,
    bool transposed, const aclIntArray* outputPadding, int64_t groups, const aclBoolArray* mask,
    int8_t cube, const aclTensor* dx, const aclTensor* dw, const aclTensor* dbias,
    uint64_t* workspaceSize, aclOpExecutor** executor) {
  return Plan<ops::ConvolutionBackward>(workspaceSize, executor, dy, x, w, biasSizes, stride,
                                        padding, dilation, transposed, outputPadding,
                                        LowerHalf(groups), mask, cube, dx, dw, dbias);
}

aclnnStatus aclnnConvolutionBackward(void* workspace, uint64_t workspaceSize,
                                     aclOpExecutor* executor, aclrtStream stream) {
  return Run<ops::ConvolutionBackward>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnMaxPool2dWithIndicesGetWorkspaceSize(
    const aclTensor* x, const aclIntArray* kernel, const aclIntArray* stride,
    const aclIntArray* padding, const aclIntArray* dilation, bool ceil, const aclTensor* out,
    const aclTensor* indices, uint64_t* workspaceSize, aclOpExecutor** executor) {
  return Plan<ops::MaxPool2dWithIndices>(workspaceSize, executor, x, kernel, stride, padding,
                                         dilation, ceil, out, indices);
}

aclnnStatus aclnnMaxPool2dWithIndices(void* workspace, uint64_t workspaceSize,
                                      aclOpExecutor* executor, aclrtStream stream) {
  return Run<ops::MaxPool2dWithIndices>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnMaxPool2dWithMaskGetWorkspaceSize(
    const aclTensor* x, const aclIntArray* kernel, const aclIntArray* stride,
    const aclIntArray* padding, const aclIntArray* dilation, bool ceil, const aclTensor* out,
    const aclTensor* indices, uint64_t* workspaceSize, aclOpExecutor** executor) {
  return Plan<ops::MaxPool2dWithMask>(workspaceSize, executor, x, kernel, stride, padding, dilation,
                                      ceil, out, indices);
}

aclnnStatus aclnnMaxPool2dWithMask(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                                   aclrtStream stream) {
  return Run<ops::MaxPool2dWithMask>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnMaxPool2dWithIndicesBackwardGetWorkspaceSize(
    const aclTensor* dy, const aclTensor* x, const aclTensor* indices, const aclIntArray* kernel,
    const aclIntArray* stride, const aclIntArray* padding, const aclIntArray* dilation, bool ceil,
    const aclTensor* dx, uint64_t* workspaceSize, aclOpExecutor** executor) {
  return Plan<ops::MaxPool2dWithIndicesBackward>(workspaceSize, executor, dy, x, indices, kernel,
                                                 stride, padding, dilation, ceil, dx);
}

aclnnStatus aclnnMaxPool2dWithIndicesBackward(void* workspace, uint64_t workspaceSize,
                                              aclOpExecutor* executor, aclrtStream stream) {
  return Run<ops::MaxPool2dWithIndicesBackward>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnMaxPool2dWithMaskBackwardGetWorkspaceSize(
    const aclTensor* dy, const aclTensor* x, const aclTensor* indices, const aclIntArray* kernel,
    const aclIntArray* stride, const aclIntArray* padding, const aclIntArray* dilation, bool ceil,
    const aclTensor* dx, uint64_t* workspaceSize, aclOpExecutor** executor) {
  return Plan<ops::MaxPool2dWithMaskBackward>(workspaceSize, executor, dy, x, indices, kernel,
                                              stride, padding, dilation, ceil, dx);
}

aclnnStatus aclnnMaxPool2dWithMaskBackward(void* workspace, uint64_t workspaceSize,
                                           aclOpExecutor* executor, aclrtStream stream) {
  return Run<ops::MaxPool2dWithMaskBackward>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnMaxPoolGetWorkspaceSize(const aclTensor* x, const aclIntArray* kernel,
                                         const aclIntArray* stride, int64_t autoPad,
                                         const aclIntArray* pads, const aclIntArray* dilation,
                                         bool ceil, const aclTensor* out, uint64_t* workspaceSize,
                                         aclOpExecutor** executor) {
  return Plan<ops::MaxPool>(workspaceSize, executor, x, kernel, stride, LowerHalf(autoPad), pads,
                            dilation, ceil, out);
}

aclnnStatus aclnnMaxPool(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                         aclrtStream stream) {
  return Run<ops::MaxPool>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnAvgPool2dGetWorkspaceSize(const aclTensor* x, const aclIntArray* kernel,
                                           const aclIntArray* stride, const aclIntArray* padding,
                                           bool ceil, bool countPad, int64_t divisor, int8_t cube,
                                           const aclTensor* out, uint64_t* workspaceSize,
                                           aclOpExecutor** executor) {
  return Plan<ops::AvgPool2d>(workspaceSize, executor, x, kernel, stride, padding, ceil, countPad,
                              divisor, cube, out);
}

aclnnStatus aclnnAvgPool2d(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                           aclrtStream stream) {
  return Run<ops::AvgPool2d>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnAvgPool2dBackwardGetWorkspaceSize(
    const aclTensor* dy, const aclTensor* x, const aclIntArray* kernel, const aclIntArray* stride,
    const aclIntArray* padding, bool ceil, bool countPad, int64_t divisor, int8_t cube,
    const aclTensor* dx, uint64_t* workspaceSize, aclOpExecutor** executor) {
  return Plan<ops::AvgPool2dBackward>(workspaceSize, executor, dy, x, kernel, stride, padding, ceil,
                                      countPad, divisor, cube, dx);
}

aclnnStatus aclnnAvgPool2dBackward(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                                   aclrtStream stream) {
  return Run<ops::AvgPool2dBackward>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnAdaptiveAvgPool2dGetWorkspaceSize(const aclTensor* x, const aclIntArray* outSize,
                                                   const aclTensor* out, uint64_t* workspaceSize,
                                                   aclOpExecutor** executor) {
  return Plan<ops::AdaptiveAvgPool2d>(workspaceSize, executor, x, outSize, out);
}

aclnnStatus aclnnAdaptiveAvgPool2d(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                                   aclrtStream stream) {
  return Run<ops::AdaptiveAvgPool2d>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnAdaptiveAvgPool2dBackwardGetWorkspaceSize(const aclTensor* dy, const aclTensor* x,
                                                           const aclTensor* dx,
                                                           uint64_t* workspaceSize,
                                                           aclOpExecutor** executor) {
  return Plan<ops::AdaptiveAvgPool2dBackward>(workspaceSize, executor, dy, x, dx);
}

aclnnStatus aclnnAdaptiveAvgPool2dBackward(void* workspace, uint64_t workspaceSize,
                                           aclOpExecutor* executor, aclrtStream stream) {
  return Run<ops::AdaptiveAvgPool2dBackward>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnUpsampleNearest2dGetWorkspaceSize(const aclTensor* x, const aclIntArray* outSize,
                                                   const aclTensor* out, uint64_t* workspaceSize,
                                                   aclOpExecutor** executor) {
  return Plan<ops::UpsampleNearest2d>(workspaceSize, executor, x, outSize, out);
}

aclnnStatus aclnnUpsampleNearest2d(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                                   aclrtStream stream) {
  return Run<ops::UpsampleNearest2d>(workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnIm2colGetWorkspaceSize(const aclTensor* x, const aclIntArray* kernel,
                                        const aclIntArray* dilation, const aclIntArray* padding,
                                        const aclIntArray* stride, const aclTensor* out,
                                        uint64_t* workspaceSize, aclOpExecutor** executor) {
  return Plan<ops::Im2col>(workspaceSize, executor, x, kernel, dilation, padding, stride, out);
}

aclnnStatus aclnnIm2col(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                        aclrtStream stream) {
  return Run<ops::Im2col>(workspace, workspaceSize, executor, stream);
}
