// Failures that concern other ranks. A bad argument is an opsnn::Error, as elsewhere.
#pragma once

#include <chrono>
#include <stdexcept>
#include <string>

#include "core/text.h"
#include "hccl/hccl.h"

namespace opsnn::hccl {

class Failure : public std::runtime_error {
 public:
  template <class... Pieces>
  explicit Failure(HcclResult status, const Pieces&... message)
      : std::runtime_error(Concat(message...)), status_(status) {}
  HcclResult status() const { return status_; }

 private:
  HcclResult status_;
};

using Clock = std::chrono::steady_clock;

struct TimeLimit {
  std::chrono::milliseconds length;
  std::string description;  // As in "30 s (HCCL_EXEC_TIMEOUT)".
};

class Deadline {
 public:
  explicit Deadline(const TimeLimit& limit) : limit_(limit), end_(Clock::now() + limit.length) {}

  std::chrono::milliseconds Left() const {
    return std::chrono::ceil<std::chrono::milliseconds>(end_ - Clock::now());
  }
  bool Passed() const { return Clock::now() >= end_; }
  const std::string& description() const { return limit_.description; }

 private:
  const TimeLimit& limit_;
  Clock::time_point end_;
};

}  // namespace opsnn::hccl
