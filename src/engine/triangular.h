// A batch of triangular systems: coefficients * solution = right.
#pragma once

#include "engine/product.h"

namespace opsnn {

struct TriangularProblem {
  static constexpr std::string_view kEngine = "triangular";

  int64_t side, columns;
  Matrix coefficients, right, solution, copy;  // `copy` receives the coefficients, both triangles.
  Axes<4> batch;                               // In that order.
  bool upper, unit_diagonal;
};

}  // namespace opsnn
