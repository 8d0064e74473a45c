#include "acl/acl_virtual_memory.h"

#include "api/guard.h"

namespace {

aclError NotSupported(std::string_view who) {
  opsnn::RememberFailure(who, "virtual memory is not supported; use aclrtMalloc");
  return ACL_ERROR_RT_FEATURE_NOT_SUPPORT;
}

}  // namespace

aclError aclrtMemGetAllocationGranularity(const aclrtPhysicalMemProp*, aclrtMemGranularityOptions,
                                          size_t*) {
  return NotSupported(__func__);
}
aclError aclrtReserveMemAddress(void**, size_t, size_t, void*, uint64_t) {
  return NotSupported(__func__);
}
aclError aclrtReleaseMemAddress(void*) { return NotSupported(__func__); }
aclError aclrtMallocPhysical(aclrtDrvMemHandle*, size_t, const aclrtPhysicalMemProp*, uint64_t) {
  return NotSupported(__func__);
}
aclError aclrtFreePhysical(aclrtDrvMemHandle) { return NotSupported(__func__); }
aclError aclrtMapMem(void*, size_t, size_t, aclrtDrvMemHandle, uint64_t) {
  return NotSupported(__func__);
}
aclError aclrtUnmapMem(void*) { return NotSupported(__func__); }
