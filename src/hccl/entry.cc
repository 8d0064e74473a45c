#include "hccl/entry.h"

#include <cstring>

#include "acl/acl.h"
#include "opsnn/companion.h"

namespace opsnn::hccl {

HcclResult ReportCurrentException(const char* who) noexcept {
  const auto report = [&](HcclResult status, const char* message) {
    opsnnSetRecentErrMsg(who, message);
    return status;
  };
  try {
    throw;
  } catch (const Failure& failure) {
    return report(failure.status(), failure.what());
  } catch (const Error& error) {
    if (error.fault() == Fault::kUnsupported) return report(HCCL_E_UNSUPPORTED, error.what());
    return report(error.fault() == Fault::kInternal ? HCCL_E_INTERNAL : HCCL_E_BAD_ARGUMENT,
                  error.what());
  } catch (const std::bad_alloc&) {
    return report(HCCL_E_INTERNAL, "out of memory");
  } catch (const std::exception& error) {
    return report(HCCL_E_INTERNAL, error.what());
  } catch (...) {
    return report(HCCL_E_INTERNAL, "an unknown exception");
  }
}

void CheckRuntime(aclError status) {
  if (status == ACL_SUCCESS) return;
  const std::string_view text = aclGetRecentErrMsg();
  const size_t end_of_name = text.find(": ");
  Fail(status == ACL_ERROR_INVALID_PARAM ? Fault::kInvalid : Fault::kInternal,
       text.substr(end_of_name == text.npos ? 0 : end_of_name + 2));
}

bool IsBeingCaptured(aclrtStream stream) {
  aclmdlRICaptureStatus status{};
  aclmdlRI model = nullptr;
  CheckRuntime(aclmdlRICaptureGetInfo(stream, &status, &model));
  return status != ACL_MODEL_RI_CAPTURE_STATUS_NONE;
}

void Capture(const char* who, aclrtStream stream, std::function<void()> work) {
  struct Captured {
    const char* who;
    std::function<void()> work;
  };
  const auto replay = [](void* argument) {
    const auto* captured = static_cast<Captured*>(argument);
    return Guard(captured->who, captured->work) == HCCL_SUCCESS ? nullptr : aclGetRecentErrMsg();
  };
  const auto release = [](void* argument) { delete static_cast<Captured*>(argument); };
  CheckRuntime(opsnnSubmitHostWork(stream, replay, release, new Captured{who, std::move(work)}));
}

int CheckRank(const Communicator& communicator, uint32_t rank, std::string_view argument) {
  if (rank >= static_cast<uint32_t>(communicator.size())) {
    Refuse(argument, ": expected 0 to ", communicator.size() - 1, ", given ", rank);
  }
  return static_cast<int>(rank);
}

Bytes CheckBuffer(const char* argument, const void* buffer, size_t size, uint64_t count,
                  uint64_t first) {
  if (count == 0) return {};
  constexpr uint64_t kMostElements = uint64_t{1} << 44;
  if (count > kMostElements || first > kMostElements) {
    Refuse(argument, ": expected a size that memory can have, given ", count,
           " elements from element ", first);
  }
  auto* start = static_cast<std::byte*>(const_cast<void*>(Required(buffer, argument)));
  CheckRuntime(opsnnCheckHostMemory(argument, start, (first + count) * size));
  return {start + first * size, count * size};
}

}  // namespace opsnn::hccl
