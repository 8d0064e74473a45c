// The problems of connectionist temporal classification.
#pragma once

#include <string_view>

#include "core/tensor.h"

namespace opsnn {

// For each sample, the paths through time that spell its labels. A path's states are the labels,
// with a blank before, between and after them.
struct Alignments {
  TensorView log_probs;       // [T, N, C]
  const TensorView* targets;  // [N, S], or all the labels one after the other.
  std::span<const int64_t> input_lengths, target_lengths;
  int64_t blank;
};

struct CtcProblem {
  static constexpr std::string_view kEngine = "ctc";
  Alignments alignments;
  const TensorView *loss, *log_alpha;
};

struct CtcGradientProblem {
  static constexpr std::string_view kEngine = "ctc_gradient";
  Alignments alignments;
  const TensorView* dy;
  TensorView dx;  // [T, N, C]
  bool zero_infinity;
};

}  // namespace opsnn
