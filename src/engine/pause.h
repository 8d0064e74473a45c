// Holds a stream up for a time.
#pragma once

#include <chrono>
#include <string_view>

namespace opsnn {

struct PauseProblem {
  static constexpr std::string_view kEngine = "pause";
  std::chrono::nanoseconds length;
};

}  // namespace opsnn
