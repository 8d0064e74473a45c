// Sorting and selecting along an axis.
#pragma once

#include "ops/reductions/shapes.h"

namespace opsnn::ops {

struct Topk {
  static constexpr auto kParams = Params(  //
      Input("x", "the candidates"), Int("k", "how many to take"),
      Int("dim", "the axis to take them along").LowerHalf().Default(-1),
      Bool("largest", "take the largest, not the smallest").Default(1),
      Bool("sorted", "ignored: they are always sorted").Default(1),
      Output("values", "the chosen elements"), Output("indices", "their places").Of(kIndexTypes));

  static constexpr Definition kDefinition = {
      .name = "Topk",
      .aten = "topk",
      .summary = "The k largest or smallest elements along an axis, as torch.topk.",
      .formula = "indices = argsort(x, dim, descending = largest)[:k]\nvalues = x[indices]",
      .notes = "Equal elements keep their order, and a NaN is above every number.",
      .dtypes = kNumbersAndBool};

  static void Infer(auto& a) {
    const TensorView& x = a.tensor("x");
    const int axis = ChosenAxis(a);
    a.ExpectRange("k", x.rank == 0 ? 1 : 0, DimOf(x, axis));
    Shape shape = x.shape();
    if (x.rank > 0) shape[axis] = a.integer("k");
    a.Output("values", shape, x.dtype);
    a.Output("indices", shape, kInt64);
    ExpectRoomForIndices("indices", a.tensor("indices"), DimOf(x, axis));
  }

  static Ranking Lower(const auto& a) {
    return {a.tensor("x"), &a.tensor("values"), a.tensor("indices"), ChosenAxis(a),
            a.on("largest")};
  }
};

struct TopkV2 : Topk {
  static constexpr auto kParams =
      Params(Topk::kParams[0], Topk::kParams[1], Topk::kParams[2], Topk::kParams[3],
             Topk::kParams[4], Int("sortPolicy", "must be 1: no client shows another").Default(1),
             Topk::kParams[5], Topk::kParams[6]);

  static constexpr Definition kDefinition = [] {
    Definition definition = Topk::kDefinition;
    definition.name = "TopkV2";
    return definition;
  }();

  static void Infer(auto& a) {
    a.ExpectRange("sortPolicy", 1, 1);
    Topk::Infer(a);
  }
};

struct Sort {
  static constexpr auto kParams = Params(  //
      Input("x", "the keys"), Bool("stable", "ignored: equal elements always keep their order"),
      Int("dim", "the axis to sort along").Default(-1), Bool("descending", "put the largest first"),
      Output("values", "the sorted keys"), Output("indices", "their places in x").Of(kIndexTypes));

  static constexpr Definition kDefinition = {
      .name = "Sort",
      .aten = "sort.stable",
      .summary = "Sorts along an axis, as torch.sort.",
      .formula = "values[0] <= values[1] <= ...\nvalues = x[indices]",
      .notes = "A NaN is above every number.",
      .dtypes = kNumbersAndBool};

  static void Infer(auto& a) {
    const TensorView& x = a.tensor("x");
    const int axis = ChosenAxis(a);
    a.Output("values", x.shape(), x.dtype);
    a.Output("indices", x.shape(), kInt64);
    ExpectRoomForIndices("indices", a.tensor("indices"), DimOf(x, axis));
  }

  static Ranking Lower(const auto& a) {
    return {a.tensor("x"), &a.tensor("values"), a.tensor("indices"), ChosenAxis(a),
            a.on("descending")};
  }
};

struct Argsort {
  static constexpr auto kParams =
      Params(Input("x", "the keys"), Int("dim", "the axis to sort along").Default(-1),
             Bool("descending", "put the largest first"),
             Output("out", "the places of the keys, in sorted order").Of(kIndexTypes));

  static constexpr Definition kDefinition = {
      .name = "Argsort",
      .aten = "argsort.stable(stable=True)",
      .summary = "The indices that sort an axis, as torch.argsort with stable=True.",
      .formula = "x[out[0]] <= x[out[1]] <= ...",
      .notes = "Equal elements keep their order, and a NaN is above every number.",
      .dtypes = kNumbersAndBool};

  static void Infer(auto& a) {
    const TensorView& x = a.tensor("x");
    const int axis = ChosenAxis(a);
    a.Output("out", x.shape(), kInt64);
    ExpectRoomForIndices("out", a.tensor("out"), DimOf(x, axis));
  }

  static Ranking Lower(const auto& a) {
    return {a.tensor("x"), nullptr, a.tensor("out"), ChosenAxis(a), a.on("descending")};
  }
};

}  // namespace opsnn::ops
