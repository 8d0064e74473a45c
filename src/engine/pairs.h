// The pair engine's problem: complex numbers from two tensors, element by element. As formulas,
// these would have to pull each number's two parts apart, or put them together one at a time.
#pragma once

#include <string_view>

#include "core/tensor.h"

namespace opsnn {

struct PairProblem {
  static constexpr std::string_view kEngine = "pairs";

  // Real operands are joined as the two parts, and complex ones are multiplied. Both broadcast.
  const TensorView &x, &y, &out;
};

}  // namespace opsnn
