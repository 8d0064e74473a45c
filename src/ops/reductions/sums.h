// Sums, means and running sums.
#pragma once

#include "ops/reductions/reducers.h"
#include "ops/reductions/shapes.h"

namespace opsnn::ops {

inline constexpr Param kSummedDType =
    DataType("dtype", "what x is converted to first; by default its own, or int64 for integers")
        .Optional();

DType SummedDType(const auto& a) {
  const DType own = a.tensor("x").dtype;
  return a.on("dtype") ? a.dtype("dtype") : IsFloat(own) ? own : kInt64;
}

struct ReduceSum {
  static constexpr auto kParams = Params(Input("x", "the terms").SafeIfSame(), kReducedDims,
                                         kKeepDim, kSummedDType, Output("out", "the sums"));

  static constexpr Definition kDefinition = {
      .name = "ReduceSum",
      .aten = "sum.dim_IntList",
      .summary = "The sum over some axes, as torch.sum.",
      .formula = "out = sum(x, dims)",
      .notes =
          "Floats narrower than float64 are added eight at a time in fp32 and then in float64, so "
          "the error does not "
          "grow with the length. Integers wrap. A sum of nothing is 0.",
      .dtypes = kNumbersAndBool};

  static void Infer(auto& a) { a.Output("out", ReducedShape(a, ReducedAxes(a)), SummedDType(a)); }

  static Reduction Lower(const auto& a) {
    return {kReducer<SumOfElements>, a.tensors("x"), a.tensors("out"), ReducedAxes(a),
            SummedDType(a)};
  }
};

struct Mean {
  static constexpr auto kParams = Params(
      Input("x", "the terms").SafeIfSame(), kReducedDims, kKeepDim,
      DataType("dtype", "what x is converted to first; by default its own").Of(kFloats).Optional(),
      Output("out", "the means"));

  static constexpr Definition kDefinition = {
      .name = "Mean",
      .aten = "mean.dim",
      .summary = "The mean over some axes, as torch.mean.",
      .formula = "out = sum(x, dims) / (the number of terms)",
      .notes = "An integer x needs a dtype. A mean of nothing is NaN.",
      .dtypes = kNumbersAndBool};

  static void Infer(auto& a) {
    if (!IsFloat(SummedDType(a))) {
      Refuse("x: expected a floating-point dtype, or one in dtype, given ", a.tensor("x").dtype);
    }
    ReduceSum::Infer(a);
  }

  static Reduction Lower(const auto& a) {
    Reduction problem = ReduceSum::Lower(a);
    problem.finish.mean = true;
    return problem;
  }
};

struct Cumsum {
  static constexpr auto kParams =
      Params(Input("x", "the terms").SafeIfSame(), Int("dim", "the axis to sum along"),
             kSummedDType, Output("out", "the running sums"));

  static constexpr Definition kDefinition = {
      .name = "Cumsum",
      .aten = "cumsum",
      .summary = "Running sums along an axis, as torch.cumsum.",
      .formula = "out[i] = x[0] + ... + x[i]",
      .notes = "Floats are added in float64. Integers wrap. One thread sums each line.",
      .dtypes = kNumbersAndBool};

  static void Infer(auto& a) {
    ChosenAxis(a);
    a.Output("out", a.tensor("x").shape(), SummedDType(a));
  }

  static Scan Lower(const auto& a) {
    return {a.tensor("x"), a.tensor("out"), ChosenAxis(a), SummedDType(a)};
  }
};

}  // namespace opsnn::ops
