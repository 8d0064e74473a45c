#include "api/guard.h"

#include <cstdio>
#include <new>

#include "core/client.h"

namespace opsnn {
namespace {

thread_local char recent_failure[2048];

}  // namespace

void RememberFailure(std::string_view who, std::string_view message) noexcept {
  std::snprintf(recent_failure, sizeof recent_failure, "%.*s: %.*s", static_cast<int>(who.size()),
                who.data(), static_cast<int>(message.size()), message.data());
}

const char* RecentFailure() noexcept { return recent_failure; }

Fault RememberCurrentException(std::string_view who) noexcept {
  try {
    throw;
  } catch (const Error& error) {
    RememberFailure(who, error.what());
    return error.fault();
  } catch (const std::bad_alloc&) {
    RememberFailure(who, "out of memory");
    return Fault::kNoMemory;
  } catch (const std::exception& error) {
    RememberFailure(who, error.what());
  } catch (...) {
    RememberFailure(who, "an unknown exception");
  }
  return Fault::kInternal;
}

aclError RuntimeStatus(Fault fault) noexcept {
  switch (fault) {
    case Fault::kNullPointer:
    case Fault::kInvalid:
      return ACL_ERROR_INVALID_PARAM;
    case Fault::kNoSuchDevice:
      return ACL_ERROR_RT_INVALID_DEVICEID;
    case Fault::kUnsupported:
      return ACL_ERROR_RT_FEATURE_NOT_SUPPORT;
    case Fault::kNoMemory:
      return ACL_ERROR_RT_MEMORY_ALLOCATION;
    default:
      return ACL_ERROR_INTERNAL_ERROR;
  }
}

namespace {

aclnnStatus OwnOperatorStatus(Fault fault) {
  switch (fault) {
    case Fault::kNullPointer:
      return ACLNN_ERR_PARAM_NULLPTR;
    case Fault::kNoMemory:
    case Fault::kInternal:
      return ACLNN_ERR_INNER;
    default:
      return ACLNN_ERR_PARAM_INVALID;
  }
}

}  // namespace

aclnnStatus OperatorStatus(Fault fault) noexcept {
  const aclnnStatus status = OwnOperatorStatus(fault);
  if (!TorchNpuIsLoaded()) return status;
  // torch_npu explains a status from a table of its own, in which our 2 is "empty pointer".
  return status == ACLNN_ERR_INNER ? RuntimeStatus(fault) : ACL_ERROR_INVALID_PARAM;
}

}  // namespace opsnn
