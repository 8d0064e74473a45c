// Variances and standard deviations, with or without the mean.
#pragma once

#include "engine/statistics.h"
#include "ops/reductions/statistics.h"

namespace opsnn::ops {

template <bool kRoot>
struct Dispersion {
  static constexpr auto kParams = Params(kSamples, kReducedDims, kCorrection, kKeepDim, kStatistic);

  static void Infer(auto& a) {
    a.Output("out", ReducedShape(a, ReducedAxes(a)), a.tensor("x").dtype);
  }

  static Variance Lower(const auto& a, const TensorView* mean = nullptr) {
    return {a.tensor("x"), a.tensor("out"), mean, ReducedAxes(a), a.number("correction"), kRoot};
  }

  // For float64, and for other devices. Measuring from a sample keeps a large mean from swamping
  // the spread, and a norm cannot overflow.
  static void Compose(const auto& a, Value x, Value& out) {
    const Dims dims{ReducedAxes(a)};
    const Value x0 = FirstOver(x, dims), norm = NormOver(x - x0 + MeanOver(x0 - x, dims), dims);
    const double count = CountOver(x, dims);
    const double free = count > 0 ? std::max(count - a.number("correction"), 0.0) : 0;
    out = Squeezed(kRoot ? norm / std::sqrt(free) : norm / free * norm, dims, a.on("keepDim"));
  }
};

template <bool kRoot>
struct DispersionAndMean {
  static constexpr auto kParams = Params(kSamples, kReducedDims, kCorrection, kKeepDim, kStatistic,
                                         Output("mean", "the means"));
  static constexpr std::string_view kNotes =
      "The mean is that of Mean: an infinite term makes it infinite, where ATen may give NaN.";

  static void Infer(auto& a) {
    Dispersion<kRoot>::Infer(a);
    a.Output("mean", ReducedShape(a, ReducedAxes(a)), a.tensor("x").dtype);
  }

  static Variance Lower(const auto& a) { return Dispersion<kRoot>::Lower(a, &a.tensor("mean")); }

  static void Compose(const auto& a, Value x, Value& out, Value& mean) {
    Dispersion<kRoot>::Compose(a, x, out);
    Eval<Mean>(x, Dims{ReducedAxes(a)}, a.on("keepDim"), kDefault, mean);
  }
};

inline constexpr std::string_view kVarianceFormula =
    "out = sum((x - mean(x))^2) / max(count - correction, 0)";
inline constexpr std::string_view kDeviationFormula =
    "out = sqrt(sum((x - mean(x))^2) / max(count - correction, 0))";

struct VarCorrection : Dispersion<false> {
  static constexpr Definition kDefinition = {.name = "VarCorrection",
                                             .aten = "var.correction",
                                             .header = "aclnn_var.h",
                                             .formula = kVarianceFormula};
};

struct Std : Dispersion<true> {
  static constexpr Definition kDefinition = {
      .name = "Std", .aten = "std.correction", .formula = kDeviationFormula};
};

struct VarMean : DispersionAndMean<false> {
  static constexpr Definition kDefinition = {.name = "VarMean",
                                             .aten = "var_mean.correction",
                                             .formula = kVarianceFormula,
                                             .notes = kNotes};
};

struct StdMeanCorrection : DispersionAndMean<true> {
  static constexpr Definition kDefinition = {.name = "StdMeanCorrection",
                                             .aten = "std_mean.correction",
                                             .formula = kDeviationFormula,
                                             .notes = kNotes};
};

}  // namespace opsnn::ops
