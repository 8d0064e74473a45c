// The problem of finding values' places in sorted sequences. The views are those of the call.
#pragma once

#include <string_view>

#include "engine/operator.h"

namespace opsnn {

// The sequences lie along the last axis. One serves all values, or each has its own row of them.
struct Bisection {
  static constexpr std::string_view kEngine = "bisect";

  const TensorView& sequences;
  const TensorView* sorter;  // The indices that sort them. May be null.
  const TensorView* x;       // If null, the one value is `number`.
  const Call::Argument* number;
  const TensorView& out;
  DType dtype;  // What both sides are compared as.
  bool right;   // A value goes after its equals.
};

}  // namespace opsnn
