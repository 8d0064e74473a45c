// New positions into caches that give each sequence a stretch of its own.
#pragma once

#include "engine/cache_updates.h"
#include "ops/compose.h"
#include "ops/elementwise/rounding.h"
#include "ops/movement/scatters.h"

namespace opsnn::ops::caches {

// The nearest int8, still as a float. Ties go to the even one.
Value NearestInt8(const AValue auto& x) {
  return Eval<elementwise::Clamp>(Eval<elementwise::RoundOf>(x), INT8_MIN, INT8_MAX);
}

// Of the updates. It must not be the first, which counts the sequences.
int UpdatedAxis(const auto& a) {
  const int axis = a.axis("axis", a.tensor("updates").rank);
  if (axis == 0) Refuse("axis: expected one after the batch's, given ", a.integer("axis"));
  return axis;
}

inline constexpr Param kStarts =
    Input("indices", "for each member of the batch, where its updates start").Of(kIndexTypes);

struct ScatterList {
  static constexpr auto kParams =
      Params(InPlace("xs", "a cache for each member of the batch").List(), kStarts,
             Input("updates", "the batch first, and then like a cache, but no longer along axis"),
             Input("mask", "0 for a member that is left out").Optional().Of({kUint8, kBool}),
             Choice("reduce", "no other is supported", "update").Default(0),
             Int("axis", "of updates; any but the first").Default(-2));
  static constexpr Definition kDefinition = {
      .name = "ScatterList",
      .summary = "InplaceScatterUpdate for a cache that is a list of tensors.",
      .formula = "xs'[b][:, indices[b] + j] = updates[b, :, j], for axis 2",
      .notes =
          "Updates that would pass the end of the axis are refused. So are indices of rank 2, "
          "whose meaning no client shows.",
      .dtypes = kReals};

  static void Infer(auto& a) {
    const TensorView& updates = a.tensor("updates");
    const std::span<const TensorView> xs = a.tensors("xs");
    a.ExpectRank("updates", 2);
    const int axis = UpdatedAxis(a);
    Shape shape = updates.shape();
    shape[0] = std::ssize(xs);
    a.ExpectShape("updates", shape);
    a.ExpectShape("indices", {shape[0]});
    a.ExpectShape("mask", {shape[0]});
    shape.erase(0);
    for (size_t i = 0; i < xs.size(); ++i) {
      shape[axis - 1] = std::max(DimOf(xs[i], axis - 1), updates.dims[axis]);
      a.ExpectShape("xs", shape, i);
      a.ExpectDType("xs", updates.dtype, i);
    }
  }

  static ListUpdateProblem Lower(const auto& a) {
    return {a.tensors("xs"), a.tensor("indices"), a.tensor("updates"), a.optional("mask"),
            UpdatedAxis(a)};
  }
};

constexpr auto QuantScatterParams(const auto&... more) {
  return Params(
      InPlace("x", "a cache, with the batch first").Of({kInt8}), kStarts,
      Input("updates", "like x, but no longer along axis or the first"),
      Input("scale", "the step between two codes: one, or one for each index of quantAxis"),
      Input("zeroPoint", "the code of 0, likewise").Optional().Of(kFloats | kIndexTypes),
      Int("axis", "any but the first").Default(-2),
      Int("quantAxis", "the axis of the channels").Default(-1),
      Int("reduction", "1 replaces").In({1, 1, "1, since no other is supported"}).Default(1),
      more...);
}

struct InplaceQuantScatter {
  static constexpr auto kParams = QuantScatterParams();
  static constexpr Definition kDefinition = {
      .name = "InplaceQuantScatter",
      .summary = "InplaceScatterUpdate of values that become int8 codes on the way.",
      .formula =
          "codes = clamp(round(updates / scale + zeroPoint), -128, 127)\n"
          "x'[b, :, indices[b] + j] = codes[b, :, j], for axis 2",
      .notes = "Ties go to the even code, and NaN becomes 0."};

  // A number for each channel, along whichever axis holds them.
  static TensorView ByChannel(const auto& a, std::string_view name, const TensorView& given) {
    const TensorView& updates = a.tensor("updates");
    const int axis = a.axis("quantAxis", updates.rank);
    const int64_t* const longest = std::find(given.dims, given.dims + given.rank, given.size);
    if (given.size != 1 &&
        (given.size != updates.dims[axis] || longest == given.shape().data() + given.rank)) {
      Refuse(name, ": expected shape [", updates.dims[axis], "] or [1], given ", given.shape());
    }
    Shape shape, strides;
    for (int k = 0; k < updates.rank; ++k) {
      shape.push_back(k == axis ? given.size : 1);
      strides.push_back(k == axis ? StepOf(given, static_cast<int>(longest - given.dims)) : 0);
    }
    return Restrided(given, shape, strides);
  }

  static void Infer(auto& a) {
    const TensorView &x = a.tensor("x"), &updates = a.tensor("updates");
    a.ExpectRank("x", 2);
    Shape shape = x.shape();
    for (const int axis : {0, a.axis("axis", x.rank)}) {
      shape[axis] = std::min(shape[axis], DimOf(updates, axis));
    }
    a.ExpectShape("updates", shape);
    UpdatedAxis(a);
    a.ExpectShape("indices", {shape[0]});
    ByChannel(a, "scale", a.tensor("scale"));
    if (a.on("zeroPoint")) ByChannel(a, "zeroPoint", a.tensor("zeroPoint"));
  }

  static void Compose(const auto& a, Value& x, Value indices, Value updates, Value scale,
                      Value zero) {
    Value steps = updates / scale.With(ByChannel(a, "scale", scale));
    if (a.on("zeroPoint")) steps = steps + zero.With(ByChannel(a, "zeroPoint", zero));
    Eval<movement::InplaceScatterUpdate>(Sliced(x, 0, 0, updates.dims[0]), indices,
                                         Converted(NearestInt8(steps), kInt8), a.integer("axis"));
  }
};

struct InplaceQuantScatterV2 : InplaceQuantScatter {
  static constexpr auto kParams = QuantScatterParams(
      Choice("roundMode", "the others are for dtypes that are not supported", "rint").Default(0));
  static constexpr Definition kDefinition = {.name = "InplaceQuantScatterV2",
                                             .summary = InplaceQuantScatter::kDefinition.summary,
                                             .formula = InplaceQuantScatter::kDefinition.formula,
                                             .notes = InplaceQuantScatter::kDefinition.notes};
};

}  // namespace opsnn::ops::caches
