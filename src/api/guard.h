// The C boundary: no exception passes it, and every failure leaves its text for the thread.
#pragma once

#include <string_view>

#include "acl/acl_base.h"
#include "aclnn/acl_meta.h"
#include "core/error.h"

namespace opsnn {

// Stores "who: message" without allocating.
void RememberFailure(std::string_view who, std::string_view message) noexcept;
const char* RecentFailure() noexcept;

// Call while handling an exception.
Fault RememberCurrentException(std::string_view who) noexcept;

aclError RuntimeStatus(Fault fault) noexcept;
aclnnStatus OperatorStatus(Fault fault) noexcept;

template <class Body>
aclError GuardRuntime(std::string_view who, const Body& body) noexcept {
  try {
    body();
    return ACL_SUCCESS;
  } catch (...) {
    return RuntimeStatus(RememberCurrentException(who));
  }
}

template <class Body>
aclnnStatus Guard(std::string_view who, const Body& body) noexcept {
  try {
    body();
    return ACLNN_SUCCESS;
  } catch (...) {
    return OperatorStatus(RememberCurrentException(who));
  }
}

// For functions that return a new object, or null.
template <class Body>
auto GuardCreation(std::string_view who, const Body& body) noexcept {
  decltype(body()) created = nullptr;
  Guard(who, [&] { created = body(); });
  return created;
}

// Refuses a value outside an enum whose members are 0 to `last`.
inline void CheckEnum(int value, int last, std::string_view argument) {
  if (value < 0 || value > last) Refuse(argument, ": expected 0 to ", last, ", given ", value);
}

}  // namespace opsnn
