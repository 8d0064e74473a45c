// The norms over the last axes: LayerNorm, RmsNorm and their gradients.
#pragma once

#include "ops/normalization/norms.h"

namespace opsnn::ops {
namespace norms {

inline constexpr Param kShape = IntArray("shape", "the last axes of x, which are normalised");
inline constexpr Param kGamma = Input("gamma", "the scale, shaped like the axes to normalise");
inline constexpr Param kRmsEps =
    Double("eps", "added to the mean square").In(kNonNegative).Default(1e-6);
inline constexpr Param kRstd = Output("rstd", "1 / sqrt(mean(x^2) + eps) of each row");

inline int FirstAxis(const TensorView& x, std::span<const int64_t> row) {
  return x.rank - static_cast<int>(row.size());
}

// The shape of x with 1 for each axis of a row. `name` is the argument that gave the row's shape.
inline Shape StatisticsShape(const TensorView& x, std::span<const int64_t> row,
                             std::string_view name) {
  if (row.empty() || std::ssize(row) > x.rank ||
      !std::ranges::equal(x.shape().last(row.size()), row)) {
    Refuse(name, ": expected one or more last axes of the input's shape ", x.shape(), ", given ",
           row);
  }
  Shape shape = x.shape();
  for (int axis = FirstAxis(x, row); axis < x.rank; ++axis) shape[axis] = 1;
  return shape;
}

void InferRmsNorm(auto& a, const TensorView& x, DType dtype) {
  const Shape statistics = StatisticsShape(x, a.tensor("gamma").shape(), "gamma");
  a.Output("out", x.shape(), dtype);
  a.OutputOfAnyShape("rstd", statistics, AtLeastFloat32(dtype));
}

}  // namespace norms

struct LayerNorm {
  static constexpr auto kParams =
      Params(norms::kInput, norms::kShape, norms::kWeight, norms::kBias, norms::kAnyEps,
             norms::kOutput, Output("mean", "the mean of each row").Optional(),
             Output("rstd", "1 / sqrt(variance + eps) of each row").Optional());

  static constexpr Definition kDefinition = {
      .name = "LayerNorm",
      .aten = "native_layer_norm",
      .summary = "Normalises each row to mean 0 and variance 1, then scales and shifts it.",
      .formula = "rstd = 1 / sqrt(var(x) + eps)\nout  = (x - mean(x)) * rstd * weight + bias",
      .notes =
          "The variance is the biased one, and stays accurate far from zero. The statistics may "
          "have any shape with an element for each row, and any float dtype. They are inferred "
          "as at least float32, with 1 for each normalised axis."};

  static void Infer(auto& a) {
    const TensorView& x = a.tensor("x");
    const Shape statistics = norms::StatisticsShape(x, a.integers("shape"), "shape");
    a.ExpectShape("weight", a.integers("shape"));
    a.ExpectShape("bias", a.integers("shape"));
    a.Output("out", x.shape(), x.dtype);
    a.OutputOfAnyShape("mean", statistics, AtLeastFloat32(x.dtype));
    a.OutputOfAnyShape("rstd", statistics, AtLeastFloat32(x.dtype));
  }

  static LayerNormProblem Lower(const auto& a) {
    return {.x = &a.tensor("x"),
            .weight = a.optional("weight"),
            .bias = a.optional("bias"),
            .out = &a.tensor("out"),
            .mean = a.optional("mean"),
            .rstd = a.optional("rstd"),
            .first_axis = norms::FirstAxis(a.tensor("x"), a.integers("shape")),
            .eps = a.number("eps")};
  }
};

struct LayerNormBackward {
  static constexpr auto kParams = Params(
      norms::kDy, norms::kInput, norms::kShape, Input("mean", "as LayerNorm wrote it"),
      Input("rstd", "as LayerNorm wrote it"), norms::kWeight, Input("bias", "not read").Optional(),
      norms::kMask, norms::kDx, norms::kDweight, norms::kDbias);

  static constexpr Definition kDefinition = {
      .name = "LayerNormBackward",
      .aten = "native_layer_norm_backward",
      .summary = "The gradients of LayerNorm.",
      .formula =
          "n = (x - mean) * rstd,  g = dy * weight\n"
          "dx      = rstd * (g - mean(g) - n * mean(g * n))\n"
          "dweight = sum of dy * n over all rows\n"
          "dbias   = sum of dy over all rows",
      .notes =
          "An output whose flag is false is ignored, and may be null or any tensor. dweight and "
          "dbias are inferred as at least float32."};

  static void Infer(auto& a) {
    const Shape statistics = norms::StatisticsShape(a.tensor("x"), a.integers("shape"), "shape");
    const int64_t rows = DenseView(kFloat32, statistics).size;
    a.ExpectCount("mean", rows);
    a.ExpectCount("rstd", rows);
    a.ExpectShape("bias", a.integers("shape"));
    norms::InferGradients(a, a.integers("shape"));
  }

  static LayerNormBackwardProblem Lower(const auto& a) {
    return {.dy = &a.tensor("dy"),
            .x = &a.tensor("x"),
            .mean = &a.tensor("mean"),
            .rstd = &a.tensor("rstd"),
            .weight = a.optional("weight"),
            .dx = a.optional("dx"),
            .dweight = a.optional("dweight"),
            .dbias = a.optional("dbias"),
            .first_axis = norms::FirstAxis(a.tensor("x"), a.integers("shape"))};
  }
};

struct RmsNorm {
  static constexpr auto kParams =
      Params(norms::kInput, norms::kGamma, norms::kRmsEps, norms::kOutput, norms::kRstd);

  static constexpr Definition kDefinition = {
      .name = "RmsNorm",
      .aten = "_fused_rms_norm(normalized_shape=gamma.shape)",
      .summary = "Divides each row by its root mean square, then scales it.",
      .formula = "rstd = 1 / sqrt(mean(x^2) + eps)\nout  = x * rstd * gamma",
      .notes =
          "rstd may have any shape with an element for each row. It is inferred as at least "
          "float32, with 1 for each normalised axis."};

  static void Infer(auto& a) { norms::InferRmsNorm(a, a.tensor("x"), a.tensor("x").dtype); }

  static RmsNormProblem Lower(const auto& a) {
    return {.x = &a.tensor("x"),
            .weight = &a.tensor("gamma"),
            .out = &a.tensor("out"),
            .rstd = &a.tensor("rstd"),
            .first_axis = norms::FirstAxis(a.tensor("x"), a.tensor("gamma").shape()),
            .eps = a.number("eps")};
  }
};

struct AddRmsNorm {
  static constexpr auto kParams =
      Params(Input("a", "the input").SafeIfSame(), Input("b", "the residual").SafeIfSame(),
             norms::kGamma, norms::kRmsEps, Output("out", "the result, shaped like a"),
             Output("rstd", "1 / sqrt(mean(sum^2) + eps) of each row"), Output("sum", "a + b"));

  static constexpr Definition kDefinition = {
      .name = "AddRmsNorm",
      .summary = "Adds a residual and applies RmsNorm to the sum.",
      .formula = "sum  = a + b\nrstd = 1 / sqrt(mean(sum^2) + eps)\nout  = sum * rstd * gamma",
      .notes =
          "out and rstd come from the sum before it is rounded to a 16-bit dtype. rstd may have "
          "any shape with an element for each row, and the stride of an axis of size 1 is "
          "never used."};

  static void Infer(auto& a) {
    const TensorView& x = a.tensor("a");
    const DType dtype = Promote(x.dtype, a.tensor("b").dtype);
    a.ExpectShape("b", x.shape());
    norms::InferRmsNorm(a, x, dtype);
    a.Output("sum", x.shape(), dtype);
  }

  static RmsNormProblem Lower(const auto& a) {
    return {.x = &a.tensor("a"),
            .addend = &a.tensor("b"),
            .weight = &a.tensor("gamma"),
            .out = &a.tensor("out"),
            .rstd = &a.tensor("rstd"),
            .sum = &a.tensor("sum"),
            .first_axis = norms::FirstAxis(a.tensor("a"), a.tensor("gamma").shape()),
            .eps = a.number("eps")};
  }
};

struct RmsNormGrad {
  static constexpr auto kParams =
      Params(norms::kDy, norms::kInput, Input("rstd", "as RmsNorm wrote it"), norms::kGamma,
             Output("dx", "the gradient of x"), Output("dgamma", "the gradient of gamma"));

  static constexpr Definition kDefinition = {.name = "RmsNormGrad",
                                             .summary = "The gradients of RmsNorm.",
                                             .formula =
                                                 "n = x * rstd,  g = dy * gamma\n"
                                                 "dx     = rstd * (g - n * mean(g * n))\n"
                                                 "dgamma = sum of dy * n over all rows",
                                             .notes = "dgamma is inferred as at least float32."};

  static void Infer(auto& a) {
    const TensorView &x = a.tensor("x"), &gamma = a.tensor("gamma");
    const Shape statistics = norms::StatisticsShape(x, gamma.shape(), "gamma");
    a.ExpectShape("dy", x.shape());
    a.ExpectCount("rstd", DenseView(kFloat32, statistics).size);
    a.Output("dx", x.shape(), x.dtype);
    a.Output("dgamma", gamma.shape(), AtLeastFloat32(x.dtype));
  }

  static LayerNormBackwardProblem Lower(const auto& a) {
    return {.dy = &a.tensor("dy"),
            .x = &a.tensor("x"),
            .rstd = &a.tensor("rstd"),
            .weight = &a.tensor("gamma"),
            .dx = &a.tensor("dx"),
            .dweight = &a.tensor("dgamma"),
            .first_axis = norms::FirstAxis(a.tensor("x"), a.tensor("gamma").shape())};
  }
};

}  // namespace opsnn::ops
