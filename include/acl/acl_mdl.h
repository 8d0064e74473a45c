/* Graphs: a stream's work, recorded once and replayed with no checking or planning. */
#ifndef OPSNN_ACL_ACL_MDL_H_
#define OPSNN_ACL_ACL_MDL_H_

#include "acl/acl_base.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef void* aclmdlRI;
typedef void* aclrtTaskGrp;

/* All three mean the same here: a capture restricts no thread and no other stream. */
typedef enum aclmdlRICaptureMode OPSNN_ENUM_BASE {
  ACL_MODEL_RI_CAPTURE_MODE_GLOBAL = 0,
  ACL_MODEL_RI_CAPTURE_MODE_THREAD_LOCAL = 1,
  ACL_MODEL_RI_CAPTURE_MODE_RELAXED = 2
} aclmdlRICaptureMode;

/* Swaps `mode` with the calling thread's, which starts as GLOBAL. */
aclError aclmdlRICaptureThreadExchangeMode(aclmdlRICaptureMode* mode);

/* Between these two, the operators, copies and fills given to the stream are recorded and not run,
 * and waiting for the stream is refused. Another stream that waits for an event recorded on it
 * joins the capture until it ends. A replay runs the work of all in the order of its recording. */
aclError aclmdlRICaptureBegin(aclrtStream stream, aclmdlRICaptureMode mode);
aclError aclmdlRICaptureEnd(aclrtStream stream, aclmdlRI* graph);

typedef enum aclmdlRICaptureStatus OPSNN_ENUM_BASE {
  ACL_MODEL_RI_CAPTURE_STATUS_NONE = 0,
  ACL_MODEL_RI_CAPTURE_STATUS_ACTIVE = 1,
  ACL_MODEL_RI_CAPTURE_STATUS_INVALIDATED =
      2 /* Never: a refused call leaves a capture as it was. */
} aclmdlRICaptureStatus;

/* `graph`, which may be null, gets the handle that aclmdlRICaptureEnd will give, or null. */
aclError aclmdlRICaptureGetInfo(aclrtStream stream, aclmdlRICaptureStatus* status, aclmdlRI* graph);

/* A task group is the part of a capture between the first two. The work given to any stream of the
 * device between the other two is not run, and replaces the group's in later replays. The handle
 * lasts as long as the graph. */
aclError aclmdlRICaptureTaskGrpBegin(aclrtStream stream);
aclError aclmdlRICaptureTaskGrpEnd(aclrtStream stream, aclrtTaskGrp* group);
aclError aclmdlRICaptureTaskUpdateBegin(aclrtStream stream, aclrtTaskGrp group);
aclError aclmdlRICaptureTaskUpdateEnd(aclrtStream stream);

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
