// Reductions that are composed of others.
#pragma once

#include "ops/compose.h"

namespace opsnn::ops {

inline constexpr Param kSamples = Input("x", "the terms");
inline constexpr Param kStatistic = Output("out", "the result");
inline constexpr Param kCorrection = Int("correction", "is taken from the count").Default(1);

struct LogSumExp {
  static constexpr auto kParams = Params(kSamples, kReducedDims, kKeepDim, kStatistic);
  static constexpr Definition kDefinition = {.name = "LogSumExp",
                                             .aten = "logsumexp",
                                             .header = "aclnn_logsumexp.h",
                                             .formula = "out = log(sum(exp(x), dims))",
                                             .dtypes = kNumbersAndBool};

  static void Compose(const auto& a, Value x, Value& out) {
    if (!IsFloat(x.dtype)) x = Converted(x, kFloat32);
    const Dims dims{ReducedAxes(a)};
    const Value top = Finite(x.size > 0 ? MaxOver(x, dims) : SumOver(x, dims));
    out = Squeezed(Log(SumOver(Exp(x - top), dims)) + top, dims, a.on("keepDim"));
  }
};

struct CosineSimilarity {
  static constexpr auto kParams =
      Params(Input("x", "some vectors"), Input("y", "others"), Int("dim", "their axis").Default(1),
             Double("eps", "a floor for |x| and |y|").In(kNonNegative).Default(1e-8), kStatistic);
  static constexpr Definition kDefinition = {.name = "CosineSimilarity",
                                             .prefix = "opsnn",
                                             .aten = "cosine_similarity",
                                             .formula = "out = dot(x, y) / (|x| * |y|) along dim"};

  static void Compose(const auto& a, Value x, Value y, Value& out) {
    const Dims dim{1U << a.axis("dim", BroadcastTogether(x, y))};
    const auto unit = [&](Value v) { return Normalized(v, dim, a.number("eps")); };
    out = Squeezed(SumOver(unit(x) * unit(y), dim), dim);
  }
};

}  // namespace opsnn::ops
