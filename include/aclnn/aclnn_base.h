/* What every operator header builds on. */
#ifndef OPSNN_ACLNN_ACLNN_BASE_H_
#define OPSNN_ACLNN_ACLNN_BASE_H_

#include "aclnn/acl_meta.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Both are optional. configPath is unused and may be null. */
aclnnStatus aclnnInit(const char* configPath);
aclnnStatus aclnnFinalize(void);

#ifdef __cplusplus
}
#endif

#endif /* OPSNN_ACLNN_ACLNN_BASE_H_ */
