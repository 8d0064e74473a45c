// Functions that torch_npu links and that we do not implement. No header declares them, so that a
// program that needs one fails when it is built. Arguments that they ignore are left unnamed, which
// the C calling convention allows. scripts/generate/records.py reads the names from this file.
#include <cstdint>
#include <cstdio>

#include "api/guard.h"

namespace {

// Not ACL_ERROR_RT_FEATURE_NOT_SUPPORT, after which torch_npu goes on as if all were well.
aclError ReportUnsupported(std::string_view who, std::string_view why) {
  opsnn::RememberFailure(who, why);
  return ACL_ERROR_FEATURE_UNSUPPORTED;
}

aclError ReportMissingOperator(std::string_view who, const char* type) {
  char why[512];
  std::snprintf(why, sizeof why,
                "not supported: opsnn has no operator %s. It runs aclnn operators only, and the "
                "client found none for this call, or was told to compile (jit_compile=True)",
                type != nullptr ? type : "(null)");
  return ReportUnsupported(who, why);
}

constexpr std::string_view kNoCompiledOperators = "not supported: opsnn runs aclnn operators only";
constexpr std::string_view kNoKernels = "not supported: opsnn runs no Ascend C kernels";
constexpr std::string_view kNoProfiler = "not supported: set OPSNN_TRACE to record the calls";
constexpr std::string_view kNoDump = "not supported: opsnn dumps no tensors";
constexpr std::string_view kNoSharing = "not supported: processes share no device memory";
constexpr std::string_view kNoCallbacks = "not supported: streams run no callbacks";

}  // namespace

#define OPSNN_UNSUPPORTED(name, why) \
  aclError name() { return ReportUnsupported(#name, why); }
// For one that returns an object, a count or the like, and has no status to give.
#define OPSNN_UNSUPPORTED_RETURNING(name, value, why) \
  auto name() { return ReportUnsupported(#name, why), (value); }

extern "C" {

aclError aclopCompileAndExecute(const char* type) { return ReportMissingOperator(__func__, type); }
aclError aclopCompileAndExecuteV2(const char* type) {
  return ReportMissingOperator(__func__, type);
}

// The creators give null, and destroying null succeeds. These run after a failed call, whose
// message they must leave in place.
aclError aclDestroyDataBuffer(const void* buffer) {
  return buffer == nullptr ? ACL_SUCCESS : ReportUnsupported(__func__, kNoCompiledOperators);
}
void aclDestroyTensorDesc(const void* description) {
  if (description != nullptr) ReportUnsupported(__func__, kNoCompiledOperators);
}
void aclopDestroyAttr(const void* attributes) {
  if (attributes != nullptr) ReportUnsupported(__func__, kNoCompiledOperators);
}
aclDataType aclGetTensorDescType() { return ACL_DT_UNDEFINED; }
aclFormat aclGetTensorDescFormat() { return ACL_FORMAT_UNDEFINED; }
size_t aclGetTensorDescNumDims() { return 0; }

OPSNN_UNSUPPORTED_RETURNING(aclCreateDataBuffer, static_cast<void*>(nullptr), kNoCompiledOperators)
OPSNN_UNSUPPORTED_RETURNING(aclCreateTensorDesc, static_cast<void*>(nullptr), kNoCompiledOperators)
OPSNN_UNSUPPORTED_RETURNING(aclopCreateAttr, static_cast<void*>(nullptr), kNoCompiledOperators)
OPSNN_UNSUPPORTED(aclGetTensorDescDimV2, kNoCompiledOperators)
OPSNN_UNSUPPORTED(aclSetTensorDescName, kNoCompiledOperators)
OPSNN_UNSUPPORTED(aclSetTensorFormat, kNoCompiledOperators)
OPSNN_UNSUPPORTED(aclSetTensorPlaceMent, kNoCompiledOperators)
OPSNN_UNSUPPORTED(aclSetTensorShape, kNoCompiledOperators)
OPSNN_UNSUPPORTED(aclopSetAttrBool, kNoCompiledOperators)
OPSNN_UNSUPPORTED(aclopSetAttrDataType, kNoCompiledOperators)
OPSNN_UNSUPPORTED(aclopSetAttrFloat, kNoCompiledOperators)
OPSNN_UNSUPPORTED(aclopSetAttrInt, kNoCompiledOperators)
OPSNN_UNSUPPORTED(aclopSetAttrListBool, kNoCompiledOperators)
OPSNN_UNSUPPORTED(aclopSetAttrListFloat, kNoCompiledOperators)
OPSNN_UNSUPPORTED(aclopSetAttrListInt, kNoCompiledOperators)
OPSNN_UNSUPPORTED(aclopSetAttrListListInt, kNoCompiledOperators)
OPSNN_UNSUPPORTED(aclopSetAttrString, kNoCompiledOperators)

OPSNN_UNSUPPORTED(aclrtBinaryGetFunction, kNoKernels)
OPSNN_UNSUPPORTED(aclrtBinaryLoadFromData, kNoKernels)
OPSNN_UNSUPPORTED(aclrtGetFunctionAddr, kNoKernels)
OPSNN_UNSUPPORTED(rtDevBinaryRegister, kNoKernels)
OPSNN_UNSUPPORTED(rtFunctionRegister, kNoKernels)
OPSNN_UNSUPPORTED(rtGetC2cCtrlAddr, kNoKernels)
OPSNN_UNSUPPORTED(rtKernelLaunch, kNoKernels)

OPSNN_UNSUPPORTED_RETURNING(MsprofGetHashId, uint64_t{0}, kNoProfiler)
OPSNN_UNSUPPORTED_RETURNING(MsprofSysCycleTime, uint64_t{0}, kNoProfiler)
OPSNN_UNSUPPORTED(MsprofRegisterCallback, kNoProfiler)
OPSNN_UNSUPPORTED(MsprofReportAdditionalInfo, kNoProfiler)
OPSNN_UNSUPPORTED(MsprofReportApi, kNoProfiler)
OPSNN_UNSUPPORTED(MsprofReportCompactInfo, kNoProfiler)

OPSNN_UNSUPPORTED(aclmdlFinalizeDump, kNoDump)
OPSNN_UNSUPPORTED(aclmdlInitDump, kNoDump)
OPSNN_UNSUPPORTED(aclmdlSetDump, kNoDump)

OPSNN_UNSUPPORTED(aclrtDeviceGetBareTgid, kNoSharing)
OPSNN_UNSUPPORTED(aclrtMemExportToShareableHandle, kNoSharing)
OPSNN_UNSUPPORTED(aclrtMemImportFromShareableHandle, kNoSharing)
OPSNN_UNSUPPORTED(aclrtMemSetPidToShareableHandle, kNoSharing)

OPSNN_UNSUPPORTED(aclrtProcessReport, kNoCallbacks)

// Stands in until libhccl.so is a library of its own. Its one setting asks for repeatable results.
int HcclSetConfig() { return 0; }

}  // extern "C"
