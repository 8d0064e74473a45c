// Solves triangular systems of equations.
#pragma once

#include "ops/compose.h"
#include "ops/products/matmul.h"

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
      .summary = "Solves batches of triangular systems, as torch.triangular_solve.",
      .formula = "triangle(a) @ x = b",
      .notes =
          "Batches broadcast, and n is at most 65,536. Substitution is in float64. A zero on the "
          "diagonal gives infinities or NaN, not an error."};

  static void Infer(auto& a) {
    a.ExpectRank("b", 2);
    a.ExpectRank("a", 2);
    const TensorView &coefficients = a.tensor("a"), &right = a.tensor("b");
    const int64_t side = coefficients.dims[coefficients.rank - 1];
    if (coefficients.dims[coefficients.rank - 2] != side) {
      Refuse("a: expected square matrices, given shape ", coefficients.shape());
    }
    if (side > kLongestSide && coefficients.size > 0) {
      Refuse("a: expected at most ", kLongestSide, " rows, given shape ", coefficients.shape());
    }
    Shape shape = ProductShape(coefficients, right);
    a.Output("x", shape, Promote(coefficients.dtype, right.dtype));
    shape[shape.rank() - 1] = side;
    a.Output("aCopy", shape, Promote(coefficients.dtype, right.dtype));
  }

  static void Compose(const auto& a, Value b, Value coefficients, Value& x, Value& copy) {
    copy = coefficients;
    if (x.size == 0) return;
    x = Converted(Expanded(b, x.shape()), kFloat64);
    if (a.on("transpose")) coefficients = Transposed(coefficients, -2, -1);
    Substitute(coefficients, x, a.on("upper") != a.on("transpose"), a.on("unitDiagonal"));
  }

 private:
  static constexpr int64_t kLongestSide = kMaxNodes / 4;  // A row takes three nodes.

  // In place: solves for half of the rows, takes their share from the others, and solves for those.
  static void Substitute(const Value& triangle, const Value& x, bool upper, bool unit_diagonal) {
    const int64_t side = triangle.dims[triangle.rank - 1];
    if (side == 1) {
      if (!unit_diagonal) Eval<elementwise::Div>(x, triangle, x);
      return;
    }
    const auto half = [&](const Value& whole, int axis, bool solved_first) {
      const bool top = solved_first != upper;
      return Sliced(whole, whole.rank + axis, top ? 0 : side / 2, top ? side / 2 : side - side / 2);
    };
    const auto block = [&](bool rows, bool columns) {
      return half(half(triangle, -2, rows), -1, columns);
    };
    const Value known = half(x, -2, true), rest = half(x, -2, false);
    Substitute(block(true, true), known, upper, unit_diagonal);
    Eval<elementwise::Sub>(rest, Eval<Matmul>(block(false, true), known), 1, rest);
    Substitute(block(false, false), rest, upper, unit_diagonal);
  }
};

}  // namespace opsnn::ops
