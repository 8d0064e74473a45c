// Operators that read where a tensor of indices says, and the gradient of Embedding.
#pragma once

#include "engine/indexing.h"
#include "ops/movement/params.h"

namespace opsnn::ops::movement {

inline constexpr Param kIndex =
    Input("index", "places along dim, from 0; any other is refused").Of(kIndexTypes);
inline constexpr Param kElementIndex =
    Input("index", "places along dim, from 0; any other is refused. int32 or int64, unless empty")
        .Of(kReals);
inline constexpr Param kRowIndices =
    Input("indices", "row numbers, from 0; any other is refused").Of(kIndexTypes);

// The shape of x with that of the index in place of one axis.
inline Shape PickedShape(const TensorView& x, int axis, const TensorView& index) {
  Shape shape = x.shape();
  shape.erase(axis);
  for (const int64_t dim : index.shape()) shape.insert(axis++, dim);
  return shape;
}

// What index_select gives, and index_copy_ takes.
inline Shape SelectedShape(const TensorView& x, int axis, const TensorView& index) {
  if (x.rank == 0 && index.size != 1) {
    Refuse("index: expected 1 element, since x has rank 0, given shape ", index.shape());
  }
  return index.rank > 1 ? PickedShape(x, axis, index) : Resized(x, axis, index.size);
}

// An index per element must have the rank of a tensor, and fit in it along every axis but `free`.
inline void ExpectIndexWithin(const TensorView& index, std::string_view name, const TensorView& x,
                              int free) {
  if (index.size > 0 && !kIndexTypes.contains(index.dtype)) {
    Refuse("index: expected dtype int32 or int64, given ", index.dtype);
  }
  bool fits = std::max(index.rank, 1) == std::max(x.rank, 1);
  for (int k = 0; k < std::max(x.rank, 1); ++k) fits &= k == free || DimOf(index, k) <= DimOf(x, k);
  if (fits || index.size == 0) return;
  Refuse("index: expected a shape within ", x.shape(), " like ", name,
         free < 0 ? "" : ", except along dim", ", given ", index.shape());
}

template <int kMostIndexAxes>
struct SliceLookup {
  static constexpr auto kParams = Params(kX, kDim.LowerHalf(), kIndex, kOut);

  static void Infer(auto& a) {
    const TensorView& x = a.tensor("x");
    a.ExpectRank("index", 0, x.rank == 0 ? 1 : std::min(kMostIndexAxes, kMaxRank + 1 - x.rank));
    a.Output("out", SelectedShape(x, a.axis("dim", x.rank), a.tensor("index")), x.dtype);
  }

  static GatherProblem Lower(const auto& a) {
    const TensorView& x = a.tensor("x");
    return {{Indexing::Picks::kSlices,
             {x, a.tensor("index"), a.tensor("out")},
             a.axis("dim", x.rank),
             "index"}};
  }
};

struct IndexSelect : SliceLookup<1> {
  static constexpr Definition kDefinition = {.name = "IndexSelect",
                                             .aten = "index_select",
                                             .formula = "out[k] = x[index[k]] along dim",
                                             .dtypes = kReals};
};

struct GatherV2 : SliceLookup<kMaxRank> {
  static constexpr Definition kDefinition = {
      .name = "GatherV2",
      .summary = "torch.index_select, with an index of any rank.",
      .formula = "out[k...] = x[index[k...]] along dim",
      .notes = "The axes of index take the place of dim. An index of rank 0 counts as shape [1].",
      .dtypes = kReals};
};

struct GatherV3 {
  static constexpr auto kParams =
      Params(kX, kDim, kIndex, Int("batchDims", "must be 0").Default(0),
             Int("mode", "ignored: the indices are always checked").Default(0), kOut);
  static constexpr Definition kDefinition = {
      .name = "GatherV3",
      .summary = "torch.index_select, with an index of any rank.",
      .formula = GatherV2::kDefinition.formula,
      .notes =
          "The axes of index take the place of dim, so an index of rank 0 drops it. No client "
          "shows "
          "what a batchDims other than 0 means.",
      .dtypes = kReals};

  static void Infer(auto& a) {
    const TensorView& x = a.tensor("x");
    a.ExpectRank("x", 1);
    a.ExpectRank("index", 0, kMaxRank + 1 - x.rank);
    a.ExpectRange("batchDims", 0, 0);
    a.Output("out", PickedShape(x, a.axis("dim", x.rank), a.tensor("index")), x.dtype);
  }

  static GatherProblem Lower(const auto& a) { return GatherV2::Lower(a); }
};

struct Gather {
  static constexpr auto kParams = Params(kX, kDim, kElementIndex, kOut);
  static constexpr Definition kDefinition = {.name = "Gather",
                                             .aten = "gather",
                                             .formula = "out[i, j] = x[i, index[i, j]], for dim 1",
                                             .dtypes = kReals};

  static void Infer(auto& a) {
    const TensorView &x = a.tensor("x"), &index = a.tensor("index");
    ExpectIndexWithin(index, "x", x, a.axis("dim", x.rank));
    a.Output("out", index.shape(), x.dtype);
  }

  static GatherProblem Lower(const auto& a) {
    const TensorView& x = a.tensor("x");
    return {{Indexing::Picks::kElements,
             {x, a.tensor("index"), a.tensor("out")},
             a.axis("dim", x.rank),
             "index"}};
  }
};

struct Embedding {
  static constexpr auto kParams = Params(Input("table", "a row for each index"), kRowIndices, kOut);
  static constexpr Definition kDefinition = {.name = "Embedding",
                                             .aten = "embedding",
                                             .summary = "F.embedding, with the table first.",
                                             .formula = "out[k..., :] = table[indices[k...], :]",
                                             .dtypes = kReals};

  static void Infer(auto& a) {
    const TensorView& table = a.tensor("table");
    a.ExpectRank("table", 2, 2);
    a.ExpectRank("indices", 0, kMaxRank - 1);
    a.Output("out", PickedShape(table, 0, a.tensor("indices")), table.dtype);
  }

  static GatherProblem Lower(const auto& a) {
    return {{Indexing::Picks::kSlices,
             {a.tensor("table"), a.tensor("indices"), a.tensor("out")},
             0,
             "indices"}};
  }
};

struct EmbeddingDenseBackward {
  static constexpr auto kParams =
      Params(Input("dy", "a row of gradients for each index"), kRowIndices,
             Int("numRows", "the number of rows in the table"),
             Int("paddingIdx", "a row that gets no gradient, or -1").Default(-1),
             Bool("scaleByFreq", "divides each row by the number of its indices"),
             Output("dtable", "the gradient of the table"));
  static constexpr Definition kDefinition = {
      .name = "EmbeddingDenseBackward",
      .aten = "embedding_dense_backward",
      .summary = "The gradient of Embedding.",
      .formula = "dtable[r, :] = sum of dy[k..., :] where indices[k...] = r",
      .notes =
          "Writes every row. Terms are added in row-major order, and 16-bit sums are kept in fp32 "
          "and rounded once. The workspace is 48 bytes per index."};

  static void Infer(auto& a) {
    const TensorView& dy = a.tensor("dy");
    a.ExpectRank("dy", 1);
    a.ExpectRank("indices", 0, kMaxRank - 1);
    a.ExpectRange("numRows", 0);
    a.ExpectRange("paddingIdx", -1, a.integer("numRows") - 1);
    Shape shape = a.tensor("indices").shape();
    shape.push_back(dy.dims[dy.rank - 1]);
    a.ExpectShape("dy", shape);
    a.Output("dtable", {a.integer("numRows"), dy.dims[dy.rank - 1]}, dy.dtype);
  }

  static ScatterProblem Lower(const auto& a) {
    return {{Indexing::Picks::kSlices,
             {a.tensor("dtable"), a.tensor("indices"), a.tensor("dy")},
             0,
             "indices"},
            {a.on("scaleByFreq") ? Merging::kMean : Merging::kSum},
            a.integer("paddingIdx")};
  }
};

}  // namespace opsnn::ops::movement
