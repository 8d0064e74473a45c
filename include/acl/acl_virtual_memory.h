/* Virtual memory is not offered. Clients ask for it and fall back on aclrtMalloc, so it is
 * declared, and every function returns ACL_ERROR_RT_FEATURE_NOT_SUPPORT. The numbers and the order
 * of the fields are our own. */
#ifndef OPSNN_ACL_ACL_VIRTUAL_MEMORY_H_
#define OPSNN_ACL_ACL_VIRTUAL_MEMORY_H_

#include "acl/acl_rt.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef void* aclrtDrvMemHandle;

typedef enum aclrtMemHandleType OPSNN_ENUM_BASE { ACL_MEM_HANDLE_TYPE_NONE = 0 } aclrtMemHandleType;

typedef enum aclrtMemAllocationType OPSNN_ENUM_BASE {
  ACL_MEM_ALLOCATION_TYPE_PINNED = 0
} aclrtMemAllocationType;

typedef enum aclrtMemLocationType OPSNN_ENUM_BASE {
  ACL_MEM_LOCATION_TYPE_DEVICE = 0
} aclrtMemLocationType;

typedef enum aclrtMemGranularityOptions OPSNN_ENUM_BASE {
  ACL_RT_MEM_ALLOC_GRANULARITY_RECOMMENDED = 0
} aclrtMemGranularityOptions;

typedef struct aclrtMemLocation {
  uint32_t id;
  aclrtMemLocationType type;
} aclrtMemLocation;

typedef struct aclrtPhysicalMemProp {
  aclrtMemHandleType handleType;
  aclrtMemAllocationType allocationType;
  aclrtMemAttr memAttr;
  aclrtMemLocation location;
  uint64_t reserve;
} aclrtPhysicalMemProp;

aclError aclrtMemGetAllocationGranularity(const aclrtPhysicalMemProp* prop,
                                          aclrtMemGranularityOptions option, size_t* granularity);
aclError aclrtReserveMemAddress(void** address, size_t size, size_t alignment, void* hint,
                                uint64_t flags);
aclError aclrtReleaseMemAddress(void* address);
aclError aclrtMallocPhysical(aclrtDrvMemHandle* handle, size_t size,
                             const aclrtPhysicalMemProp* prop, uint64_t flags);
aclError aclrtFreePhysical(aclrtDrvMemHandle handle);
aclError aclrtMapMem(void* address, size_t size, size_t offset, aclrtDrvMemHandle handle,
                     uint64_t flags);
aclError aclrtUnmapMem(void* address);

#ifdef __cplusplus
}
#endif

#endif /* OPSNN_ACL_ACL_VIRTUAL_MEMORY_H_ */
