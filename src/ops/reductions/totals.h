// Products, and sums that pass over NaN.
#pragma once

#include "ops/reductions/sums.h"

namespace opsnn::ops {

struct ReduceNansum {
  static constexpr auto kParams = ReduceSum::kParams;
  static constexpr Definition kDefinition = {
      .name = "ReduceNansum",
      .aten = "nansum",
      .summary = "The sum over some axes with each NaN taken as 0, as torch.nansum.",
      .formula = "out = sum(x where x == x, dims)",
      .dtypes = kNumbersAndBool};

  static void Infer(auto& a) { ReduceSum::Infer(a); }

  // A NaN becomes 0 on its way to an integer, but would become true.
  static Reduction Lower(const auto& a) {
    Reduction problem = ReduceSum::Lower(a);
    if (IsFloat(SummedDType(a))) problem.reducer = kReducer<SumOfNumbers>;
    if (SummedDType(a) == kBool) {
      problem.reducer = kReducer<AnyNonzeroNumber>;
      problem.dtype = kFloat64;
    }
    return problem;
  }
};

inline constexpr std::string_view kProdNotes =
    "Floats narrower than float64 are multiplied eight at a time in fp32 and then in float64. "
    "Integers wrap. A product of nothing is 1.";

struct Prod {
  static constexpr auto kParams = Params(Input("x", "the factors").SafeIfSame(), kSummedDType,
                                         Output("out", "the product, of rank 0"));
  static constexpr Definition kDefinition = {
      .name = "Prod",
      .aten = "prod",
      .summary = "The product of all elements, as torch.prod.",
      .formula = "out = prod(x)",
      .notes = kProdNotes,
      .dtypes = kNumbersAndBool};

  static void Infer(auto& a) { a.Output("out", {}, SummedDType(a)); }

  static Reduction Lower(const auto& a, uint32_t axes = kAllAxes) {
    return {kReducer<ProductOfElements>, a.tensors("x"), a.tensors("out"), axes, SummedDType(a)};
  }
};

struct ProdDim {
  static constexpr auto kParams =
      Params(Input("x", "the factors").SafeIfSame(), Int("dim", "the axis to reduce"), kKeepDim,
             kSummedDType, Output("out", "the products"));
  static constexpr Definition kDefinition = {.name = "ProdDim",
                                             .aten = "prod.dim_int",
                                             .summary = "The product along an axis, as torch.prod.",
                                             .formula = "out = prod(x, dim)",
                                             .notes = kProdNotes,
                                             .dtypes = kNumbersAndBool};

  static void Infer(auto& a) {
    a.Output("out", ReducedShape(a, 1U << ChosenAxis(a)), SummedDType(a));
  }

  static Reduction Lower(const auto& a) { return Prod::Lower(a, 1U << ChosenAxis(a)); }
};

}  // namespace opsnn::ops
