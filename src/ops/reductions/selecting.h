// The elements that a mask or a count selects, and their places.
#pragma once

#include "engine/compaction.h"
#include "ops/compose.h"
#include "ops/movement/scatters.h"
#include "ops/reductions/sized.h"

namespace opsnn::ops {

template <int kAxis>
struct PlacesOfNonzeros {
  static constexpr auto kParams =
      Params(Input("x", "NaN is not 0"),
             Output("out", "the coordinates, in row-major order").Of({kInt64}).SizedByData());

  static void Infer(auto& a) {
    const TensorView& x = a.tensor("x");
    Shape shape = {x.rank};
    shape.insert(kAxis, x.size);
    OutputWithRoom(a, "out", shape, kAxis, kInt64);
  }

  static Compaction Lower(const auto& a) {
    return {a.tensor("x"), nullptr, a.tensor("out"), kAxis};
  }
};

struct Nonzero : PlacesOfNonzeros<0> {
  static constexpr Definition kDefinition = {
      .name = "Nonzero",
      .aten = "nonzero",
      .summary = "Where the elements are not 0, as torch.nonzero.",
      .formula = "x[out[k, 0], out[k, 1], ...] != 0",
      .dtypes = kReals};
};

struct NonzeroV2 : PlacesOfNonzeros<1> {
  static constexpr Definition kDefinition = {
      .name = "NonzeroV2",
      .summary = "Where the elements are not 0, with a row for each axis: torch.nonzero(x).T.",
      .formula = "x[out[0, k], out[1, k], ...] != 0",
      .dtypes = kReals};
};

struct MaskedSelect {
  static constexpr auto kParams =
      Params(Input("x", "the candidates"), Input("mask", "which to take").Of({kBool, kUint8}),
             Output("out", "those taken, in row-major order").SizedByData());
  static constexpr Definition kDefinition = {
      .name = "MaskedSelect",
      .aten = "masked_select",
      .summary = "The elements where a mask is true, as torch.masked_select.",
      .formula = "out = x[mask]",
      .notes = "x and mask broadcast.",
      .dtypes = kReals};

  static TensorView Mask(const auto& a) {
    return Expanded(a.tensor("mask"), BroadcastShape(a.tensor("x"), "mask", a.tensor("mask")));
  }

  static void Infer(auto& a) { OutputWithRoom(a, "out", {Mask(a).size}, 0, a.tensor("x").dtype); }

  static Compaction Lower(const auto& a) { return {Mask(a), &a.tensor("x"), a.tensor("out")}; }
};

struct RepeatInterleaveTensor {
  static constexpr Param kCounts =
      Input("repeats", "the number of copies of each index").Of(kIndexTypes);
  static constexpr Param kTotal = Int("outputSize", "the sum of repeats");

  static constexpr auto kParams =
      Params(kCounts, kTotal, Output("out", "the indices").Of(kIndexTypes));
  static constexpr Definition kDefinition = {
      .name = "RepeatInterleaveTensor",
      .aten = "repeat_interleave.Tensor",
      .summary = "Each index as often as its count says, as torch.repeat_interleave(repeats).",
      .formula = "out = [0] * repeats[0] + [1] * repeats[1] + ...",
      .dtypes = kIndexTypes};

  static void Infer(auto& a) {
    const TensorView& repeats = a.tensor("repeats");
    a.ExpectRank("repeats", 1, 1);
    a.ExpectRange("outputSize", 0, kMaxExtentBytes / 8);
    a.Output("out", {a.integer("outputSize")}, repeats.dtype);
    ExpectRoomForIndices("out", a.tensor("out"), repeats.size);
  }

  static Repetition Lower(const auto& a) { return {a.tensor("repeats"), a.tensor("out")}; }
};

struct RepeatByCounts {
  static constexpr Param kSource = Input("x", "the source");
  static constexpr Param kCounts =
      Input("repeats", "the number of copies of each index, or one for all").Of(kIndexTypes);
  static constexpr Param kTotal = Int("outputSize", "the number of copies in all");
  static constexpr Param kCopies = Output("out", "the copies");

  static void InferAlong(auto& a, Shape shape, int axis) {
    const TensorView& repeats = a.tensor("repeats");
    if (repeats.rank > 1 || repeats.size != 1) a.ExpectShape("repeats", {shape[axis]});
    a.ExpectRange("outputSize", 0, shape[axis] > 0 ? kMaxExtentBytes / 8 : 0);
    shape[axis] = a.integer("outputSize");
    a.Output("out", shape, a.tensor("x").dtype);
  }

  static void ComposeAlong(const auto& a, const Value& x, int axis, const Value& repeats,
                           const Value& out) {
    const int64_t total = a.integer("outputSize");
    const Value counts = repeats.With(Restrided(repeats, {x.dims[axis]}, {StepOf(repeats, 0)}));
    const Value index =
        Eval<RepeatInterleaveTensor>(counts, total, Temporary(repeats, kInt64, Shape{total}));
    Eval<movement::IndexSelect>(x, axis, index, out);
  }
};

struct RepeatInterleave : RepeatByCounts {
  static constexpr auto kParams = Params(kSource, kCounts, kTotal, kCopies);
  static constexpr Definition kDefinition = {
      .name = "RepeatInterleave",
      .aten = "repeat_interleave.self_Tensor",
      .summary = "torch.repeat_interleave with a tensor of counts, on the flattened x.",
      .formula = "out = [x[0]] * repeats[0] + [x[1]] * repeats[1] + ...",
      .dtypes = kNumbersAndBool};

  static void Infer(auto& a) { InferAlong(a, {a.tensor("x").size}, 0); }

  static void Compose(const auto& a, Value x, Value repeats, Value& out) {
    ComposeAlong(a, Reshaping(x, {x.size}), 0, repeats, out);
  }
};

struct RepeatInterleaveWithDim : RepeatByCounts {
  static constexpr auto kParams =
      Params(kSource, kCounts, Int("dim", "the axis to repeat along"), kTotal, kCopies);
  static constexpr Definition kDefinition = {
      .name = "RepeatInterleaveWithDim",
      .aten = "repeat_interleave.self_Tensor",
      .summary = "torch.repeat_interleave with a tensor of counts, along an axis.",
      .formula = "out = [x[0]] * repeats[0] + [x[1]] * repeats[1] + ... along dim",
      .dtypes = kNumbersAndBool};

  static void Infer(auto& a) {
    a.ExpectRank("x", 1);
    InferAlong(a, a.tensor("x").shape(), ChosenAxis(a));
  }

  static void Compose(const auto& a, Value x, Value repeats, Value& out) {
    ComposeAlong(a, x, ChosenAxis(a), repeats, out);
  }
};

struct RepeatInterleaveGrad {
  static constexpr auto kParams =
      Params(Input("dy", "the gradient of the copies"), RepeatInterleaveTensor::kCounts,
             Int("dim", "the axis that was repeated along"), Output("dx", "the gradient of x"));
  static constexpr Definition kDefinition = {
      .name = "RepeatInterleaveGrad",
      .summary = "The gradient of RepeatInterleaveWithDim, with a count for each index.",
      .formula = "dx[i] = the sum of the repeats[i] slices of dy that were copies of x[i]",
      .notes =
          "The counts must add up to the length of dy along dim, which a refusal calls outputSize. "
          "16-bit sums are kept in fp32 and rounded once."};

  static void Infer(auto& a) {
    const TensorView& dy = a.tensor("dy");
    a.ExpectRank("dy", 1);
    a.ExpectRank("repeats", 1, 1);
    a.Output("dx", movement::Resized(dy, a.axis("dim", dy.rank), a.tensor("repeats").size),
             dy.dtype);
  }

  static void Compose(const auto& a, Value dy, Value repeats, Value& dx) {
    const int axis = a.axis("dim", dy.rank);
    const int64_t total = dy.dims[axis];
    const Value index =
        Eval<RepeatInterleaveTensor>(repeats, total, Temporary(repeats, kInt64, Shape{total}));
    const Value zero = Fill(Temporary(dy, dy.dtype, {}), 0);
    Eval<movement::IndexAdd>(Expanded(zero, movement::Resized(dy, axis, repeats.size)), axis, index,
                             dy, 1, dx);
  }
};

}  // namespace opsnn::ops
