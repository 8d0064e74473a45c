// The least elements, as the largest ones of the reversed order; and both extremes of everything.
#pragma once

#include "engine/statistics.h"
#include "ops/compose.h"

namespace opsnn::ops {

inline Reduction InReversedOrder(Reduction maximum) {
  maximum.parameter = maximum.finish.factor = -1;
  return maximum;
}

inline constexpr Param kCandidates = Input("x", "the candidates");

struct Amin {
  static constexpr auto kParams =
      Params(kCandidates.SafeIfSame(), kReducedDims, kKeepDim, Output("out", "the minima"));
  static constexpr Definition kDefinition = {
      .name = "Amin",
      .aten = "amin",
      .summary = "The minimum over some axes, as torch.amin.",
      .formula = "out = min(x, dims)",
      .notes = "NaN if any candidate is. No reduced axis may be empty.",
      .dtypes = kNumbersAndBool};

  static void Infer(auto& a) { Amax::Infer(a); }
  static Reduction Lower(const auto& a) { return InReversedOrder(Amax::Lower(a)); }
};

inline constexpr std::string_view kFirstMinimumNotes =
    "Of equal minima the first counts, and a NaN is below every number. The axis may not be empty.";

struct MinDim {
  static constexpr auto kParams =
      Params(kCandidates, Int("dim", "the axis to reduce"), kKeepDim,
             Output("values", "the minima"), Output("indices", "their places").Of(kIndexTypes));
  static constexpr Definition kDefinition = {
      .name = "MinDim",
      .aten = "min.dim",
      .summary = "The minimum along an axis and its index, as torch.min(x, dim).",
      .formula = "values = min(x, dim)\nindices = argmin(x, dim)",
      .notes = kFirstMinimumNotes,
      .dtypes = kNumbersAndBool};

  static void Infer(auto& a) { MaxDim::Infer(a); }
  static Reduction Lower(const auto& a) { return InReversedOrder(MaxDim::Lower(a)); }
};

struct ArgMin {
  static constexpr auto kParams = Params(kCandidates, Int("dim", "the axis to reduce"), kKeepDim,
                                         Output("out", "the places of the minima").Of(kIndexTypes));
  static constexpr Definition kDefinition = {
      .name = "ArgMin",
      .aten = "argmin",
      .summary = "The index of the minimum along an axis, as torch.argmin.",
      .formula = "out = argmin(x, dim)",
      .notes = kFirstMinimumNotes,
      .dtypes = kNumbersAndBool};

  static void Infer(auto& a) { ArgMax::Infer(a); }
  static Reduction Lower(const auto& a) { return InReversedOrder(ArgMax::Lower(a)); }
};

inline constexpr std::string_view kExtremeOfAllNotes = "NaN if any element is. x may not be empty.";

struct MaxOfAll {
  static constexpr auto kParams = Params(kCandidates.SafeIfSame(), Output("out", "of rank 0"));
  static constexpr Definition kDefinition = {.name = "Max",
                                             .aten = "max",
                                             .summary = "The largest element, as torch.max(x).",
                                             .formula = "out = max(x)",
                                             .notes = kExtremeOfAllNotes,
                                             .dtypes = kNumbersAndBool};

  static void Infer(auto& a) {
    ExpectTerms({kParams[0]}, a.tensor("x"), kAllAxes);
    a.Output("out", {}, a.tensor("x").dtype);
  }

  static Reduction Lower(const auto& a) {
    return {kReducer<LargestElement>, a.tensors("x"), a.tensors("out")};
  }
};

struct MinOfAll : Form<MaxOfAll> {
  static constexpr Definition kDefinition = Named({.name = "Min",
                                                   .aten = "min",
                                                   .summary = "The least element, as torch.min(x).",
                                                   .formula = "out = min(x)"});

  static Reduction Lower(const auto& a) { return InReversedOrder(MaxOfAll::Lower(a)); }
};

struct BothExtremes {
  static constexpr Param kLeast = Output("min", "the minima"), kMost = Output("max", "the maxima");

  static void InferOver(auto& a, uint32_t axes, const Shape& shape) {
    ExpectTerms({kCandidates}, a.tensor("x"), axes);
    a.Output("min", shape, a.tensor("x").dtype);
    a.Output("max", shape, a.tensor("x").dtype);
  }
};

struct AminmaxAll : BothExtremes {
  static constexpr auto kParams = Params(kCandidates, kLeast, kMost);
  static constexpr Definition kDefinition = {
      .name = "AminmaxAll",
      .aten = "_aminmax",
      .summary = "The least and the largest element, as torch.aminmax(x).",
      .formula = "min = min(x)\nmax = max(x)",
      .notes = kExtremeOfAllNotes,
      .dtypes = kNumbersAndBool};

  static void Infer(auto& a) { InferOver(a, kAllAxes, {}); }

  static WholeRange Lower(const auto& a) {
    return {a.tensor("x"), a.tensor("min"), a.tensor("max")};
  }
};

// Over all axes, one pass finds both.
void ComposeExtremes(const AValue auto& x, Dims dims, bool keep, Value& min, Value& max) {
  if (min.size == 1) {
    Eval<AminmaxAll>(x, Squeezed(min, {kAllAxes}), Squeezed(max, {kAllAxes}));
    return;
  }
  Eval<Amin>(x, dims, keep, min);
  Eval<Amax>(x, dims, keep, max);
}

struct Aminmax : BothExtremes {
  static constexpr auto kParams = Params(kCandidates, kReducedDims, kKeepDim, kLeast, kMost);
  static constexpr Definition kDefinition = {
      .name = "Aminmax",
      .aten = "aminmax(dim=dims[0] if len(dims or ()) == 1 else dims or None)",
      .summary = "The minimum and the maximum, as torch.aminmax, but over any axes.",
      .formula = "min = min(x, dims)\nmax = max(x, dims)",
      .notes = Amin::kDefinition.notes,
      .dtypes = kNumbersAndBool};

  static void Infer(auto& a) { InferOver(a, ReducedAxes(a), ReducedShape(a, ReducedAxes(a))); }

  static void Compose(const auto& a, Value x, Value& min, Value& max) {
    ComposeExtremes(x, {ReducedAxes(a)}, a.on("keepDim"), min, max);
  }
};

struct AminmaxDim : BothExtremes {
  static constexpr auto kParams =
      Params(kCandidates, Int("dim", "the axis to reduce"), kKeepDim, kLeast, kMost);
  static constexpr Definition kDefinition = {
      .name = "AminmaxDim",
      .aten = "_aminmax.dim",
      .summary = "The minimum and the maximum along an axis, as torch.aminmax.",
      .formula = "min = min(x, dim)\nmax = max(x, dim)",
      .notes = Amin::kDefinition.notes,
      .dtypes = kNumbersAndBool};

  static void Infer(auto& a) {
    InferOver(a, 1U << ChosenAxis(a), ReducedShape(a, 1U << ChosenAxis(a)));
  }

  static void Compose(const auto& a, Value x, Value& min, Value& max) {
    ComposeExtremes(x, {1U << ChosenAxis(a)}, a.on("keepDim"), min, max);
  }
};

}  // namespace opsnn::ops
