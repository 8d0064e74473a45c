/* What torch_npu asks about the toolkit and the chip, and the options that it sets as it starts.
 * The numbers are those that it was seen to pass. */
#ifndef OPSNN_ACL_ACL_OPTIONS_H_
#define OPSNN_ACL_ACL_OPTIONS_H_

#include "acl/acl_base.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The toolkit version that goes with the Ascend name of aclrtGetSocName, whatever the package.
 * `text` must hold 16 bytes. Not supported while that name is one of our own. */
aclError aclsysGetCANNVersion(int package, void* text);
aclError aclsysGetVersionStr(const char* package, char* text);

typedef enum aclDeviceInfo OPSNN_ENUM_BASE {
  ACL_DEVICE_INFO_AI_CORE_NUM = 0,
  ACL_DEVICE_INFO_VECTOR_CORE_NUM = 1,
  ACL_DEVICE_INFO_L2_SIZE = 2
} aclDeviceInfo;

/* Of the host: both counts are the threads that a call may use, and the size is in bytes. */
aclError aclGetDeviceCapability(uint32_t deviceId, aclDeviceInfo what, int64_t* value);

/* A result that is too large is always infinite, so any other mode is not supported. */
typedef enum aclrtFloatOverflowMode OPSNN_ENUM_BASE {
  ACL_RT_OVERFLOW_MODE_INFNAN = 1
} aclrtFloatOverflowMode;
aclError aclrtSetDeviceSatMode(aclrtFloatOverflowMode mode);

/* These are accepted and change nothing: results are always repeatable, no watchdog stops an
 * operator, and nothing is compiled. Options 0 to 15 are kept for the getter, and start at 0. */
aclError aclrtSetSysParamOpt(int option, int64_t value);
aclError aclrtGetSysParamOpt(int option, int64_t* value);
aclError aclrtCtxSetSysParamOpt(int option, int64_t value);
aclError aclrtSetOpExecuteTimeOut(uint32_t seconds);
aclError aclrtSetOpWaitTimeout(uint32_t seconds);
aclError aclSetCompileopt(int option, const char* value);

/* A hint to the caches, which need none. */
aclError aclrtCmoAsync(void* memory, size_t size, int operation, aclrtStream stream);

/* Streams have no attributes: this returns ACL_ERROR_RT_PARAM_INVALID. */
aclError aclrtSetStreamAttribute(aclrtStream stream, int attribute, void* value);

/* A line of the client's log. It is printed if ASCEND_SLOG_PRINT_TO_STDOUT is 1. */
void aclAppLog(int level, const char* file, const char* function, uint32_t line, const char* format,
               ...);

#ifdef __cplusplus
}
#endif

#endif /* OPSNN_ACL_ACL_OPTIONS_H_ */
