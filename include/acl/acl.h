/* The whole runtime: devices, streams, events, memory and graphs. */
#ifndef OPSNN_ACL_ACL_H_
#define OPSNN_ACL_ACL_H_

#include "acl/acl_base.h"
#include "acl/acl_mdl.h"
#include "acl/acl_options.h"
#include "acl/acl_rt.h"
#include "acl/acl_virtual_memory.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Reads the OPSNN_ environment variables. configPath is unused and may be null. A second call
 * returns ACL_ERROR_REPEAT_INITIALIZE and changes nothing. */
aclError aclInit(const char* configPath);
/* Waits for all work. Memory and handles stay valid, and aclInit may be called again. */
aclError aclFinalize(void);

/* The calling thread's last failure. Never null; valid until that thread's next failure. */
const char* aclGetRecentErrMsg(void);
aclError aclrtGetVersion(int32_t* major, int32_t* minor, int32_t* patch);

#ifdef __cplusplus
}
#endif

#endif /* OPSNN_ACL_ACL_H_ */
