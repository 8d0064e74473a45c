// The first step of every function that takes an operator's name and its arguments.
#pragma once

#include <span>

#include "api/guard.h"
#include "opsnn/opsnn.h"
#include "registry/operators.h"

namespace opsnn {

// Refuses arguments that differ from the parameters in number or kind.
void CheckKinds(const Operator& op, const opsnnArgument* arguments, size_t count);

// Returns the status of body(op, arguments), once the name and the kinds are known to be good.
template <class Body>
aclnnStatus WithOperator(std::string_view who, const char* name, const opsnnArgument* arguments,
                         size_t count, const Body& body) noexcept {
  const Operator* op = nullptr;
  aclnnStatus status = Guard(who, [&] { op = &FindOperator(Required(name, "name")); });
  if (op != nullptr) status = Guard(op->name, [&] { CheckKinds(*op, arguments, count); });
  return status == ACLNN_SUCCESS ? body(*op, std::span(arguments, count)) : status;
}

}  // namespace opsnn
