// RmsNorm and LayerNorm with a residual or another scale.
#pragma once

#include "ops/layers/common.h"
#include "ops/normalization/layer_norm.h"

namespace opsnn::ops::layers {

inline constexpr Param kSummand = Input("a", "the input").SafeIfSame();
inline constexpr Param kResidual = Input("b", "the residual").SafeIfSame();
inline constexpr Param kBeta = Input("beta", "the shift, shaped like gamma");
inline constexpr Param kRowMean = Output("mean", "the mean of each row");
inline constexpr Param kRowRstd = Output("rstd", "1 / sqrt(variance + eps) of each row");
inline constexpr Param kSavedMean = Input("mean", "as the forward call wrote it");
inline constexpr Param kSavedRstd = Input("rstd", "as the forward call wrote it");
inline constexpr Param kDgamma = Output("dgamma", "the gradient of gamma");
inline constexpr Param kDbeta = Output("dbeta", "the gradient of beta");

Shape RowStatistics(const auto& a, const TensorView& x) {
  return norms::StatisticsShape(x, a.tensor("gamma").shape(), "gamma");
}

void InferLayerNormOf(auto& a, const TensorView& x, DType dtype) {
  const Shape statistics = RowStatistics(a, x);
  a.ExpectShape("beta", a.tensor("gamma").shape());
  a.Output("out", x.shape(), dtype);
  a.OutputOfAnyShape("mean", statistics, kFloat32);
  a.OutputOfAnyShape("rstd", statistics, kFloat32);
}

void InferLayerNormGradientsOf(auto& a, const TensorView& x) {
  const Shape statistics = RowStatistics(a, x);
  const int64_t rows = DenseView(kFloat32, statistics).size;
  a.ExpectShape("dy", x.shape());
  if (a.tensor("mean").size != rows) a.ExpectShape("mean", statistics);
  if (a.tensor("rstd").size != rows) a.ExpectShape("rstd", statistics);
  a.Output("dgamma", a.tensor("gamma").shape(), kFloat32);
  a.Output("dbeta", a.tensor("gamma").shape(), kFloat32);
}

// Writes the gradients of gamma and beta, and turns x into its own.
inline void LayerNormGradients(const Value& dy, const Value& x, const Value& mean,
                               const Value& rstd, const Value& gamma, const Value& dgamma,
                               const Value& dbeta) {
  Eval<LayerNormBackward>(dy, x, gamma.shape(), mean, rstd, gamma, Value(), Shape{1, 1, 1}, x,
                          dgamma, dbeta);
}

struct InplaceAddRmsNorm {
  static constexpr auto kParams =
      Params(InPlace("a", "the input, and then the result"),
             InPlace("b", "the residual, and then the sum"), norms::kGamma, norms::kRmsEps,
             Output("rstd", "1 / sqrt(mean(sum^2) + eps) of each row"));
  static constexpr Definition kDefinition = {
      .name = "InplaceAddRmsNorm",
      .summary = "AddRmsNorm in place.",
      .formula = "b'   = a + b\nrstd = 1 / sqrt(mean(b'^2) + eps)\na'   = b' * rstd * gamma",
      .dtypes = kLayerFloats};

  static void Infer(auto& a) {
    a.ExpectShape("b", a.tensor("a").shape());
    a.OutputOfAnyShape("rstd", RowStatistics(a, a.tensor("a")), kFloat32);
  }

  static RmsNormProblem Lower(const auto& a) {
    return {.x = &a.tensor("a"),
            .addend = &a.tensor("b"),
            .weight = &a.tensor("gamma"),
            .out = &a.tensor("a"),
            .rstd = &a.tensor("rstd"),
            .sum = &a.tensor("b"),
            .first_axis = norms::FirstAxis(a.tensor("a"), a.tensor("gamma").shape()),
            .eps = a.number("eps")};
  }
};

struct AddRmsNormCast {
  static constexpr auto kParams =
      Params(kSummand, kResidual, norms::kGamma, norms::kRmsEps,
             Output("wideOut", "the result in float32").Of({kFloat32}), AddRmsNorm::kParams[4],
             AddRmsNorm::kParams[5], AddRmsNorm::kParams[6]);
  static constexpr Definition kDefinition = {
      .name = "AddRmsNormCast",
      .summary = "AddRmsNorm, with its result also in float32.",
      .formula =
          "sum     = a + b\n"
          "rstd    = 1 / sqrt(mean(sum^2) + eps)\n"
          "wideOut = out = sum * rstd * gamma",
      .dtypes = kLayerFloats};

  static void Infer(auto& a) {
    AddRmsNorm::Infer(a);
    a.Output("wideOut", a.tensor("a").shape(), kFloat32);
  }

  static void Compose(const auto& a, Value x, Value residual, Value gamma, Value& wide, Value& out,
                      Value& rstd, Value& sum) {
    Eval<AddRmsNorm>(x, residual, gamma, a.number("eps"), wide, rstd, sum);
    CopyInto(out, wide);
  }
};

struct GemmaRmsNorm {
  static constexpr auto kParams = RmsNorm::kParams;
  static constexpr Definition kDefinition = {
      .name = "GemmaRmsNorm",
      .summary = "RmsNorm whose scale is stored less 1.",
      .formula = "rstd = 1 / sqrt(mean(x^2) + eps)\nout  = x * rstd * (1 + gamma)",
      .dtypes = kLayerFloats};

  static void Infer(auto& a) { RmsNorm::Infer(a); }

  static void Compose(const auto& a, Value x, Value gamma, Value& out, Value& rstd) {
    Eval<RmsNorm>(x, gamma + 1, a.number("eps"), out, rstd);
  }
};

struct AddLayerNorm {
  static constexpr auto kParams =
      Params(kSummand, kResidual, norms::kGamma, kBeta,
             Input("bias", "a third term, shaped like gamma or like a").Optional(), norms::kEps,
             Bool("additionalOutput", "whether to write the sum"),
             Output("out", "the result, shaped like a"), kRowMean, kRowRstd,
             Output("sum", "a + b + bias").UsedIf("additionalOutput"));
  static constexpr Definition kDefinition = {
      .name = "AddLayerNorm",
      .summary = "Adds a residual and applies LayerNorm to the sum.",
      .formula =
          "sum  = a + b + bias\n"
          "rstd = 1 / sqrt(var(sum) + eps)\n"
          "out  = (sum - mean(sum)) * rstd * gamma + beta",
      .notes =
          "The sum is normalised in float32, before it is rounded. The statistics may have any "
          "shape with an element for each row.",
      .dtypes = kLayerFloats};

  static void Infer(auto& a) {
    const TensorView& x = a.tensor("a");
    const DType dtype = Promote(x.dtype, a.tensor("b").dtype);
    a.ExpectShape("b", x.shape());
    InferLayerNormOf(a, x, dtype);
    if (a.on("bias") && !SameShape(a.tensor("bias"), x)) {
      a.ExpectShape("bias", a.tensor("gamma").shape());
    }
    a.Output("sum", x.shape(), dtype);
  }

  static void Compose(const auto& a, Value x, Value residual, Value gamma, Value beta, Value bias,
                      Value& out, Value& mean, Value& rstd, Value& sum) {
    const bool keeps = a.on("additionalOutput"), in_place = keeps && sum.dtype == kFloat32;
    const Value wide = in_place ? sum : RoomIn(out);
    if (a.on("bias")) {
      Eval<elementwise::Add>(x + residual, bias, 1, wide);
    } else {
      Eval<elementwise::Add>(x, residual, 1, wide);
    }
    if (keeps && !in_place) CopyInto(sum, wide);
    Eval<LayerNorm>(wide, gamma.shape(), gamma, beta, a.number("eps"), out, mean, rstd);
  }
};

struct AddLayerNormGrad {
  static constexpr auto kParams = Params(
      Input("dy", "the gradient of out; 0 if absent").Optional(), kSummand, kResidual, kSavedRstd,
      kSavedMean, norms::kGamma, Input("dsum", "the gradient of sum; 0 if absent").Optional(),
      Output("dx", "the gradient of a, and of b"), kDgamma, kDbeta);
  static constexpr Definition kDefinition = {
      .name = "AddLayerNormGrad",
      .summary = "The gradients of AddLayerNorm.",
      .formula = "dx, dgamma, dbeta = LayerNormBackward(dy, a + b, ...)\ndx += dsum",
      .dtypes = kLayerFloats};

  static void Infer(auto& a) {
    const TensorView& x = a.tensor("a");
    a.ExpectShape("b", x.shape());
    a.ExpectShape("dsum", x.shape());
    InferLayerNormGradientsOf(a, x);
    a.Output("dx", x.shape(), x.dtype);
  }

  static void Compose(const auto& a, Value dy, Value x, Value residual, Value rstd, Value mean,
                      Value gamma, Value dsum, Value& dx, Value& dgamma, Value& dbeta) {
    if (!a.on("dy")) dy = Fill(Temporary(x, kFloat32, x.shape()), 0);
    const Value wide = Eval<elementwise::Add>(x, residual, 1, RoomIn(dx));
    LayerNormGradients(dy, wide, mean, rstd, gamma, dgamma, dbeta);
    dx = a.on("dsum") ? Eval<elementwise::Add>(wide, dsum, 1, dx) : wide;
  }
};

inline constexpr Param kSkipped = Input("x", "the input of the block");
inline constexpr Param kBranch = Input("gx", "the block's own result");
inline constexpr Param kSkipWeight = Double("alpha", "multiplies x").In(kFinite).Default(0.3);

struct DeepNorm {
  static constexpr auto kParams =
      Params(kSkipped, kBranch, kBeta, norms::kGamma, kSkipWeight, norms::kEps.Default(1e-6),
             kRowMean, kRowRstd, norms::kOutput);
  static constexpr Definition kDefinition = {.name = "DeepNorm",
                                             .summary = "LayerNorm of a weighted residual sum.",
                                             .formula =
                                                 "s    = alpha * x + gx\n"
                                                 "rstd = 1 / sqrt(var(s) + eps)\n"
                                                 "out  = (s - mean(s)) * rstd * gamma + beta",
                                             .dtypes = kLayerFloats};

  static void Infer(auto& a) {
    a.ExpectShape("gx", a.tensor("x").shape());
    InferLayerNormOf(a, a.tensor("x"), a.tensor("x").dtype);
  }

  static void Compose(const auto& a, Value x, Value gx, Value beta, Value gamma, Value& mean,
                      Value& rstd, Value& out) {
    const Value sum = Eval<elementwise::Add>(gx, x, a.number("alpha"), RoomIn(out));
    Eval<LayerNorm>(sum, gamma.shape(), gamma, beta, a.number("eps"), out, mean, rstd);
  }
};

struct DeepNormGrad {
  static constexpr auto kParams = Params(kDy, kSkipped, kBranch, norms::kGamma, kSavedMean,
                                         kSavedRstd, kSkipWeight, Output("dx", "the gradient of x"),
                                         Output("dgx", "the gradient of gx"), kDbeta, kDgamma);
  static constexpr Definition kDefinition = {
      .name = "DeepNormGrad",
      .summary = "The gradients of DeepNorm.",
      .formula =
          "dgx, dgamma, dbeta = LayerNormBackward(dy, alpha * x + gx, ...)\ndx = alpha * dgx",
      .dtypes = kLayerFloats};

  static void Infer(auto& a) {
    const TensorView& x = a.tensor("x");
    a.ExpectShape("gx", x.shape());
    InferLayerNormGradientsOf(a, x);
    a.Output("dx", x.shape(), x.dtype);
    a.Output("dgx", x.shape(), a.tensor("gx").dtype);
  }

  static void Compose(const auto& a, Value dy, Value x, Value gx, Value gamma, Value mean,
                      Value rstd, Value& dx, Value& dgx, Value& dbeta, Value& dgamma) {
    const Value wide = Eval<elementwise::Add>(gx, x, a.number("alpha"), RoomIn(dgx));
    LayerNormGradients(dy, wide, mean, rstd, gamma, dgamma, dbeta);
    Eval<elementwise::Muls>(wide, a.number("alpha"), dx);
    dgx = wide;
  }
};

}  // namespace opsnn::ops::layers
