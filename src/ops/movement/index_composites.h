// Operators that follow indices or masks, and are made of others.
#pragma once

#include "ops/compose.h"
#include "ops/movement/scatters.h"
#include "ops/movement/subscripts.h"

namespace opsnn::ops::movement {

inline Value OnlyElement(const Value& x) { return x.With(Restrided(x, {}, {})); }

struct InplaceMaskedFillTensor {
  static constexpr auto kParams =
      Params(InPlace("x", "the tensor to change"),
             Input("mask", "where to fill, broadcast to the shape of x").Of({kBool, kUint8}),
             Input("value", "one element, which is converted as by Cast"));
  static constexpr Definition kDefinition = {.name = "InplaceMaskedFillTensor",
                                             .aten = "masked_fill_.Tensor",
                                             .formula = "x' = mask ? value : x",
                                             .dtypes = kNumbersAndBool};

  static void Infer(auto& a) {
    ExpectBroadcastsTo("mask", a.tensor("mask"), a.tensor("x").shape());
    a.ExpectCount("value", 1);
  }

  static void Compose(const auto& /*a*/, Value& x, const Value& mask, const Value& value) {
    const Value only = OnlyElement(value);
    Eval<elementwise::SWhere>(mask, only.dtype == x.dtype ? only : Converted(only, x.dtype), x, x);
  }
};

struct OneHot {
  static constexpr auto kParams =
      Params(Input("index", "the classes, from 0; any other is refused").Of(kIntegers),
             Int("depth", "the number of classes"), Input("onValue", "one element, for the class"),
             Input("offValue", "one element of the same dtype, for the others"),
             Int("axis", "where in out the classes go").Default(-1), kOut);
  static constexpr Definition kDefinition = {
      .name = "OneHot",
      .summary = "F.one_hot, with any two values and along any axis.",
      .formula = "out[k..., c] = onValue if index[k...] = c, else offValue, for axis -1",
      .notes = "As in PyTorch, a class out of range is an error.",
      .dtypes = kNumbersAndBool};

  static Shape ShapeOf(const auto& a) {
    Shape shape = a.tensor("index").shape();
    shape.insert(a.axis("axis", shape.rank() + 1), a.integer("depth"));
    return shape;
  }

  static void Infer(auto& a) {
    a.ExpectRank("index", 0, kMaxRank - 1);
    a.ExpectRange("depth", 0);
    a.ExpectCount("onValue", 1);
    a.ExpectCount("offValue", 1);
    a.ExpectDType("offValue", a.tensor("onValue").dtype);
    a.Output("out", ShapeOf(a), a.tensor("onValue").dtype);
  }

  static void Compose(const auto& a, const Value& index, const Value& on, const Value& off,
                      Value& out) {
    const int axis = a.axis("axis", index.rank + 1);
    const Value classes =
        Unsqueezed(kIndexTypes.contains(index.dtype) ? index : Converted(index, kInt32), axis);
    Eval<Scatter>(Expanded(OnlyElement(off), ShapeOf(a)), axis, classes,
                  Expanded(OnlyElement(on), classes.shape()), 0, out);
  }
};

struct EmbeddingRenorm {
  static constexpr auto kParams =
      Params(InPlace("table", "a row for each index"),
             Input("indices", "row numbers; negative ones count from the back").Of(kIndexTypes),
             Double("maxNorm", "the largest norm that a row may keep"),
             Double("normType", "the order of the norm").In(kNormOrder.range).Default(2));
  static constexpr Definition kDefinition = {
      .name = "EmbeddingRenorm",
      .aten = "embedding_renorm_",
      .formula = "table'[r] = table[r] * maxNorm / (|table[r]| + 1e-7), if |table[r]| > maxNorm",
      .notes = "For each row r among the indices, and only once."};

  static void Infer(auto& a) {
    a.ExpectRank("table", 2, 2);
    a.ExpectRank("indices", 0, kMaxRank - 1);
  }

  // Equal indices read the same row, and so write the same one.
  static void Compose(const auto& a, Value& table, const Value& indices) {
    if (indices.size == 0 || table.dims[1] == 0) return;
    const std::vector<Value> list = {indices};
    const Value rows = Eval<Index>(table, list);
    const Value norms = Eval<Norm>(rows, a.number("normType"), Dims{1U << indices.rank}, true);
    const Value shrunk = rows / (norms + 1e-7) * a.number("maxNorm");
    const Value kept = Temporary(table, table.dtype, rows.shape());
    Eval<elementwise::SWhere>(IsGreater(norms, a.number("maxNorm")), shrunk, rows, kept);
    Eval<IndexPutImpl>(table, list, kept);
  }
};

struct CoalesceSparse {
  static constexpr auto kParams =
      Params(Input("distinct", "an element for each distinct place; not read").Of(kIndexTypes),
             Input("index", "for each entry, the number of its distinct place").Of(kIndexTypes),
             Input("places", "a row of coordinates for each entry").Of(kIndexTypes),
             Input("values", "a slice for each entry"),
             Output("newPlaces", "a row for each distinct place").Of(kIndexTypes),
             Output("newValues", "the sum of the slices at each"));
  static constexpr Definition kDefinition = {
      .name = "CoalesceSparse",
      .summary = "Merges the entries of a sparse tensor that lie at one place.",
      .formula = "newPlaces[index[k]] = places[k]\nnewValues[index[k]] += values[k], from 0",
      .notes = "A row that no index names is 0. 16-bit sums are kept in fp32 and rounded once.",
      .dtypes = kNumbersAndBool};

  static void Infer(auto& a) {
    const TensorView &places = a.tensor("places"), &values = a.tensor("values");
    a.ExpectRank("places", 2, 2);
    a.ExpectRank("values", 1);
    a.ExpectShape("index", {values.dims[0]});
    a.ExpectShape("places", {values.dims[0], places.dims[1]});
    a.Output("newPlaces", Resized(places, 0, a.tensor("distinct").size), places.dtype);
    a.Output("newValues", Resized(values, 0, a.tensor("distinct").size), values.dtype);
  }

  static void Compose(const auto& /*a*/, const Value& distinct, const Value& index,
                      const Value& places, const Value& values, Value& new_places,
                      Value& new_values) {
    const auto zeros_like = [&](const Value& x) {
      return Expanded(Fill(Temporary(x, x.dtype, {}), 0), Resized(x, 0, distinct.size));
    };
    Eval<IndexCopy>(zeros_like(places), 0, index, places, new_places);
    Eval<IndexAdd>(zeros_like(values), 0, index, values, 1, new_values);
  }
};

}  // namespace opsnn::ops::movement
