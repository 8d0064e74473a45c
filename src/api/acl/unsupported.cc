// Functions that torch_npu links and that we do not implement. No header declares them, so that a
// program that needs one fails when it is built. Arguments that they ignore are left unnamed, which
// the C calling convention allows. scripts/generate/records.py reads the names from this file.
#include <cstdint>

#include "api/guard.h"

namespace {

// Not ACL_ERROR_RT_FEATURE_NOT_SUPPORT, after which torch_npu goes on as if all were well.
aclError ReportUnsupported(std::string_view who, std::string_view why) {
  opsnn::RememberFailure(who, why);
  return ACL_ERROR_FEATURE_UNSUPPORTED;
}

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

}  // extern "C"
