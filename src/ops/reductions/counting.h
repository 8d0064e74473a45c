// Which values occur, and how often.
#pragma once

#include "engine/compaction.h"
#include "engine/statistics.h"
#include "ops/reductions/shapes.h"
#include "ops/reductions/sized.h"

namespace opsnn::ops {

struct Bincount {
  static constexpr auto kParams =
      Params(Input("x", "a vector of bins, from 0").Of(kIntegers),
             Input("weights", "what each element adds; by default 1").Optional(),
             Int("minLength", "the least number of bins").Default(0),
             Output("out", "the totals of max(max(x) + 1, minLength) bins").SizedByData());
  static constexpr Definition kDefinition = {
      .name = "Bincount",
      .aten = "bincount",
      .summary = "How often each whole number occurs, as torch.bincount.",
      .formula = "out[k] = sum(weights where x == k)",
      .notes =
          "Weights are added in float64, and give float64 unless they are float32. No size is "
          "enough for every x: the one that is inferred is a guess, and opsnn.ops makes more room "
          "if that is refused.",
      .dtypes = kNumbersAndBool};

  static void Infer(auto& a) {
    constexpr int64_t kGuess = 256;
    const TensorView &x = a.tensor("x"), *weights = a.optional("weights");
    a.ExpectRank("x", 1, 1);
    a.ExpectShape("weights", x.shape());
    a.ExpectRange("minLength", 0, kMaxExtentBytes / 8);
    const DType dtype = weights == nullptr || x.size == 0 ? kInt64
                        : weights->dtype == kFloat32      ? kFloat32
                                                          : kFloat64;
    OutputWithRoom(a, "out", {std::max(a.integer("minLength"), kGuess)}, 0, dtype);
  }

  static Histogram Lower(const auto& a) {
    return {a.tensor("x"), a.optional("weights"), a.tensor("out"), a.integer("minLength")};
  }
};

struct Histc {
  static constexpr auto kParams = Params(
      Input("x", "the values"), Int("bins", "the number of equal parts of the range").Default(100),
      Number("min", "where the range starts").In(kFinite).Default(0),
      Number("max", "where it ends; if that is min, the range is that of x").In(kFinite).Default(0),
      Output("out", "the counts"));
  static constexpr Definition kDefinition = {
      .name = "Histc",
      .aten = "histc",
      .summary = "A histogram, as torch.histc.",
      .formula = "out[k] = count(floor((x - min) * bins / (max - min)) == k)",
      .notes =
          "The last bin takes max too, and what is outside the range or NaN is left out. A range "
          "of one number is widened by 1 on either side. Counts are exact until they are stored. "
          "Integers are placed in float64, and 16-bit floats in fp32.",
      .dtypes = kNumbers};

  static void Infer(auto& a) {
    a.ExpectRange("bins", 1, kMaxExtentBytes / 8);
    if (a.number("max") < a.number("min")) {
      Refuse("max: expected at least min, which is ", a.number("min"), ", given ", a.number("max"));
    }
    a.Output("out", {a.integer("bins")}, a.tensor("x").dtype);
  }

  static Histogram Lower(const auto& a) {
    return {.x = a.tensor("x"),
            .weights = nullptr,
            .out = a.tensor("out"),
            .bins = a.integer("bins"),
            .divides_range = true,
            .low = a.number("min"),
            .high = a.number("max")};
  }
};

struct DistinctItems {
  static constexpr int kElements = Deduplication::kElements;
  static constexpr Param kItems = Input("x", "the items");
  static constexpr Param kSorted = Bool("sorted", "ignored: they are always sorted").Default(1);
  static constexpr Param kWantsInverse = Bool("returnInverse", "write inverse");
  static constexpr Param kWantsCounts = Bool("returnCounts", "write counts");
  static constexpr Param kDistinct = Output("out", "one of each").SizedByData();
  static constexpr Param kInverse = Output("inverse", "the place in out of each item").Of({kInt64});
  static constexpr Param kCounts =
      Output("counts", "how often each occurs").Of({kInt64}).SizedByData();
  static constexpr std::string_view kNotes =
      "The first of equal items stands for them. A NaN equals nothing, and sorts last.";

  // Returns the number of items.
  static int64_t InferItems(auto& a, int axis) {
    const TensorView& x = a.tensor("x");
    if (axis == kElements) {
      OutputWithRoom(a, "out", {x.size}, 0, x.dtype);
      a.Output("inverse", x.shape(), kInt64);
      return x.size;
    }
    a.ExpectRank("x", 1);
    if (x.size == 0 && x.dims[axis] > 0) {
      Refuse("x: expected slices along dim that are not empty, given shape ", x.shape());
    }
    OutputWithRoom(a, "out", x.shape(), axis, x.dtype);
    a.Output("inverse", {x.dims[axis]}, kInt64);
    return x.dims[axis];
  }

  static void InferWithCounts(auto& a, int axis) {
    OutputWithRoom(a, "counts", {InferItems(a, axis)}, 0, kInt64);
  }

  static Deduplication Of(const auto& a, int axis, bool sorts, const TensorView* counts) {
    return {a.tensor("x"), axis, sorts, a.tensor("out"), a.optional("inverse"), counts};
  }
};

struct Unique : DistinctItems {
  static constexpr auto kParams =
      Params(kItems, kSorted, kWantsInverse, kDistinct, kInverse.UsedIf("returnInverse"));
  static constexpr Definition kDefinition = {
      .name = "Unique",
      .aten = "_unique",
      .summary = "The distinct elements in rising order, as torch.unique.",
      .formula = "out[0] < out[1] < ...\nout[inverse] = x",
      .notes = kNotes,
      .dtypes = kNumbersAndBool};

  static void Infer(auto& a) { InferItems(a, kElements); }
  static Deduplication Lower(const auto& a) { return Of(a, kElements, true, nullptr); }
};

struct Unique2 : DistinctItems {
  static constexpr auto kParams =
      Params(kItems, kSorted, kWantsInverse, kWantsCounts, kDistinct,
             kInverse.UsedIf("returnInverse"), kCounts.UsedIf("returnCounts"));
  static constexpr Definition kDefinition = {
      .name = "Unique2",
      .aten = "_unique2",
      .summary = "The distinct elements in rising order and their counts, as torch.unique.",
      .formula = "out[0] < out[1] < ...\nout[inverse] = x\ncounts[k] = count(inverse == k)",
      .notes = kNotes,
      .dtypes = kNumbersAndBool};

  static void Infer(auto& a) { InferWithCounts(a, kElements); }
  static Deduplication Lower(const auto& a) { return Of(a, kElements, true, a.optional("counts")); }
};

struct UniqueDim : DistinctItems {
  static constexpr auto kParams =
      Params(kItems, kSorted, Bool("returnInverse", "ignored: inverse is written if it is given"),
             Int("dim", "the axis along which the slices lie"), kDistinct, kInverse.Optional(),
             kCounts.Optional());
  static constexpr Definition kDefinition = {
      .name = "UniqueDim",
      .aten = "unique_dim",
      .summary = "The distinct slices in the order of a dictionary, as torch.unique with a dim.",
      .formula = "out[inverse] = x along dim\ncounts[k] = count(inverse == k)",
      .notes = kNotes,
      .dtypes = kNumbersAndBool};

  static void Infer(auto& a) { InferWithCounts(a, ChosenAxis(a)); }
  static Deduplication Lower(const auto& a) {
    return Of(a, ChosenAxis(a), true, a.optional("counts"));
  }
};

struct UniqueConsecutive : DistinctItems {
  static constexpr int64_t kNoAxis = 1000;
  static constexpr auto kParams = Params(
      kItems, kWantsInverse, kWantsCounts,
      Int("dim", "the axis along which the slices lie, or 1000 for elements").Default(kNoAxis),
      kDistinct, kInverse.UsedIf("returnInverse"), kCounts.UsedIf("returnCounts"));
  static constexpr Definition kDefinition = {
      .name = "UniqueConsecutive",
      .aten = "unique_consecutive(dim=None if dim == 1000 else dim)",
      .summary = "One of each run of equal elements or slices, as torch.unique_consecutive.",
      .formula = "out[k] != out[k + 1]\nout[inverse] = x\ncounts[k] = count(inverse == k)",
      .notes = "The first of a run stands for it. A NaN equals nothing.",
      .dtypes = kNumbersAndBool};

  static int Axis(const auto& a) { return a.integer("dim") == kNoAxis ? kElements : ChosenAxis(a); }

  static void Infer(auto& a) { InferWithCounts(a, Axis(a)); }
  static Deduplication Lower(const auto& a) { return Of(a, Axis(a), false, a.optional("counts")); }
};

}  // namespace opsnn::ops
