// Running products and extremes, and running sums in other directions.
#pragma once

#include "engine/statistics.h"
#include "ops/compose.h"

namespace opsnn::ops {

struct Cumprod {
  static constexpr auto kParams = Params(Input("x", "the factors").SafeIfSame(),
                                         Number("dim", "the axis to multiply along").Of({kInt64}),
                                         kSummedDType, Output("out", "the running products"));
  static constexpr Definition kDefinition = {
      .name = "Cumprod",
      .aten = "cumprod",
      .summary = "Running products along an axis, as torch.cumprod.",
      .formula = "out[i] = x[0] * ... * x[i]",
      .notes = "Floats are multiplied in float64. Integers wrap.",
      .dtypes = kNumbersAndBool};

  static void Infer(auto& a) { Cumsum::Infer(a); }

  static Scan Lower(const auto& a) {
    Scan problem = Cumsum::Lower(a);
    problem.multiplies = true;
    return problem;
  }
};

struct CumsumV2 {
  static constexpr auto kParams =
      Params(Input("x", "the terms"), Int("dim", "the axis to sum along"),
             Bool("exclusive", "leave each element out of its own sum"),
             Bool("reverse", "start at the end"), Output("out", "the running sums"));
  static constexpr Definition kDefinition = {
      .name = "CumsumV2",
      .summary = "Running sums along an axis, from either end.",
      .formula = "out[i] = x[0] + ... + x[exclusive ? i - 1 : i]",
      .notes = "Floats are added in float64. Integers are added in int64, and wrap.",
      .dtypes = kNumbersAndBool};

  static void Infer(auto& a) {
    const TensorView& x = a.tensor("x");
    ChosenAxis(a);
    a.Output("out", x.shape(), IsFloat(x.dtype) ? x.dtype : kInt64);
  }

  static void Compose(const auto& a, Value x, Value& out) {
    const int axis = ChosenAxis(a);
    const int64_t length = DimOf(x, axis), skipped = a.on("exclusive") ? 1 : 0;
    if (length <= 1 || x.size == 0) {
      skipped > 0 ? Fill(out, 0) : Eval<Cumsum>(x, axis, kDefault, out);
      return;
    }
    const auto part = [&](const Value& whole, int64_t start, int64_t count) {
      return a.on("reverse") ? Sliced(whole, axis, length - 1 - start, count, -1)
                             : Sliced(whole, axis, start, count);
    };
    Eval<Cumsum>(part(x, 0, length - skipped), axis, kDefault,
                 part(out, skipped, length - skipped));
    if (skipped > 0) Fill(part(out, 0, 1), 0);
  }
};

template <bool kLeast>
struct CumulativeExtreme {
  static constexpr auto kParams = Params(
      Input("x", "the candidates"), Int("dim", "the axis to run along"),
      Output("values", "the extremes so far"), Output("indices", "their places").Of(kIndexTypes));
  static constexpr std::string_view kNotes =
      "Of equal extremes the last counts. From a NaN on, the last NaN does.";

  static void Infer(auto& a) {
    const TensorView& x = a.tensor("x");
    const int axis = ChosenAxis(a);
    a.Output("values", x.shape(), x.dtype);
    a.Output("indices", x.shape(), kInt64);
    ExpectRoomForIndices("indices", a.tensor("indices"), DimOf(x, axis));
  }

  static RunningExtreme Lower(const auto& a) {
    return {a.tensor("x"), a.tensor("values"), a.tensor("indices"), ChosenAxis(a), kLeast};
  }
};

struct Cummax : CumulativeExtreme<false> {
  static constexpr Definition kDefinition = {
      .name = "Cummax",
      .aten = "cummax",
      .summary = "Running maxima along an axis, as torch.cummax.",
      .formula = "values[i] = max(x[0], ..., x[i]) = x[indices[i]]",
      .notes = kNotes,
      .dtypes = kNumbersAndBool};
};

struct Cummin : CumulativeExtreme<true> {
  static constexpr Definition kDefinition = {
      .name = "Cummin",
      .aten = "cummin",
      .summary = "Running minima along an axis, as torch.cummin.",
      .formula = "values[i] = min(x[0], ..., x[i]) = x[indices[i]]",
      .notes = kNotes,
      .dtypes = kNumbersAndBool};
};

}  // namespace opsnn::ops
