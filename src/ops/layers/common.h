// What the fused layers share.
#pragma once

#include "engine/range_check.h"
#include "ops/compose.h"
#include "ops/movement/generated.h"

namespace opsnn::ops::layers {

inline constexpr DTypeSet kLayerFloats = {kFloat32, kFloat16, kBfloat16};

using elementwise::kDx;
using elementwise::kDy;
using elementwise::kOut;
using elementwise::kX;

struct CountCheck {
  static constexpr auto kParams = Params(
      Input("x", ""), Choice("argument", "the composite's name for x", "positions,k,groupIndex,p"),
      Double("most", ""), Output("one", ""));
  static constexpr Definition kDefinition = {.name = "CountCheck", .prefix = "opsnn"};

  static void Infer(auto& a) { a.Output("one", {}, kFloat32); }
  static RangeCheckProblem Lower(const auto& a) {
    return {a.choice("argument"), a.tensor("x"), a.tensor("one"), a.number("most")};
  }
};

// x in float64, once all of it is known to lie from 0 to `most`. What is computed from the result
// waits for the check, and so is not written if that fails.
inline Value Within(const Value& x, int64_t most) {
  const Value wide = Converted(x, kFloat64);
  return wide * Eval<CountCheck>(wide, x.argument, most);
}

// 0, 1, ... in float64, which holds any length.
inline Value Counting(const Value& kin, int64_t length) {
  return Eval<movement::Arange>(0, length, 1, Temporary(kin, kFloat64, Shape{length}));
}

// `value` where the condition, which broadcasts, holds, and otherwise x.
inline Value FilledWhere(const Value& condition, double value, const Value& x) {
  return Where(condition, Fill(Temporary(x, kFloat32, Shape{1}), value), x);
}

// Room for the step before a result: in the result's own memory, if that is wide enough.
inline Value RoomIn(const Value& result) {
  return result.dtype == kFloat32 ? result : Temporary(result, kFloat32, result.shape());
}

// An axis as two, the second of size `inner`, which is not 0. It is always a view.
inline Value Unflattened(const Value& x, int axis, int64_t inner) {
  Shape shape = x.shape(), strides = std::span<const int64_t>(x.strides, x.rank);
  shape.insert(axis + 1, inner);
  strides.insert(axis + 1, StepOf(x, axis));
  shape[axis] /= inner;
  strides[axis] = shape[axis] > 1 ? StepOf(x, axis) * inner : 0;
  return x.With(Restrided(x, shape, strides));
}

// Copies x, in row-major order, into an `out` of another shape.
inline void DeliverReshaped(const Value& x, const Value& out) {
  if (x.size == 0) return;
  if (const auto view = Reshaped(out, x.shape())) {
    CopyInto(out.With(*view), x);
  } else {
    CopyInto(out, Reshaping(x, out.shape()));
  }
}

}  // namespace opsnn::ops::layers
