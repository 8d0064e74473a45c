/* Convolution, pooling and other operators on windows; docs/operators.md gives each formula and
 * constraint. */
#ifndef OPSNN_CONVOLUTION_H_
#define OPSNN_CONVOLUTION_H_

#include "aclnn/aclnn_base.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Header: aclnn_convolution.h */
aclnnStatus aclnnConvolutionGetWorkspaceSize(const aclTensor* x, const aclTensor* w,
                                             const aclTensor* bias, const aclIntArray* stride,
                                             const aclIntArray* padding,
                                             const aclIntArray* dilation, bool transposed,
                                             const aclIntArray* outputPadding, int64_t groups,
                                             const aclTensor* out, int8_t cube,
                                             uint64_t* workspaceSize, aclOpExecutor** executor);
aclnnStatus aclnnConvolution(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                             aclrtStream stream);

/* Header: aclnn_convolution_backward.h */
aclnnStatus aclnnConvolutionBackwardGetWorkspaceSize(
    const aclTensor* dy, const aclTensor* x, const aclTensor* w, const aclIntArray* biasSizes,
    const aclIntArray* stride, const aclIntArray* padding, const aclIntArray* dilation,
    bool transposed, const aclIntArray* outputPadding, int64_t groups, const aclBoolArray* mask,
    int8_t cube, const aclTensor* dx, const aclTensor* dw, const aclTensor* dbias,
    uint64_t* workspaceSize, aclOpExecutor** executor);
aclnnStatus aclnnConvolutionBackward(void* workspace, uint64_t workspaceSize,
                                     aclOpExecutor* executor, aclrtStream stream);

/* Header: aclnn_max_pool2d_with_indices.h */
aclnnStatus aclnnMaxPool2dWithIndicesGetWorkspaceSize(
    const aclTensor* x, const aclIntArray* kernel, const aclIntArray* stride,
    const aclIntArray* padding, const aclIntArray* dilation, bool ceil, const aclTensor* out,
    const aclTensor* indices, uint64_t* workspaceSize, aclOpExecutor** executor);
aclnnStatus aclnnMaxPool2dWithIndices(void* workspace, uint64_t workspaceSize,
                                      aclOpExecutor* executor, aclrtStream stream);
aclnnStatus aclnnMaxPool2dWithMaskGetWorkspaceSize(
    const aclTensor* x, const aclIntArray* kernel, const aclIntArray* stride,
    const aclIntArray* padding, const aclIntArray* dilation, bool ceil, const aclTensor* out,
    const aclTensor* indices, uint64_t* workspaceSize, aclOpExecutor** executor);
aclnnStatus aclnnMaxPool2dWithMask(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                                   aclrtStream stream);

/* Header: aclnn_max_pool2d_with_indices_backward.h */
aclnnStatus aclnnMaxPool2dWithIndicesBackwardGetWorkspaceSize(
    const aclTensor* dy, const aclTensor* x, const aclTensor* indices, const aclIntArray* kernel,
    const aclIntArray* stride, const aclIntArray* padding, const aclIntArray* dilation, bool ceil,
    const aclTensor* dx, uint64_t* workspaceSize, aclOpExecutor** executor);
aclnnStatus aclnnMaxPool2dWithIndicesBackward(void* workspace, uint64_t workspaceSize,
                                              aclOpExecutor* executor, aclrtStream stream);
aclnnStatus aclnnMaxPool2dWithMaskBackwardGetWorkspaceSize(
    const aclTensor* dy, const aclTensor* x, const aclTensor* indices, const aclIntArray* kernel,
    const aclIntArray* stride, const aclIntArray* padding, const aclIntArray* dilation, bool ceil,
    const aclTensor* dx, uint64_t* workspaceSize, aclOpExecutor** executor);
aclnnStatus aclnnMaxPool2dWithMaskBackward(void* workspace, uint64_t workspaceSize,
                                           aclOpExecutor* executor, aclrtStream stream);

/* Header: aclnn_max_pool.h */
aclnnStatus aclnnMaxPoolGetWorkspaceSize(const aclTensor* x, const aclIntArray* kernel,
                                         const aclIntArray* stride, int64_t autoPad,
                                         const aclIntArray* pads, const aclIntArray* dilation,
                                         bool ceil, const aclTensor* out, uint64_t* workspaceSize,
                                         aclOpExecutor** executor);
aclnnStatus aclnnMaxPool(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                         aclrtStream stream);

/* Header: aclnn_avgpool2d.h */
aclnnStatus aclnnAvgPool2dGetWorkspaceSize(const aclTensor* x, const aclIntArray* kernel,
                                           const aclIntArray* stride, const aclIntArray* padding,
                                           bool ceil, bool countPad, int64_t divisor, int8_t cube,
                                           const aclTensor* out, uint64_t* workspaceSize,
                                           aclOpExecutor** executor);
aclnnStatus aclnnAvgPool2d(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                           aclrtStream stream);

/* Header: aclnn_avgpool2d_backward.h */
aclnnStatus aclnnAvgPool2dBackwardGetWorkspaceSize(
    const aclTensor* dy, const aclTensor* x, const aclIntArray* kernel, const aclIntArray* stride,
    const aclIntArray* padding, bool ceil, bool countPad, int64_t divisor, int8_t cube,
    const aclTensor* dx, uint64_t* workspaceSize, aclOpExecutor** executor);
aclnnStatus aclnnAvgPool2dBackward(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                                   aclrtStream stream);

/* Header: aclnn_adaptive_avg_pool2d.h */
aclnnStatus aclnnAdaptiveAvgPool2dGetWorkspaceSize(const aclTensor* x, const aclIntArray* outSize,
                                                   const aclTensor* out, uint64_t* workspaceSize,
                                                   aclOpExecutor** executor);
aclnnStatus aclnnAdaptiveAvgPool2d(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                                   aclrtStream stream);

/* Header: aclnn_adaptive_avg_pool2d_backward.h */
aclnnStatus aclnnAdaptiveAvgPool2dBackwardGetWorkspaceSize(const aclTensor* dy, const aclTensor* x,
                                                           const aclTensor* dx,
                                                           uint64_t* workspaceSize,
                                                           aclOpExecutor** executor);
aclnnStatus aclnnAdaptiveAvgPool2dBackward(void* workspace, uint64_t workspaceSize,
                                           aclOpExecutor* executor, aclrtStream stream);

/* Header: aclnn_upsample_nearest_2d.h */
aclnnStatus aclnnUpsampleNearest2dGetWorkspaceSize(const aclTensor* x, const aclIntArray* outSize,
                                                   const aclTensor* out, uint64_t* workspaceSize,
                                                   aclOpExecutor** executor);
aclnnStatus aclnnUpsampleNearest2d(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                                   aclrtStream stream);

/* Header: aclnn_im2col.h */
aclnnStatus aclnnIm2colGetWorkspaceSize(const aclTensor* x, const aclIntArray* kernel,
                                        const aclIntArray* dilation, const aclIntArray* padding,
                                        const aclIntArray* stride, const aclTensor* out,
                                        uint64_t* workspaceSize, aclOpExecutor** executor);
aclnnStatus aclnnIm2col(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                        aclrtStream stream);

#ifdef __cplusplus
}
#endif

#endif /* OPSNN_CONVOLUTION_H_ */
