/* The functions of opsnn/movement.h that are not operators. */
#ifndef OPSNN_MOVEMENT_HELPERS_H_
#define OPSNN_MOVEMENT_HELPERS_H_

#include "aclnn/aclnn_base.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Holds a stream of the cpu device up. `cycles` has one number, and a cycle is a nanosecond. */
aclnnStatus aclnnSleepGetWorkspaceSize(const aclIntArray* cycles, uint64_t* workspaceSize,
                                       aclOpExecutor** executor);
aclnnStatus aclnnSleep(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                       aclrtStream stream);

#ifdef __cplusplus
}
#endif

#endif /* OPSNN_MOVEMENT_HELPERS_H_ */
