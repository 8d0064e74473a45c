// The elements at given places of a sorted order.
#pragma once

#include "engine/statistics.h"
#include "ops/reductions/shapes.h"

namespace opsnn::ops {

struct PickAlongAxis {
  static constexpr Param kAmong = Input("x", "the candidates");
  static constexpr Param kAxis = Int("dim", "the axis to reduce").Default(-1);
  static constexpr Param kValues = Output("values", "the chosen elements");
  static constexpr Param kIndices = Output("indices", "their places").Of(kIndexTypes);

  static void Infer(auto& a) {
    const TensorView& x = a.tensor("x");
    const int axis = ChosenAxis(a);
    ExpectTerms({kAmong}, x, 1U << axis);
    a.Output("values", ReducedShape(a, 1U << axis), x.dtype);
    a.Output("indices", ReducedShape(a, 1U << axis), kInt64);
    ExpectRoomForIndices("indices", a.tensor("indices"), DimOf(x, axis));
  }

  static OrderStatistic At(const auto& a, OrderStatistic::Place place, int64_t given = 0) {
    const uint32_t axes = 1U << ChosenAxis(a);
    return {a.tensor("x"), a.tensor("values"), &a.tensor("indices"), axes, place, given};
  }
};

struct Kthvalue : PickAlongAxis {
  static constexpr auto kParams =
      Params(kAmong, Int("k", "1 for the least"), kAxis, kKeepDim, kValues, kIndices);
  static constexpr Definition kDefinition = {
      .name = "Kthvalue",
      .aten = "kthvalue",
      .summary = "The k-th least element along an axis, as torch.kthvalue.",
      .formula = "indices = argsort(x, dim)[k - 1]\nvalues = x[indices]",
      .notes = "Equal elements keep their order, and a NaN is above every number.",
      .dtypes = kNumbersAndBool};

  static void Infer(auto& a) {
    PickAlongAxis::Infer(a);
    a.ExpectRange("k", 1, DimOf(a.tensor("x"), ChosenAxis(a)));
  }

  static OrderStatistic Lower(const auto& a) {
    return At(a, OrderStatistic::Place::kGiven, a.integer("k") - 1);
  }
};

struct MedianDim : PickAlongAxis {
  static constexpr auto kParams = Params(kAmong, kAxis, kKeepDim, kValues, kIndices);
  static constexpr Definition kDefinition = {
      .name = "MedianDim",
      .aten = "median.dim",
      .summary = "The lower median along an axis, as torch.median.",
      .formula = "indices = argsort(x, dim)[(count - 1) / 2]\nvalues = x[indices]",
      .notes = "Equal elements keep their order. A line with a NaN gives its first NaN.",
      .dtypes = kNumbersAndBool};

  static OrderStatistic Lower(const auto& a) { return At(a, OrderStatistic::Place::kMiddle); }
};

struct NanMedianDim : PickAlongAxis {
  static constexpr auto kParams = MedianDim::kParams;
  static constexpr Definition kDefinition = {
      .name = "NanMedianDim",
      .aten = "nanmedian.dim",
      .summary = "The lower median along an axis of what is not NaN, as torch.nanmedian.",
      .formula = "indices = argsort(x, dim)[(count(x == x) - 1) / 2]\nvalues = x[indices]",
      .notes = "Equal elements keep their order. A line of nothing but NaN gives its first.",
      .dtypes = kNumbersAndBool};

  static OrderStatistic Lower(const auto& a) {
    return At(a, OrderStatistic::Place::kMiddleOfNumbers);
  }
};

template <OrderStatistic::Place kPlace>
struct MedianOfAll {
  static constexpr auto kParams = Params(PickAlongAxis::kAmong, Output("out", "of rank 0"));

  static void Infer(auto& a) {
    const TensorView& x = a.tensor("x");
    if (!IsFloat(x.dtype)) ExpectTerms({kParams[0]}, x, kAllAxes);
    a.Output("out", {}, x.dtype);
  }

  static OrderStatistic Lower(const auto& a) {
    return {a.tensor("x"), a.tensor("out"), nullptr, kAllAxes, kPlace};
  }
};

struct Median : MedianOfAll<OrderStatistic::Place::kMiddle> {
  static constexpr Definition kDefinition = {
      .name = "Median",
      .aten = "median",
      .summary = "The lower median of all elements, as torch.median(x).",
      .formula = "out = sort(x)[(count - 1) / 2]",
      .notes = "NaN if any element is, or if there is none. Integers may not be empty.",
      .dtypes = kNumbersAndBool};
};

struct NanMedian : MedianOfAll<OrderStatistic::Place::kMiddleOfNumbers> {
  static constexpr Definition kDefinition = {
      .name = "NanMedian",
      .aten = "nanmedian",
      .summary = "The lower median of the elements that are not NaN, as torch.nanmedian(x).",
      .formula = "out = sort(x)[(count(x == x) - 1) / 2]",
      .notes = "NaN if there is none. Integers may not be empty.",
      .dtypes = kNumbersAndBool};
};

}  // namespace opsnn::ops
