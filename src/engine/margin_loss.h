// The hinge loss between each of a row's labels and each of its other classes.
#pragma once

#include "engine/normalization.h"

namespace opsnn {

// With `dy` it is the gradient, which reads is_target. Otherwise that is written.
struct MarginLossProblem {
  static constexpr std::string_view kEngine = "margin_loss";
  const TensorView *x, *target, *is_target, *dy, *out;
  Labels::Reduction reduction;
};

}  // namespace opsnn
