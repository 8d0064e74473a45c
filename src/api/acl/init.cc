// Start, finish, error text and the small conversions.
#include <atomic>

#include "acl/acl.h"
#include "aclnn/aclnn_base.h"
#include "api/acl/chip.h"
#include "api/acl/runtime.h"
#include "api/guard.h"
#include "backend/sim/ledger/ledger.h"
#include "math/element.h"
#include "math/float_mode.h"

using namespace opsnn;

namespace {

enum class Stage { kFresh, kInitialized, kFinalized };
std::atomic<Stage> stage = Stage::kFresh;

}  // namespace

aclError aclInit(const char* /*configPath*/) {
  if (stage != Stage::kInitialized) {
    const aclError status = GuardRuntime(__func__, [] {
      ReloadSettings();
      CurrentSettings();
      CurrentDevice();
      PresentedChip();
      PresentedDeviceCount();
    });
    if (status != ACL_SUCCESS) return status;
    if (stage.exchange(Stage::kInitialized) != Stage::kInitialized) return ACL_SUCCESS;
  }
  RememberFailure(__func__, "already called, with no aclFinalize since");
  return ACL_ERROR_REPEAT_INITIALIZE;
}

aclError aclFinalize() {
  Stage found = Stage::kInitialized;
  if (stage.compare_exchange_strong(found, Stage::kFinalized)) {
    const aclError status = GuardRuntime(__func__, SynchronizeAllStreams);
    const aclError written = GuardRuntime(__func__, sim::Ledger::WriteAll);
    return written != ACL_SUCCESS ? written : status;
  }
  RememberFailure(__func__, "expected a call of aclInit first");
  return found == Stage::kFresh ? ACL_ERROR_UNINITIALIZE : ACL_ERROR_REPEAT_FINALIZE;
}

aclnnStatus aclnnInit(const char* /*configPath*/) {
  return Guard(__func__, [] {
    CurrentSettings();
    CurrentDevice();
  });
}

aclnnStatus aclnnFinalize() { return ACLNN_SUCCESS; }

const char* aclGetRecentErrMsg() { return RecentFailure(); }

aclError aclrtGetVersion(int32_t* major, int32_t* minor, int32_t* patch) {
  return GuardRuntime(__func__, [&] {
    Required(major, "major");
    Required(minor, "minor");
    *Required(patch, "patch") = OPSNN_VERSION_PATCH;
    *minor = OPSNN_VERSION_MINOR;
    *major = OPSNN_VERSION_MAJOR;
  });
}

aclFloat16 aclFloatToFloat16(float value) {
  const FloatMode mode(Subnormals::kKeep);
  aclFloat16 half = 0;
  StoreElement(kFloat16, &half, value);
  return half;
}

float aclFloat16ToFloat(aclFloat16 value) {
  const FloatMode mode(Subnormals::kKeep);
  return static_cast<float>(LoadElement(kFloat16, &value));
}

size_t aclDataTypeSize(aclDataType dataType) {
  return IsDType(dataType) ? SizeOf(static_cast<DType>(dataType)) : 0;
}
