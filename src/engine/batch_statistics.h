// The mean and the inverse deviation of each channel, which is axis 1.
#pragma once

#include <string_view>

#include "core/tensor.h"

namespace opsnn {

struct BatchStatisticsProblem {
  static constexpr std::string_view kEngine = "batch_statistics";
  const TensorView *x, *mean, *rstd;
  double eps;
};

}  // namespace opsnn
