// Random choices in which a value depends on those before it.
#pragma once

#include "engine/generate.h"

namespace opsnn {

// Each row of `out` gets classes, which are drawn in proportion to that row of `weights`.
struct MultinomialProblem {
  static constexpr std::string_view kEngine = "multinomial";
  RandomSource source;
  const TensorView& weights;
  const TensorView& out;
  bool replacement;
};

// The row-major numbers of `out`, in a random order.
struct ShuffleProblem {
  static constexpr std::string_view kEngine = "shuffle";
  RandomSource source;
  const TensorView& out;
};

}  // namespace opsnn
