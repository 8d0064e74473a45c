#include "hccl/time_limits.h"

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <cstring>

#include "core/error.h"

namespace opsnn::hccl {
namespace {

constexpr double kForEver = 1e9;
constexpr int kJoiningSeconds = 120;
constexpr int kExchangingSeconds = 1836;  // What torch_npu takes the default to be.
constexpr int kHopelessJoiningSeconds = 30;

std::optional<int> NumberIn(const char* variable) {
  const char* text = std::getenv(variable);
  if (text == nullptr || *text == '\0') return std::nullopt;
  const char* end = text + std::strlen(text);
  int number = 0;
  const auto parsed = std::from_chars(text, end, number);
  if (parsed.ec != std::errc() || parsed.ptr != end) {
    Refuse(variable, ": expected a whole number, given \"", text, "\"");
  }
  return number < 0 ? std::nullopt : std::optional(number);
}

TimeLimit LimitOf(double seconds, std::string_view source) {
  const double bounded = seconds == 0 ? kForEver : std::min(seconds, kForEver);
  return {std::chrono::milliseconds(static_cast<int64_t>(bounded * 1000)),
          Concat(seconds, " s (", source, ")")};
}

TimeLimit LimitIn(const char* variable, int otherwise) {
  return LimitOf(NumberIn(variable).value_or(otherwise), variable);
}

// Ranks on other machines cannot reach rank 0's loopback, not even to say so.
bool ExpectsRanksBeyondLoopback(int size) {
  const char* interface = std::getenv("HCCL_SOCKET_IFNAME");
  return (interface == nullptr || *interface == '\0') &&
         size > NumberIn("LOCAL_WORLD_SIZE").value_or(size);
}

}  // namespace

TimeLimits TimeLimitsOf(const std::string& name, int size, int configured) {
  TimeLimits limits = {
      LimitIn("HCCL_CONNECT_TIMEOUT",
              ExpectsRanksBeyondLoopback(size) ? kHopelessJoiningSeconds : kJoiningSeconds),
      configured >= 0 ? LimitOf(configured, "hccl_exec_timeout")
                      : LimitIn("HCCL_EXEC_TIMEOUT", kExchangingSeconds)};
  if (const auto seconds = SecondsOfProcessGroup(name)) {
    TimeLimit group = LimitOf(*seconds, "the process group's timeout");
    // Ahead of torch_npu's watchdog, which would end the process instead of raising.
    group.length -= std::min(group.length / 10, std::chrono::milliseconds(1000));
    // A time-out that the user gave outranks a default of ours.
    const bool is_default = configured < 0 && !NumberIn("HCCL_EXEC_TIMEOUT");
    if (is_default || group.length < limits.exchanging.length) limits.exchanging = group;
    if (group.length < limits.joining.length) limits.joining = group;
  }
  return limits;
}

}  // namespace opsnn::hccl
