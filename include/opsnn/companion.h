/* For a library that adds entry points beside this one and works on its streams, as libhccl does.
 */
#ifndef OPSNN_COMPANION_H_
#define OPSNN_COMPANION_H_

#include "acl/acl_base.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Makes "who: message" what aclGetRecentErrMsg gives this thread. */
void opsnnSetRecentErrMsg(const char* who, const char* message);

/* Refuses bytes that leave their allocated block, that are freed, or that are a GPU's. */
aclError opsnnCheckHostMemory(const char* argument, const void* address, size_t bytes);

/* Until a hold is released, the stream's later work and events wait. Only a stream of the device
 * cpu can be held; another gives ACL_ERROR_RT_FEATURE_NOT_SUPPORT. */
typedef void* opsnnHold;
aclError opsnnHoldStream(aclrtStream stream, opsnnHold* hold);

/* Any thread may release it, once. Unless `failure` is null, the first call that waits for the hold
 * fails with that text. */
aclError opsnnReleaseHold(opsnnHold hold, const char* failure);

/* Like aclrtSynchronizeStream, but does not wait for holds. */
aclError opsnnSynchronizeStreamButHolds(aclrtStream stream);

/* Calls `work` once the stream's earlier work is done: now, or at each replay if the stream is
 * being captured. It returns null, or the text of a failure. `release` is called once, after the
 * last of those calls, and also if this one fails. */
aclError opsnnSubmitHostWork(aclrtStream stream, const char* (*work)(void* argument),
                             void (*release)(void* argument), void* argument);

#ifdef __cplusplus
}
#endif

#endif /* OPSNN_COMPANION_H_ */
