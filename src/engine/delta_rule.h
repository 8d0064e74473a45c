// The gated delta rule over sequences that lie end to end. ops/layers/delta_rule.h has the shapes.
#pragma once

#include <string_view>

#include "core/tensor.h"

namespace opsnn {

// Null stands for a tensor that is absent.
struct DeltaRuleProblem {
  static constexpr std::string_view kEngine = "delta_rule";

  const TensorView *query, *key, *value, *rate, *decay, *lengths, *out;
  double scale;

  // Without slots, sequence b reads initial[b] and ends by writing states[b]. With them, it reads
  // the slot of its token number accepted[b] - 1, and each token writes its own.
  const TensorView *initial = nullptr, *states = nullptr, *slots = nullptr, *accepted = nullptr;
};

}  // namespace opsnn
