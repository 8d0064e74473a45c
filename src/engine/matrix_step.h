// The problems of the optimizers that treat a weight as a matrix, and not element by element.
#pragma once

#include "engine/step.h"

namespace opsnn {

// One step takes X to (a + b * A + c * A^2) * X, where A is X times its transpose.
struct NewtonSchulz {
  double a, b, c;
  int64_t steps;
};

struct MuonProblem {
  static constexpr std::string_view kEngine = "muon";
  const StepRule& rule;
  double lr, decay, momentum, eps;
  NewtonSchulz iteration;
  bool nesterov, match_rms;
};

struct AdafactorProblem {
  static constexpr std::string_view kEngine = "adafactor";
  const StepRule& rule;
  std::span<const TensorView> row_variances, column_variances;
  double lr, beta2_decay, eps1, eps2, threshold, decay;
  bool eps1_of_dtype;
};

// These add to CheckStep.
void CheckMatrices(const Call& call);
void CheckFactors(const Call& call, int row_variances, int column_variances);

}  // namespace opsnn
