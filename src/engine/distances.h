// The distance engine's problems: the p-norms of the differences between two sets of rows.
#pragma once

#include "engine/decomposition.h"

namespace opsnn {

struct DistanceProblem {
  static constexpr std::string_view kEngine = "distances";

  Shape batch;
  MatrixStack x, y;
  MatrixStack distances;  // A row for each row of x.
  double p;
  // Here y is x, and `distances` is one column: what lies above the diagonal, row after row.
  bool condensed = false;

  // In `distances`, of a pair with i < j if they are condensed.
  Matrix PlaceOf(const Matrix& all, int64_t i, int64_t j) const {
    if (!condensed) return all.From(i, j);
    return all.From(i * x.rows - i * (i + 1) / 2 + j - i - 1, 0).Transposed();
  }
};

struct DistanceGradientProblem {
  static constexpr std::string_view kEngine = "distance_gradient";

  DistanceProblem forward;
  MatrixStack dy;  // Laid out like the distances.
  MatrixStack dx;
};

}  // namespace opsnn
