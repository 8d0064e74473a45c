// Inverses, determinants and factors of batches of matrices.
#pragma once

#include "engine/arguments.h"
#include "engine/decomposition.h"

namespace opsnn::ops::linalg {

using Method = DecompositionProblem::Method;

inline constexpr Param kSquare = Input("a", "the matrices, [..., n, n]").SafeIfSame();
inline constexpr Param kMatrices = Input("a", "the matrices, [..., m, n]").SafeIfSame();
inline constexpr Param kCheckErrors = Bool("checkErrors", "refuse a matrix whose info is not 0");
inline constexpr Param kFirstZeroPivot =
    Output("info", "for each matrix 0, or the number of its first zero pivot, from 1").Of({kInt32});

inline void ExpectSquare(std::string_view name, const TensorView& x) {
  if (x.rank >= 2 && x.dims[x.rank - 1] == x.dims[x.rank - 2]) return;
  Refuse(name, ": expected square matrices, given shape ", x.shape());
}

// The batch of x, followed by these sizes.
inline Shape Batched(const TensorView& x, std::initializer_list<int64_t> sizes) {
  Shape shape = BatchShape(x);
  for (const int64_t size : sizes) shape.push_back(size);
  return shape;
}

struct Sides {
  explicit Sides(const TensorView& x)
      : rows(x.dims[x.rank - 2]), columns(x.dims[x.rank - 1]), shorter(std::min(rows, columns)) {}
  int64_t rows, columns, shorter;
};

// The form of an operator that tells of faults in `info`, as those of torch.linalg that end in _ex.
DecompositionProblem WithInfo(const auto& a, DecompositionProblem problem) {
  problem.info = {a.tensor("info"), 0};
  problem.refuses_faults = a.on("checkErrors");
  return problem;
}

struct Inverse {
  static constexpr auto kParams = Params(kSquare, Output("out", "the inverses"));
  static constexpr Definition kDefinition = {
      .name = "Inverse",
      .aten = "inverse",
      .summary = "The inverses of square matrices, as torch.linalg.inv.",
      .formula = "out @ a = I",
      .notes =
          "By LU with partial pivoting, in float64. A matrix with a pivot of exactly 0 is refused, "
          "and nothing is written."};

  static void Infer(auto& a) {
    ExpectSquare("a", a.tensor("a"));
    a.Output("out", a.tensor("a").shape(), a.tensor("a").dtype);
  }
  static DecompositionProblem Lower(const auto& a) {
    return {Method::kInvert, BatchShape(a.tensor("a")), {a.tensor("a")}, {a.tensor("out")}};
  }
};

struct LinalgInvEx {
  static constexpr auto kParams =
      Params(kSquare, kCheckErrors, Inverse::kParams[1], kFirstZeroPivot);
  static constexpr Definition kDefinition = {
      .name = "LinalgInvEx",
      .prefix = "opsnn",
      .aten = "linalg_inv_ex",
      .summary = "Inverse, which reports singular matrices, as torch.linalg.inv_ex.",
      .formula = Inverse::kDefinition.formula,
      .notes = "The result for a singular matrix holds infinities or NaN."};

  static void Infer(auto& a) {
    Inverse::Infer(a);
    a.Output("info", BatchShape(a.tensor("a")), kInt32);
  }
  static DecompositionProblem Lower(const auto& a) { return WithInfo(a, Inverse::Lower(a)); }
};

struct LinalgCholesky {
  static constexpr auto kParams =
      Params(Input("a", "the positive-definite matrices, [..., n, n]").SafeIfSame(),
             Bool("upper", "read the upper triangle, and give the transposed factor"),
             Output("out", "the triangular factors"));
  static constexpr Definition kDefinition = {
      .name = "LinalgCholesky",
      .aten = "linalg_cholesky",
      .summary = "The Cholesky factors of symmetric matrices, as torch.linalg.cholesky.",
      .formula = "out @ transpose(out) = a, where out is lower triangular",
      .notes =
          "One triangle of a is read, and factored in float64. A matrix that is not positive "
          "definite is refused, and nothing is written."};

  static void Infer(auto& a) { Inverse::Infer(a); }
  static DecompositionProblem Lower(const auto& a) {
    return {Method::kCholesky,
            BatchShape(a.tensor("a")),
            {MatrixStack(a.tensor("a")).TransposedIf(a.on("upper"))},
            {MatrixStack(a.tensor("out")).TransposedIf(a.on("upper"))}};
  }
};

struct LinalgCholeskyEx {
  static constexpr auto kParams = Params(
      LinalgCholesky::kParams[0], LinalgCholesky::kParams[1], kCheckErrors,
      LinalgCholesky::kParams[2],
      Output("info",
             "for each matrix 0, or the order of its first leading minor that is not positive")
          .Of({kInt32}));
  static constexpr Definition kDefinition = {
      .name = "LinalgCholeskyEx",
      .prefix = "opsnn",
      .aten = "linalg_cholesky_ex",
      .summary = "LinalgCholesky, which reports indefinite matrices, as torch.linalg.cholesky_ex.",
      .formula = LinalgCholesky::kDefinition.formula,
      .notes = "The factor of a matrix that is not positive definite is left unfinished."};

  static void Infer(auto& a) { LinalgInvEx::Infer(a); }
  static DecompositionProblem Lower(const auto& a) { return WithInfo(a, LinalgCholesky::Lower(a)); }
};

struct LinalgLuFactorEx {
  static constexpr auto kParams = Params(
      kMatrices, kCheckErrors, Output("lu", "L below the diagonal, whose own is ones, and U"),
      Output("pivots", "the row that each row changes places with in turn, from 1").Of({kInt32}),
      kFirstZeroPivot);
  static constexpr Definition kDefinition = {
      .name = "LinalgLuFactorEx",
      .prefix = "opsnn",
      .aten = "linalg_lu_factor_ex",
      .summary = "LU with partial pivoting, as torch.linalg.lu_factor_ex.",
      .formula = "P @ L @ U = a",
      .notes = "It is computed in float64."};

  static void Infer(auto& a) {
    a.ExpectRank("a", 2);
    const TensorView& x = a.tensor("a");
    a.Output("lu", x.shape(), x.dtype);
    a.Output("pivots", Batched(x, {Sides(x).shorter}), kInt32);
    a.Output("info", BatchShape(x), kInt32);
  }
  static DecompositionProblem Lower(const auto& a) {
    return WithInfo(a, {Method::kLu,
                        BatchShape(a.tensor("a")),
                        {a.tensor("a")},
                        {a.tensor("lu"), MatrixStack(a.tensor("pivots"), 1)}});
  }
};

struct Slogdet {
  static constexpr auto kParams = Params(kSquare, Output("sign", "1, -1, or 0 if it is singular"),
                                         Output("logAbsDet", "the logarithm of its magnitude"));
  static constexpr Definition kDefinition = {
      .name = "Slogdet",
      .aten = "slogdet",
      .summary = "The determinants of square matrices, as torch.linalg.slogdet.",
      .formula = "sign * exp(logAbsDet) = det(a)",
      .notes = "By LU with partial pivoting, in float64. A singular matrix gives 0 and -inf."};

  static void Infer(auto& a) {
    const TensorView& x = a.tensor("a");
    ExpectSquare("a", x);
    a.Output("sign", BatchShape(x), x.dtype);
    a.Output("logAbsDet", BatchShape(x), x.dtype);
  }
  static DecompositionProblem Lower(const auto& a) {
    return {Method::kLogDeterminant,
            BatchShape(a.tensor("a")),
            {a.tensor("a")},
            {MatrixStack(a.tensor("sign"), 0), MatrixStack(a.tensor("logAbsDet"), 0)}};
  }
};

struct LinalgQr {
  enum Mode { kReduced, kComplete, kOnlyR };

  static constexpr auto kParams =
      Params(kMatrices,
             Int("mode", "which factors")
                 .In({0, 2, "0 (reduced), 1 (complete) or 2 (r alone)"})
                 .Default(0),
             Output("q", "orthonormal columns, [..., m, k]; of shape [0] in mode 2"),
             Output("r", "upper triangular, [..., k, n]"));
  static constexpr Definition kDefinition = {
      .name = "LinalgQr",
      .aten = "linalg_qr(mode=('reduced', 'complete', 'r')[mode])",
      .summary = "The QR factors of matrices, as torch.linalg.qr.",
      .formula = "q @ r = a, where k = min(m, n), or m in mode 1",
      .notes = "By Householder reflections, in float64. The signs are those of LAPACK."};

  static void Infer(auto& a) {
    a.ExpectRank("a", 2);
    const TensorView& x = a.tensor("a");
    const Sides sides(x);
    const int64_t inner = a.integer("mode") == kComplete ? sides.rows : sides.shorter;
    a.Output("q", a.integer("mode") == kOnlyR ? Shape{0} : Batched(x, {sides.rows, inner}),
             x.dtype);
    a.Output("r", Batched(x, {inner, sides.columns}), x.dtype);
  }
  static DecompositionProblem Lower(const auto& a) {
    return {
        Method::kQr, BatchShape(a.tensor("a")), {a.tensor("a")}, {a.tensor("q"), a.tensor("r")}};
  }
};

struct Svd {
  static constexpr auto kParams =
      Params(kMatrices, Bool("fullMatrices", "make u and v square"),
             Bool("computeUv", "give u and v too").Default(1),
             Output("s", "the singular values, from the largest, [..., k]"),
             Output("u", "the left singular vectors, [..., m, k]").UsedIf("computeUv"),
             Output("v", "the right singular vectors, [..., n, k]").UsedIf("computeUv"));
  static constexpr Definition kDefinition = {
      .name = "Svd",
      .summary = "The singular value decomposition, as torch.linalg.svd, but with v untransposed.",
      .formula = "u @ diag(s) @ transpose(v) = a, where k = min(m, n)",
      .notes =
          "It is computed in float64. The signs of the vectors, and the basis of a repeated value, "
          "may differ from PyTorch's. A matrix with an infinity or NaN is refused."};

  static void Infer(auto& a) {
    a.ExpectRank("a", 2);
    const TensorView& x = a.tensor("a");
    const auto [rows, columns, shorter] = Sides(x);
    a.Output("s", Batched(x, {shorter}), x.dtype);
    a.Output("u", Batched(x, {rows, a.on("fullMatrices") ? rows : shorter}), x.dtype);
    a.Output("v", Batched(x, {columns, a.on("fullMatrices") ? columns : shorter}), x.dtype);
  }
  static DecompositionProblem Lower(const auto& a) {
    const auto vectors = [](const TensorView* x) { return x ? MatrixStack(*x) : MatrixStack(); };
    return {Method::kSvd,
            BatchShape(a.tensor("a")),
            {a.tensor("a")},
            {MatrixStack(a.tensor("s"), 1), vectors(a.optional("u")), vectors(a.optional("v"))}};
  }
};

}  // namespace opsnn::ops::linalg
