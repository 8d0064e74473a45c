// Sums, means and maxima of groups of a table's rows.
#pragma once

#include "ops/movement/indexed.h"

namespace opsnn::ops::movement {

inline constexpr Param kBagOffsets =
    Input("offsets", "where each bag starts among the indices, rising from 0").Of(kIndexTypes);
inline constexpr Param kBagWeights =
    Input("perSampleWeights", "a factor for each index, for sums only").Optional();
inline constexpr Param kBagPadding =
    Int("paddingIdx", "an index that counts for nothing; none if negative").Default(-1);

void ExpectBags(const auto& a, int64_t last_mode) {
  a.ExpectRank("indices", 1, 1);
  a.ExpectRank("offsets", 1, 1);
  a.ExpectRange("mode", 0, a.on("perSampleWeights") ? 0 : last_mode);
  a.ExpectShape("perSampleWeights", a.tensor("indices").shape());
  // A term takes 48 bytes of the workspace, and a maximum numbers those of a bag in 32 bits.
  const int64_t most = a.integer("mode") == 2 ? int64_t{UINT32_MAX} : kMaxExtentBytes / 64;
  if (a.tensor("indices").size > most) {
    Refuse("indices: expected at most ", most, " elements, given shape ",
           a.tensor("indices").shape());
  }
}

Bags BagsOf(const auto& a, const TensorView& table, const TensorView& merged) {
  constexpr Merging kModes[] = {Merging::kSum, Merging::kMean, Merging::kLargest};
  return {a.tensor("indices"),
          a.tensor("offsets"),
          a.optional("perSampleWeights"),
          kModes[a.integer("mode")],
          a.integer("paddingIdx"),
          table,
          merged};
}

struct EmbeddingBag {
  static constexpr auto kParams = Params(
      Input("weight", "the table, with a row for each index"), kRowIndices, kBagOffsets,
      Bool("scaleGradByFreq", "ignored: it concerns the gradient"),
      Int("mode", "0 sum, 1 mean, 2 maximum").Default(0),
      Bool("sparse", "ignored: it concerns the gradient"), kBagWeights,
      Bool("includeLastOffset", "the last offset ends the last bag, and starts none"), kBagPadding,
      Output("out", "a row for each bag"),
      Output("offset2bag", "the bag of each index").Of(kIndexTypes),
      Output("bagSize", "the number of indices in each bag, without padding").Of(kIndexTypes),
      Output("maxIndices", "the index of each maximum; in other modes, bagSize again")
          .Of(kIndexTypes));
  static constexpr Definition kDefinition = {
      .name = "EmbeddingBag",
      .aten = "_embedding_bag",
      .summary = "F.embedding_bag, with what its gradient needs.",
      .formula = "out[b, :] = mode(weight[indices[k], :], for offsets[b] <= k < offsets[b + 1])",
      .notes =
          "An empty bag gives 0. Terms are added in order, and 16-bit sums are kept in fp32 and "
          "rounded once. As in PyTorch, a maximum starts from the first term and takes each that "
          "is "
          "larger, so only a NaN there stays. The vectors among the outputs may be empty, and "
          "those for bags may have an element for each offset, the last of which is then 0. "
          "bagSize "
          "is filled for sums too. The workspace is 24 bytes per index."};

  static void Infer(auto& a) {
    const TensorView &weight = a.tensor("weight"), &offsets = a.tensor("offsets");
    const TensorView& indices = a.tensor("indices");
    a.ExpectRank("weight", 2, 2);
    ExpectBags(a, 2);
    const int64_t bags = offsets.size - (a.on("includeLastOffset") ? 1 : 0);
    if (bags < 0) Refuse("offsets: expected at least 1 element with includeLastOffset, given none");
    const DType whole = Promote(indices.dtype, offsets.dtype);
    // Clients differ in what they allocate.
    const auto vector = [](const TensorView& given, int64_t usual, int64_t other) {
      return Shape{given.rank == 1 && (given.size == 0 || given.size == other) ? given.size
                                                                               : usual};
    };
    const Shape rows = {bags, weight.dims[1]};
    a.Output("out", rows, weight.dtype);
    a.Output("offset2bag", vector(a.tensor("offset2bag"), indices.size, 0), whole);
    a.Output("bagSize", vector(a.tensor("bagSize"), bags, offsets.size), whole);
    a.Output("maxIndices",
             a.integer("mode") == 2 ? rows : vector(a.tensor("maxIndices"), bags, offsets.size),
             whole);
  }

  static BagProblem Lower(const auto& a) {
    return {BagsOf(a, a.tensor("weight"), a.tensor("out")), a.tensor("offset2bag"),
            a.tensor("bagSize"), a.tensor("maxIndices")};
  }
};

struct EmbeddingBagBackward {
  static constexpr auto kParams = Params(
      Input("dy", "a row of gradients for each bag"), kRowIndices, kBagOffsets,
      Int("numRows", "the number of rows in the table"), Int("mode", "0 sum, 1 mean").Default(0),
      kBagWeights, kBagPadding, Output("dtable", "the gradient of the table"));
  static constexpr Definition kDefinition = {
      .name = "EmbeddingBagBackward",
      .prefix = "opsnn",
      .summary = "The gradient of EmbeddingBag's sums and means.",
      .formula = "dtable[r, :] = sum of share[k] * dy[bag of k, :] where indices[k] = r",
      .notes =
          "A share is the index's weight, or 1 over the size of its bag. There may be one offset "
          "more than there are bags. Writes every row. Terms are added in order, and 16-bit sums "
          "are kept in fp32 and rounded once. The gradient of maxima is a ScatterAdd. The "
          "workspace is 48 bytes per index."};

  static void Infer(auto& a) {
    const TensorView& dy = a.tensor("dy");
    a.ExpectRank("dy", 2, 2);
    ExpectBags(a, 1);
    a.ExpectRange("numRows", 0);
    if (a.tensor("offsets").size - 1 != dy.dims[0]) a.ExpectShape("offsets", {dy.dims[0]});
    a.Output("dtable", {a.integer("numRows"), dy.dims[1]}, dy.dtype);
  }

  static BagGradientProblem Lower(const auto& a) {
    return {BagsOf(a, a.tensor("dtable"), a.tensor("dy"))};
  }
};

}  // namespace opsnn::ops::movement
