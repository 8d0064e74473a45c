/* Virtual memory: ranges of addresses, and pieces of memory that are mapped into them. Only cpu has
 * it. The numbers and the order of the fields are our own, and no field of `prop` is read. */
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

/* Returns ACL_ERROR_RT_FEATURE_NOT_SUPPORT, on which llama.cpp falls back on aclrtMalloc. */
aclError aclrtMemGetAllocationGranularity(const aclrtPhysicalMemProp* prop,
                                          aclrtMemGranularityOptions option, size_t* granularity);

/* A range starts on a multiple of 2 MiB and of `alignment`, which is 0 or a power of two. `hint`
 * and `flags` are unused. It can be released once nothing is mapped in it. */
aclError aclrtReserveMemAddress(void** address, size_t size, size_t alignment, void* hint,
                                uint64_t flags);
aclError aclrtReleaseMemAddress(void* address);

/* `size` is a multiple of the page size. All pieces together may not exceed the system's memory. A
 * piece that is freed while it is mapped lasts until it is unmapped. */
aclError aclrtMallocPhysical(aclrtDrvMemHandle* handle, size_t size,
                             const aclrtPhysicalMemProp* prop, uint64_t flags);
aclError aclrtFreePhysical(aclrtDrvMemHandle handle);

/* A piece is mapped whole, at one address at a time, and keeps its contents in between. */
aclError aclrtMapMem(void* address, size_t size, size_t offset, aclrtDrvMemHandle handle,
                     uint64_t flags);
aclError aclrtUnmapMem(void* address);

#ifdef __cplusplus
}
#endif

#endif /* OPSNN_ACL_ACL_VIRTUAL_MEMORY_H_ */
