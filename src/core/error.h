// Failures travel as exceptions and become status codes at the C boundary, in api/guard.h, which
// also puts the name of the operator or function in front of the message.
#pragma once

#include <stdexcept>
#include <string>

#include "core/text.h"

namespace opsnn {

enum class Fault { kNullPointer, kInvalid, kNoSuchDevice, kUnsupported, kNoMemory, kInternal };

class Error : public std::runtime_error {
 public:
  Error(Fault fault, const std::string& message) : std::runtime_error(message), fault_(fault) {}
  Fault fault() const { return fault_; }

 private:
  Fault fault_;
};

template <class... Pieces>
[[noreturn, gnu::cold, gnu::noinline]] void Fail(Fault fault, const Pieces&... message) {
  throw Error(fault, Concat(message...));
}

// Refuses a bad argument. By convention: "argument: expected ..., given ...".
template <class... Pieces>
[[noreturn]] void Refuse(const Pieces&... message) {
  Fail(Fault::kInvalid, message...);
}

template <class T>
T* Required(T* pointer, std::string_view argument) {
  if (pointer == nullptr) Fail(Fault::kNullPointer, argument, ": expected a pointer, given null");
  return pointer;
}

}  // namespace opsnn
