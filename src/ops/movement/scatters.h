// Operators that write where one tensor of indices, or a mask, says.
#pragma once

#include "ops/movement/indexed.h"

namespace opsnn::ops::movement {

inline constexpr Param kScatteredInto = Input("x", "what the result starts from").SafeIfSame();
inline constexpr Param kScattered = Input("src", "the terms, of the dtype of x");
inline constexpr Param kSlicesToScatter = Input("src", "a slice for each index, of the dtype of x");
inline constexpr Param kScatterReduction =
    Int("reduction", "0 assigns, 1 adds and 2 multiplies").Default(0);
inline constexpr std::string_view kScatterNotes =
    "Terms come in the order of dim, so the last of equal indices wins. 16-bit results are kept in "
    "fp32 and rounded once.";

// The result starts from x, and takes `terms` along dim.
ScatterProblem ScatteredAlongDim(const auto& a, Indexing::Picks picks, const TensorView& terms,
                                 const ScatterRule& rule) {
  const TensorView& x = a.tensor("x");
  return {{picks, {a.tensor("out"), a.tensor("index"), terms, &x}, a.axis("dim", x.rank), "index"},
          rule};
}

// With an index for each term.
struct ElementScatter {
  static void InferFromIndex(auto& a) {
    const TensorView& x = a.tensor("x");
    ExpectIndexWithin(a.tensor("index"), "x", x, a.axis("dim", x.rank));
    a.Output("out", x.shape(), x.dtype);
  }

  static void Infer(auto& a) {
    InferFromIndex(a);
    ExpectIndexWithin(a.tensor("index"), "src", a.tensor("src"), -1);
    a.ExpectDType("src", a.tensor("x").dtype);
  }

  static ScatterProblem LowerBy(const auto& a, const ScatterRule& rule) {
    return ScatteredAlongDim(a, Indexing::Picks::kElements, a.tensor("src"), rule);
  }
};

struct ScatterAdd : ElementScatter {
  static constexpr auto kParams = Params(Input("x", "where the sums start").SafeIfSame(), kDim,
                                         kElementIndex, kScattered, kOut);
  static constexpr Definition kDefinition = {
      .name = "ScatterAdd",
      .aten = "scatter_add",
      .formula = "out = x\nout[i, index[i, j]] += src[i, j], for dim 1",
      .notes =
          "Terms are added in the order of dim. 16-bit sums are kept in fp32 and rounded once.",
      .dtypes = kNumbersAndBool};

  static ScatterProblem Lower(const auto& a) { return LowerBy(a, {Merging::kSum}); }
};

struct Scatter : ElementScatter {
  static constexpr auto kParams =
      Params(kScatteredInto, kDim, kElementIndex, kScattered, kScatterReduction, kOut);
  static constexpr Definition kDefinition = {
      .name = "Scatter",
      .aten = "scatter.reduce(reduce=('assign', 'add', 'multiply')[reduction])",
      .summary = "torch.scatter.",
      .formula = "out = x\nout[i, index[i, j]] = src[i, j], or += or *=, for dim 1",
      .notes = kScatterNotes,
      .dtypes = kNumbersAndBool};

  static void Infer(auto& a) {
    a.ExpectRange("reduction", 0, 2);
    ElementScatter::Infer(a);
  }

  static ScatterProblem Lower(const auto& a) {
    return LowerBy(a, {static_cast<Merging>(a.integer("reduction"))});
  }
};

struct ScatterValue {
  static constexpr auto kParams =
      Params(kScatteredInto, kDim, kElementIndex,
             Number("value", "every term; must fit the dtype of x"), kScatterReduction, kOut);
  static constexpr Definition kDefinition = {
      .name = "ScatterValue",
      .aten = "scatter.value_reduce(reduce=('assign', 'add', 'multiply')[reduction])",
      .summary = "torch.scatter of a number.",
      .formula = "out = x\nout[i, index[i, j]] = value, or += or *=, for dim 1",
      .notes =
          "value is first converted to the dtype of x, as by Cast. 16-bit results are kept in fp32 "
          "and rounded once.",
      .dtypes = kNumbersAndBool};

  static void Infer(auto& a) {
    a.ExpectRange("reduction", 0, 2);
    ExpectValueFits(a, a.tensor("x"));
    ElementScatter::InferFromIndex(a);
  }

  static ScatterProblem Lower(const auto& a) {
    return ScatteredAlongDim(
        a, Indexing::Picks::kElements, DenseView(a.tensor("x").dtype, {}),
        {.merging = static_cast<Merging>(a.integer("reduction")), .value = a.scalar("value")});
  }
};

struct ScatterReduce : ElementScatter {
  static constexpr auto kParams =
      Params(kScatteredInto, kDim, kElementIndex, kScattered,
             Int("reduce", "0 assigns; 1 to 5 are sum, prod, amax, amin and mean"),
             Bool("includeSelf", "counts the element of x among the terms").Default(1), kOut);
  static constexpr Definition kDefinition = {
      .name = "ScatterReduce",
      .aten = "scatter_reduce.two(reduce=('none', 'sum', 'prod', 'amax', 'amin', 'mean')[reduce])",
      .summary = "torch.scatter_reduce.",
      .formula = "out[i, k] = reduce(x[i, k], each src[i, j] with index[i, j] = k), for dim 1",
      .notes =
          "An element without terms stays as it is. Terms come in the order of dim. 16-bit results "
          "are kept in fp32 and rounded once. An extreme is NaN if any term is. The mean of "
          "integers is their sum in their own dtype, divided and rounded down; booleans have none.",
      .dtypes = kNumbersAndBool};

  static void Infer(auto& a) {
    a.ExpectRange("reduce", 0, a.tensor("x").dtype == kBool ? 4 : 5);
    ElementScatter::Infer(a);
  }

  static ScatterProblem Lower(const auto& a) {
    return LowerBy(a, {static_cast<Merging>(a.integer("reduce")), a.on("includeSelf")});
  }
};

// With an index for each slice.
struct SliceScatter {
  static void Infer(auto& a) {
    const TensorView& x = a.tensor("x");
    a.ExpectRank("index", 0, 1);
    a.ExpectShape("src", SelectedShape(x, a.axis("dim", x.rank), a.tensor("index")));
    a.ExpectDType("src", x.dtype);
    a.Output("out", x.shape(), x.dtype);
  }
};

struct IndexCopy : SliceScatter {
  static constexpr auto kParams = Params(kScatteredInto, kDim, kIndex, kSlicesToScatter, kOut);
  static constexpr Definition kDefinition = {.name = "IndexCopy",
                                             .aten = "index_copy",
                                             .formula = "out = x\nout[index[k]] = src[k] along dim",
                                             .notes = "The last of equal indices wins.",
                                             .dtypes = kReals};

  static ScatterProblem Lower(const auto& a) {
    return ScatteredAlongDim(a, Indexing::Picks::kSlices, a.tensor("src"), {});
  }
};

struct IndexAdd {
  static constexpr Param kAlpha = Number("alpha", "the factor of src").Default(1);
  static constexpr auto kParams =
      Params(kScatteredInto, kDim, kIndex, kSlicesToScatter, kAlpha, kOut);
  static constexpr Definition kDefinition = {
      .name = "IndexAdd",
      .aten = "index_add",
      .formula = "out = x\nout[index[k]] += alpha * src[k] along dim",
      .notes =
          "Terms are added in the order of the indices. 16-bit sums are kept in fp32 and rounded "
          "once. For integers, alpha must fit their dtype and loses its fraction.",
      .dtypes = kNumbersAndBool};

  static void Infer(auto& a) {
    const DType dtype = a.tensor("x").dtype;
    ExpectToFit(IsHalf(dtype) ? kFloat32 : dtype, {kAlpha}, a.scalar("alpha"));
    SliceScatter::Infer(a);
  }

  static ScatterProblem Lower(const auto& a) {
    const bool is_flag = a.tensor("x").dtype == kBool;
    const int64_t whole = is_flag ? int64_t{a.number("alpha") != 0} : a.integer("alpha");
    return ScatteredAlongDim(a, Indexing::Picks::kSlices, a.tensor("src"),
                             {Merging::kSum, true, a.number("alpha"), whole});
  }
};

struct IndexAddV2 : IndexAdd {
  static constexpr auto kParams =
      Params(kScatteredInto, kDim, kIndex, kSlicesToScatter, kAlpha,
             Int("mode", "ignored: the order of the sums is always fixed").Default(0), kOut);
  static constexpr Definition kDefinition = {.name = "IndexAddV2",
                                             .aten = "index_add",
                                             .formula = IndexAdd::kDefinition.formula,
                                             .notes = IndexAdd::kDefinition.notes,
                                             .dtypes = kNumbersAndBool};
};

struct InplaceScatterUpdate {
  static constexpr auto kParams = Params(
      InPlace("x", "a cache, with the batch first"),
      Input("indices", "for each member of the batch, where its updates start").Of(kIndexTypes),
      Input("updates", "like x, but no longer along axis"), Int("axis", "any but the first"));
  static constexpr Definition kDefinition = {
      .name = "InplaceScatterUpdate",
      .summary = "Writes new positions into a cache, at a place of its own for each sequence.",
      .formula = "x'[b, :, indices[b] + j] = updates[b, :, j], for axis 2",
      .notes =
          "Updates that would pass the end of the axis are refused. So are indices of rank 2, "
          "whose "
          "meaning no client shows.",
      .dtypes = kReals};

  static void Infer(auto& a) {
    const TensorView& x = a.tensor("x");
    a.ExpectRank("x", 2);
    const int axis = a.axis("axis", x.rank);
    if (axis == 0) Refuse("axis: expected one after the batch's, given ", a.integer("axis"));
    a.ExpectShape("indices", {x.dims[0]});
    const int64_t length = std::min(DimOf(a.tensor("updates"), axis), x.dims[axis]);
    a.ExpectShape("updates", Resized(x, axis, length));
    a.ExpectDType("updates", x.dtype);
  }

  // The index picks where the first position goes, and the others are more lanes.
  static ScatterProblem Lower(const auto& a) {
    const TensorView &x = a.tensor("x"), &updates = a.tensor("updates");
    const TensorView& indices = a.tensor("indices");
    const int axis = a.axis("axis", x.rank);
    const int64_t length = updates.dims[axis];
    const TensorView starts = Sliced(x, axis, 0, length > 0 ? x.dims[axis] - length + 1 : 0);
    Shape strides;
    for (int k = 0; k < x.rank; ++k) strides.push_back(k == 0 ? StepOf(indices, 0) : 0);
    const TensorView index =
        Restrided(indices, Resized(x, axis, std::min<int64_t>(length, 1)), strides);
    Indexing at(Indexing::Picks::kElements, {starts, index, updates, &starts}, axis, "indices");
    if (at.empty()) return {at};
    Indexing::Walk lanes;
    lanes.Add(length, {StepOf(x, axis), 0, StepOf(updates, axis), StepOf(x, axis)});
    for (int k = 0; k < at.lanes.rank(); ++k) lanes.Add(at.lanes[k].size, at.lanes[k].strides);
    lanes.SortBy(Indexing::kTable);
    lanes.Merge();
    at.lanes = lanes;
    at.index = indices;  // So that a refusal names its own position.
    return {at};
  }
};

struct InplaceMaskedScatter {
  static constexpr auto kParams =
      Params(InPlace("x", "the tensor to change"),
             Input("mask", "where to write, broadcast to the shape of x").Of({kBool, kUint8}),
             Input("source", "of the dtype of x, with enough elements"));
  static constexpr Definition kDefinition = {
      .name = "InplaceMaskedScatter",
      .aten = "masked_scatter_",
      .formula = "x'[mask] = the first elements of source, both in row-major order",
      .dtypes = kReals};

  static void Infer(auto& a) {
    ExpectBroadcastsTo("mask", a.tensor("mask"), a.tensor("x").shape());
    a.ExpectDType("source", a.tensor("x").dtype);
  }

  static MaskedScatterProblem Lower(const auto& a) {
    const TensorView& x = a.tensor("x");
    return {x, Expanded(a.tensor("mask"), x.shape()), a.tensor("source")};
  }
};

}  // namespace opsnn::ops::movement
