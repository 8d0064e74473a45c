/* The functions of opsnn/layers.h that are not operators. */
#ifndef OPSNN_LAYERS_HELPERS_H_
#define OPSNN_LAYERS_HELPERS_H_

#include "aclnn/aclnn_base.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The storage and the format of the result of aclnnNpuFormatCast. A single call, with no second
 * phase. The caller frees *shape with delete[]. `blockDataType` sizes a card's blocks, and has no
 * effect. A dense `x` must start where its storage does. */
aclnnStatus aclnnNpuFormatCastCalculateSizeAndFormat(const aclTensor* x, int format,
                                                     int blockDataType, int64_t** shape,
                                                     uint64_t* rank, int* actualFormat);

#ifdef __cplusplus
}
#endif

#endif /* OPSNN_LAYERS_HELPERS_H_ */
