// Reductions that are composed of others.
#pragma once

#include "ops/compose.h"

namespace opsnn::ops {

inline constexpr Param kSamples = Input("x", "the terms");
inline constexpr Param kStatistic = Output("out", "the result");
inline constexpr Param kCorrection = Int("correction", "is taken from the count").Default(1);

struct VarCorrection {
  static constexpr auto kParams = Params(kSamples, kReducedDims, kCorrection, kKeepDim, kStatistic);
  static constexpr Definition kDefinition = {
      .name = "VarCorrection",
      .aten = "var.correction",
      .header = "aclnn_var.h",
      .summary = "The variance over some axes.",
      .formula = "out = sum((x - mean(x))^2) / max(count - correction, 0)",
      .params = kParams,
      .dtypes = kFloats};

  // Measuring from a sample keeps a large mean from swamping the spread. A norm cannot overflow.
  static void Compose(const auto& a, Value x, Value& out) {
    const Dims dims{ReducedAxes(a)};
    const Value first = FirstOver(x, dims), mean = MeanOver(first - x, dims);
    const double count = CountOver(x, dims), free = count > 0 ? count - a.number("correction") : 0;
    const Value spread = NormOver(x - first + mean, dims);
    out = Squeezed(spread / std::max(free, 0.0) * spread, dims, a.on("keepDim"));
  }
};

struct LogSumExp {
  static constexpr auto kParams = Params(kSamples, kReducedDims, kKeepDim, kStatistic);
  static constexpr Definition kDefinition = {
      .name = "LogSumExp",
      .aten = "logsumexp",
      .header = "aclnn_logsumexp.h",
      .summary = "The logarithm of a sum of exponentials, without overflow.",
      .formula = "out = log(sum(exp(x), dims))",
      .params = kParams,
      .dtypes = kFloats};

  static void Compose(const auto& a, Value x, Value& out) {
    const Dims dims{ReducedAxes(a)};
    const Value top = Finite(x.size > 0 ? MaxOver(x, dims) : SumOver(x, dims));
    out = Squeezed(Log(SumOver(Exp(x - top), dims)) + top, dims, a.on("keepDim"));
  }
};

struct CosineSimilarity {
  static constexpr auto kParams =
      Params(Input("x", "some vectors"), Input("y", "others"), Int("dim", "their axis").Default(1),
             Double("eps", "the least length").In(kNonNegative).Default(1e-8), kStatistic);
  static constexpr Definition kDefinition = {
      .name = "CosineSimilarity",
      .prefix = "opsnn",
      .aten = "cosine_similarity",
      .header = "opsnn/reductions.h",
      .summary = "The cosine of the angle between vectors.",
      .formula = "out = sum(x / max(|x|, eps) * y / max(|y|, eps), dim)",
      .params = kParams,
      .dtypes = kFloats};

  static void Compose(const auto& a, Value x, Value y, Value& out) {
    const Dims dim{1U << a.axis("dim", BroadcastTogether(x, y))};
    const auto unit = [&](Value v) { return v / AtLeast(NormOver(v, dim), a.number("eps")); };
    out = Squeezed(SumOver(unit(x) * unit(y), dim), dim);
  }
};

}  // namespace opsnn::ops
