// Rotary embedding: the last axis is a set of pairs, and each is turned by an angle of its own.
#pragma once

#include <string_view>

#include "core/tensor.h"

namespace opsnn {

struct RotationProblem {
  static constexpr std::string_view kEngine = "rotation";

  const TensorView &x, &cos, &sin, &out;  // The angles broadcast over all axes but the last.
  bool neighbours;                        // Otherwise a pair has a member in each half.
};

}  // namespace opsnn
