/* The functions of opsnn/products.h that are not operators. */
#ifndef OPSNN_PRODUCTS_HELPERS_H_
#define OPSNN_PRODUCTS_HELPERS_H_

#include "aclnn/aclnn_base.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The bytes that a weight takes once it is prepared. A single call, with no second phase. */
aclnnStatus aclnnCalculateMatmulWeightSizeV2(const aclIntArray* shape, aclDataType dtype,
                                             size_t* size);

#ifdef __cplusplus
}
#endif

#endif /* OPSNN_PRODUCTS_HELPERS_H_ */
