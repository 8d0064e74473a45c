// Solves systems of equations whose matrices are triangular, or have been factored.
#pragma once

#include "engine/product.h"
#include "ops/compose.h"
#include "ops/linalg/decompositions.h"

namespace opsnn::ops::linalg {

inline constexpr Param kRightSides = Input("b", "the right-hand sides, [..., n, k]").SafeIfSame();
inline constexpr Param kTriangle =
    Input("a", "the coefficients, [..., n, n]; one triangle counts").SafeIfSame();
inline constexpr Param kUpper = Bool("upper", "take a's upper triangle, not its lower").Default(1);
inline constexpr Param kOnLeft =
    Bool("left", "if not, solve x @ a = b, where b is [..., k, n]").Default(1);
inline constexpr Param kSolution = Output("x", "the solution");

inline Shape SolutionShape(std::string_view name, const TensorView& a, const TensorView& b,
                           bool left) {
  ExpectSquare(name, a);
  if (b.rank < 2) Refuse("b: expected rank 2 to ", kMaxRank, ", given shape ", b.shape());
  Shape shape = ProductShape(a, left ? b : Transposed(b, b.rank - 2, b.rank - 1));
  if (!left) std::swap(shape[shape.rank() - 2], shape[shape.rank() - 1]);
  return shape;
}

struct LinalgSolveTriangular {
  static constexpr auto kParams =
      Params(kTriangle, kRightSides, kUpper, kOnLeft,
             Bool("unitriangular", "take the diagonal for ones"), kSolution);
  static constexpr Definition kDefinition = {
      .name = "LinalgSolveTriangular",
      .prefix = "opsnn",
      .aten = "linalg_solve_triangular",
      .summary = "Solves batches of triangular systems, as torch.linalg.solve_triangular.",
      .formula = "triangle(a) @ x = b",
      .notes =
          "Batches broadcast. Substitution is in float64. A zero on the diagonal gives infinities "
          "or "
          "NaN, not an error."};

  static void Infer(auto& a) {
    const TensorView &triangle = a.tensor("a"), &b = a.tensor("b");
    a.Output("x", SolutionShape("a", triangle, b, a.on("left")), Promote(triangle.dtype, b.dtype));
  }
  static DecompositionProblem Lower(const auto& a) {
    const auto turned = [&](const TensorView& x) {
      return MatrixStack(x).TransposedIf(!a.on("left"));
    };
    return {.method = Method::kSolveTriangle,
            .batch = BatchShape(a.tensor("x")),
            .in = {turned(a.tensor("a")), turned(a.tensor("b"))},
            .out = {turned(a.tensor("x"))},
            .upper = a.on("upper") == a.on("left"),
            .unit_diagonal = a.on("unitriangular")};
  }
};

struct TriangularSolve {
  static constexpr auto kParams =
      Params(Input("b", kRightSides.meaning), Input("a", kTriangle.meaning), kUpper,
             Bool("transpose", "solve with the transpose of that triangle"),
             Bool("unitDiagonal", "take the diagonal for ones"), kSolution,
             Output("aCopy", "a, broadcast to the batch"));
  static constexpr Definition kDefinition = {
      .name = "TriangularSolve",
      .aten = "triangular_solve",
      .summary = "Solves batches of triangular systems, as torch.triangular_solve.",
      .formula = LinalgSolveTriangular::kDefinition.formula,
      .notes = LinalgSolveTriangular::kDefinition.notes};

  static void Infer(auto& a) {
    const TensorView &triangle = a.tensor("a"), &b = a.tensor("b");
    Shape shape = SolutionShape("a", triangle, b, /*left=*/true);
    a.Output("x", shape, Promote(triangle.dtype, b.dtype));
    shape[shape.rank() - 1] = shape[shape.rank() - 2];
    a.Output("aCopy", shape, Promote(triangle.dtype, b.dtype));
  }

  static void Compose(const auto& a, Value b, Value triangle, Value& x, Value& copy) {
    const bool turns = a.on("transpose");
    Eval<LinalgSolveTriangular>(turns ? Transposed(triangle, -2, -1) : triangle, b,
                                a.on("upper") != turns, true, a.on("unitDiagonal"), x);
    copy = triangle;
  }
};

struct LinalgLuSolve {
  static constexpr auto kParams =
      Params(Input("lu", "the factors from LinalgLuFactorEx, [..., n, n]").SafeIfSame(),
             Input("pivots", "their pivots, [..., n]").Of(kIndexTypes), kRightSides, kOnLeft,
             Bool("adjoint", "solve with the transpose of a"), kSolution);
  static constexpr Definition kDefinition = {
      .name = "LinalgLuSolve",
      .prefix = "opsnn",
      .aten = "linalg_lu_solve",
      .summary = "Solves batches of systems that have been factored, as torch.linalg.lu_solve.",
      .formula = "a @ x = b, where a = P @ L @ U",
      .notes = LinalgSolveTriangular::kDefinition.notes};

  static void Infer(auto& a) {
    const TensorView &lu = a.tensor("lu"), &b = a.tensor("b");
    const Shape shape = SolutionShape("lu", lu, b, a.on("left"));
    a.ExpectShape("pivots", BatchShape(lu, 1));
    a.Output("x", shape, Promote(lu.dtype, b.dtype));
  }
  static DecompositionProblem Lower(const auto& a) {
    const auto turned = [&](const TensorView& x) {
      return MatrixStack(x).TransposedIf(!a.on("left"));
    };
    return {.method = Method::kSolveLu,
            .batch = BatchShape(a.tensor("x")),
            .in = {a.tensor("lu"), MatrixStack(a.tensor("pivots"), 1), turned(a.tensor("b"))},
            .out = {turned(a.tensor("x"))},
            .transposed = a.on("adjoint") == a.on("left")};
  }
};

}  // namespace opsnn::ops::linalg
