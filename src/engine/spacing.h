// The problem of evenly spaced values.
#pragma once

#include <optional>
#include <string_view>

#include "core/tensor.h"

namespace opsnn {

// In row-major order from `start` to `end`, or else the base to those powers. Each half counts from
// its own end, so that both ends are exact.
struct SpacingProblem {
  static constexpr std::string_view kEngine = "spacing";
  const TensorView& out;
  double start;
  double end;
  std::optional<double> base;
};

}  // namespace opsnn
