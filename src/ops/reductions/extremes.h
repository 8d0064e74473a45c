// The largest elements, and where they are.
#pragma once

#include "ops/reductions/reducers.h"
#include "ops/reductions/shapes.h"

namespace opsnn::ops {

struct Amax {
  static constexpr auto kParams = Params(Input("x", "the candidates").SafeIfSame(), kReducedDims,
                                         kKeepDim, Output("out", "the maxima"));

  static constexpr Definition kDefinition = {
      .name = "Amax",
      .aten = "amax",
      .summary = "The maximum over some axes, as torch.amax.",
      .formula = "out = max(x, dims)",
      .notes = "NaN if any candidate is. No reduced axis may be empty.",
      .dtypes = kNumbersAndBool};

  static void Infer(auto& a) {
    ExpectTerms({kParams[0]}, a.tensor("x"), ReducedAxes(a));
    a.Output("out", ReducedShape(a, ReducedAxes(a)), a.tensor("x").dtype);
  }

  static Reduction Lower(const auto& a) {
    return {kReducer<LargestElement>, a.tensors("x"), a.tensors("out"), ReducedAxes(a)};
  }
};

inline constexpr std::string_view kFirstMaximumNotes =
    "Of equal maxima the first counts, and a NaN is above every number. The axis may not be empty.";

struct MaxDim {
  static constexpr auto kParams =
      Params(Input("x", "the candidates"), Int("dim", "the axis to reduce"), kKeepDim,
             Output("values", "the maxima"), Output("indices", "their places").Of(kIndexTypes));

  static constexpr Definition kDefinition = {
      .name = "MaxDim",
      .aten = "max.dim",
      .summary = "The maximum along an axis and its index, as torch.max(x, dim).",
      .formula = "values = max(x, dim)\nindices = argmax(x, dim)",
      .notes = kFirstMaximumNotes,
      .dtypes = kNumbersAndBool};

  static void Infer(auto& a) {
    const TensorView& x = a.tensor("x");
    const int axis = ChosenAxis(a);
    ExpectTerms({kParams[0]}, x, 1U << axis);
    a.Output("values", ReducedShape(a, 1U << axis), x.dtype);
    a.Output("indices", ReducedShape(a, 1U << axis), kInt64);
    ExpectRoomForIndices("indices", a.tensor("indices"), DimOf(x, axis));
  }

  static Reduction Lower(const auto& a) {
    return {.reducer = kReducer<LargestElement>,
            .x = a.tensors("x"),
            .out = a.tensors("values"),
            .axes = 1U << ChosenAxis(a),
            .indices = &a.tensor("indices")};
  }
};

struct ArgMax {
  static constexpr auto kParams =
      Params(Input("x", "the candidates"), Int("dim", "the axis to reduce"), kKeepDim,
             Output("out", "the places of the maxima").Of(kIndexTypes));

  static constexpr Definition kDefinition = {
      .name = "ArgMax",
      .aten = "argmax",
      .header = "aclnn_argmax.h",
      .summary = "The index of the maximum along an axis, as torch.argmax.",
      .formula = "out = argmax(x, dim)",
      .notes = kFirstMaximumNotes,
      .dtypes = kNumbersAndBool};

  static void Infer(auto& a) {
    const TensorView& x = a.tensor("x");
    const int axis = ChosenAxis(a);
    ExpectTerms({kParams[0]}, x, 1U << axis);
    a.Output("out", ReducedShape(a, 1U << axis), kInt64);
    ExpectRoomForIndices("out", a.tensor("out"), DimOf(x, axis));
  }

  static Reduction Lower(const auto& a) {
    return {.reducer = kReducer<LargestElement>,
            .x = a.tensors("x"),
            .axes = 1U << ChosenAxis(a),
            .indices = &a.tensor("out")};
  }
};

}  // namespace opsnn::ops
