// Where values belong in sorted sequences.
#pragma once

#include "engine/bisection.h"
#include "ops/reductions/shapes.h"

namespace opsnn::ops {

struct SortedSearch {
  static constexpr Param kSequence = Input("sortedSequence", "rising along its last axis");
  static constexpr Param kNarrow = Bool("outInt32", "infer int32 for out, not int64");
  static constexpr Param kRight = Bool("right", "place a value after its equals, not before");
  static constexpr Param kSorter =
      Input("sorter", "the indices that sort a sequence which is not").Of(kIndexTypes).Optional();
  static constexpr Param kPlaces = Output("out", "the places").Of(kIndexTypes);
  static constexpr std::string_view kNotes =
      "The two sides are compared in their promoted dtype. A NaN goes after everything.";

  static void InferPlaces(auto& a, const TensorView& sequence, const Shape& shape) {
    a.Output("out", shape, a.on("outInt32") ? kInt32 : kInt64);
    ExpectRoomForIndices("out", a.tensor("out"), sequence.dims[sequence.rank - 1] + 1);
  }

  // Among floats, a lone value counts for less. Integers are never narrowed.
  static DType Compared(DType sequence, DType x, bool is_lone) {
    return is_lone && IsFloat(sequence) ? sequence : Promote(sequence, x);
  }

  static Bisection Among(const auto& a, const TensorView& sequence, const TensorView* sorter) {
    const TensorView& x = a.tensor("x");
    const DType dtype = Compared(sequence.dtype, x.dtype, x.rank == 0);
    return {sequence, sorter, &x, nullptr, a.tensor("out"), dtype, a.on("right")};
  }
};

struct SearchSorted : SortedSearch {
  static constexpr auto kParams =
      Params(kSequence, Input("x", "the values; a row for each sequence, if there are several"),
             kNarrow, kRight, kSorter, kPlaces);
  static constexpr Definition kDefinition = {
      .name = "SearchSorted",
      .aten = "searchsorted.Tensor",
      .summary = "Where values would be inserted to keep an order, as torch.searchsorted.",
      .formula = "out = count(right ? sortedSequence <= x : sortedSequence < x)",
      .notes = kNotes,
      .dtypes = kNumbers};

  static void Infer(auto& a) {
    const TensorView &sequence = a.tensor("sortedSequence"), &x = a.tensor("x");
    a.ExpectRank("sortedSequence", 1);
    if (const int last = sequence.rank - 1; last > 0) {
      Shape rows = sequence.shape();
      rows[last] = x.rank > 0 ? x.dims[x.rank - 1] : 1;
      a.ExpectShape("x", rows);
    }
    a.ExpectShape("sorter", sequence.shape());
    InferPlaces(a, sequence, x.shape());
  }

  static Bisection Lower(const auto& a) {
    return Among(a, a.tensor("sortedSequence"), a.optional("sorter"));
  }
};

struct SearchSorteds : SortedSearch {
  static constexpr auto kParams = Params(kSequence, Number("x", "the value").Of(kNumbersAndBool),
                                         kNarrow, kRight, kSorter, kPlaces);
  static constexpr Definition kDefinition = {
      .name = "SearchSorteds",
      .aten = "searchsorted.Scalar",
      .summary = "Where a number would be inserted to keep an order, as torch.searchsorted.",
      .formula = SearchSorted::kDefinition.formula,
      .notes =
          "The number is rounded to the dtype of a sequence of floats. Integers and a float are "
          "compared in float64. A NaN goes after everything.",
      .dtypes = kNumbers};

  static void Infer(auto& a) {
    a.ExpectRank("sortedSequence", 1, 1);
    a.ExpectShape("sorter", a.tensor("sortedSequence").shape());
    InferPlaces(a, a.tensor("sortedSequence"), {});
  }

  static Bisection Lower(const auto& a) {
    const TensorView& sequence = a.tensor("sortedSequence");
    return {
        sequence,        a.optional("sorter"),
        nullptr,         &a.scalar("x"),
        a.tensor("out"), Compared(sequence.dtype, IsFloat(a.dtype("x")) ? kFloat64 : kInt64, true),
        a.on("right")};
  }
};

struct Bucketize : SortedSearch {
  static constexpr auto kParams = Params(
      Input("x", "the values"), Input("boundaries", "a rising vector"), kNarrow, kRight, kPlaces);
  static constexpr Definition kDefinition = {
      .name = "Bucketize",
      .aten = "bucketize.Tensor",
      .summary = "The bucket of each value, as torch.bucketize.",
      .formula = "out = count(right ? boundaries <= x : boundaries < x)",
      .notes = kNotes,
      .dtypes = kNumbers};

  static void Infer(auto& a) {
    a.ExpectRank("boundaries", 1, 1);
    InferPlaces(a, a.tensor("boundaries"), a.tensor("x").shape());
  }

  static Bisection Lower(const auto& a) { return Among(a, a.tensor("boundaries"), nullptr); }
};

}  // namespace opsnn::ops
