// Solves triangular systems of equations.
#pragma once

#include "engine/arguments.h"
#include "engine/triangular.h"

namespace opsnn::ops {

struct TriangularSolve {
  static constexpr auto kParams =
      Params(Input("b", "the right-hand sides, [..., n, k]"),
             Input("a", "the coefficients, [..., n, n]; one triangle counts"),
             Bool("upper", "take a's upper triangle, not its lower").Default(1),
             Bool("transpose", "solve with the transpose of that triangle"),
             Bool("unitDiagonal", "take the diagonal for ones"), Output("x", "the solution"),
             Output("aCopy", "a, broadcast to the batch"));
  static constexpr Definition kDefinition = {
      .name = "TriangularSolve",
      .aten = "triangular_solve",
      .header = "aclnn_triangular_solve.h",
      .summary = "Solves batches of triangular systems, as torch.triangular_solve.",
      .formula = "triangle(a) @ x = b",
      .notes =
          "Batches broadcast. Substitution is in float64. A zero on the diagonal gives infinities "
          "or NaN, not an error.",
      .params = kParams,
      .dtypes = kFloats};

  static void Infer(auto& a) {
    a.ExpectRank("b", 2);
    a.ExpectRank("a", 2);
    const TensorView &coefficients = a.tensor("a"), &right = a.tensor("b");
    const int64_t side = coefficients.dims[coefficients.rank - 1];
    if (coefficients.dims[coefficients.rank - 2] != side) {
      Refuse("a: expected square matrices, given shape ", coefficients.shape());
    }
    Shape shape = ProductShape(coefficients, right);
    a.Output("x", shape, Promote(coefficients.dtype, right.dtype));
    shape[shape.rank() - 1] = side;
    a.Output("aCopy", shape, Promote(coefficients.dtype, right.dtype));
  }

  static TriangularProblem Lower(const auto& a) {
    const TensorView &coefficients = a.tensor("a"), &right = a.tensor("b"), &x = a.tensor("x"),
                     &copy = a.tensor("aCopy");
    TriangularProblem problem{copy.size > 0 ? x.dims[x.rank - 2] : 0,
                              x.dims[x.rank - 1],
                              MatrixOf(coefficients),
                              MatrixOf(right),
                              MatrixOf(x),
                              MatrixOf(copy)};
    if (a.on("transpose")) {
      problem.coefficients = problem.coefficients.Transposed();
      problem.copy = problem.copy.Transposed();
    }
    problem.upper = a.on("upper") != a.on("transpose");
    problem.unit_diagonal = a.on("unitDiagonal");
    for (int place = 3; place <= x.rank && copy.size > 0; ++place) {
      problem.batch.Add(x.dims[x.rank - place],
                        {StrideFromEnd(coefficients, place), StrideFromEnd(right, place),
                         StrideFromEnd(x, place), StrideFromEnd(copy, place)});
    }
    return problem;
  }
};

}  // namespace opsnn::ops
