/* Graphs: a stream's work, recorded once and replayed with no checking or planning. */
#ifndef OPSNN_ACL_ACL_MDL_H_
#define OPSNN_ACL_ACL_MDL_H_

#include "acl/acl_base.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef void* aclmdlRI;

/* All three mean the same here: a capture restricts no thread and no other stream. */
typedef enum aclmdlRICaptureMode OPSNN_ENUM_BASE {
  ACL_MODEL_RI_CAPTURE_MODE_GLOBAL = 0,
  ACL_MODEL_RI_CAPTURE_MODE_THREAD_LOCAL = 1,
  ACL_MODEL_RI_CAPTURE_MODE_RELAXED = 2
} aclmdlRICaptureMode;

/* Between these two, the operators, copies and fills given to the stream are recorded and not run.
 * Waiting for that stream, and using events on it, are refused meanwhile. */
aclError aclmdlRICaptureBegin(aclrtStream stream, aclmdlRICaptureMode mode);
aclError aclmdlRICaptureEnd(aclrtStream stream, aclmdlRI* graph);

/* Submits the work to any stream of the same device. It reads whatever then lies at the recorded
 * addresses. A graph keeps the memory from aclrtMalloc that it uses until it is destroyed, even
 * after aclrtFree; any other memory must still be valid. It shares the plan of a repeatable
 * executor that it recorded, so no two users of one such executor may run at once. */
aclError aclmdlRIExecuteAsync(aclmdlRI graph, aclrtStream stream);
aclError aclmdlRIDestroy(aclmdlRI graph);

#ifdef __cplusplus
}
#endif

#endif /* OPSNN_ACL_ACL_MDL_H_ */
