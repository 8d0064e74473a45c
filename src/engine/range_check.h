// Refuses a tensor with an element out of range, and otherwise writes a 1.
#pragma once

#include <string_view>

#include "core/tensor.h"

namespace opsnn {

struct RangeCheckProblem {
  static constexpr std::string_view kEngine = "range_check";
  std::string_view argument;
  const TensorView& x;
  const TensorView& one;
  double most;  // The least is 0.
};

}  // namespace opsnn
