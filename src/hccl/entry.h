// What the entry points share: the C boundary, handles, and the checks of arguments.
#pragma once

#include "core/error.h"
#include "hccl/communicator.h"

namespace opsnn::hccl {

// Call while handling an exception. Leaves its text for aclGetRecentErrMsg.
HcclResult ReportCurrentException(const char* who) noexcept;

template <class Body>
HcclResult Guard(const char* who, const Body& body) noexcept {
  try {
    body();
    return HCCL_SUCCESS;
  } catch (...) {
    return ReportCurrentException(who);
  }
}

// Throws the recent error if a call of libopsnn has failed.
void CheckRuntime(aclError status);

bool IsBeingCaptured(aclrtStream stream);

// Has each replay of the capture do this, after the work before it.
void Capture(const char* who, aclrtStream stream, std::function<void()> work);

std::shared_ptr<Communicator> FindCommunicator(HcclComm comm);

int CheckRank(const Communicator& communicator, uint32_t rank, std::string_view argument);

// `count` elements of `size` bytes, from element `first` of a client's buffer.
Bytes CheckBuffer(const char* argument, const void* buffer, size_t size, uint64_t count,
                  uint64_t first = 0);

}  // namespace opsnn::hccl
