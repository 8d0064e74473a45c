// The parameters and shape rules that the reductions share.
#pragma once

#include "engine/arguments.h"
#include "engine/lines.h"
#include "engine/reduction.h"

namespace opsnn::ops {

inline constexpr Param kReducedDims =
    IntArray("dims", "the axes to reduce; none means all").Optional();
inline constexpr Param kKeepDim = Bool("keepDim", "keep each reduced axis, with size 1");

uint32_t ReducedAxes(const auto& a) {
  return a.integers("dims").empty() ? kAllAxes : a.axes("dims", a.tensor("x").rank);
}

int ChosenAxis(const auto& a) { return a.axis("dim", a.tensor("x").rank); }

Shape ReducedShape(const auto& a, uint32_t axes) {
  const TensorView& x = a.tensor("x");
  Shape shape;
  for (int axis = 0; axis < x.rank; ++axis) {
    const bool reduced = (axes >> axis & 1U) != 0;
    if (!reduced || a.on("keepDim")) shape.push_back(reduced ? 1 : x.dims[axis]);
  }
  return shape;
}

// An extreme of nothing has no value.
inline void ExpectTerms(const ArgumentName& name, const TensorView& x, uint32_t axes) {
  for (int axis = 0; axis < x.rank; ++axis) {
    if ((axes >> axis & 1U) == 0 || x.dims[axis] > 0) continue;
    Refuse(name, ": expected at least 1 element along reduced axis ", axis, ", given shape ",
           x.shape());
  }
}

inline void ExpectRoomForIndices(std::string_view name, const TensorView& indices, int64_t length) {
  if (indices.dtype != kInt32 || length - 1 <= INT32_MAX) return;
  Refuse(name, ": expected dtype int64 for an axis of ", length, " elements, given int32");
}

inline Shape BroadcastShape(const TensorView& x, std::string_view name, const TensorView& other) {
  const std::optional<Shape> shape = Broadcast(x.shape(), other.shape());
  if (!shape) {
    Refuse(name, ": expected a shape that broadcasts with ", x.shape(), ", given ", other.shape());
  }
  DenseView(kUint8, *shape);  // Refuses a size that overflows.
  return *shape;
}

}  // namespace opsnn::ops
