// The arithmetic that composites are written in; see graph/value.h. Each function appends a node.
#pragma once

#include <cfloat>

#include "graph/value.h"
#include "ops/catalog.h"
#include "ops/elementwise/arithmetic.h"
#include "ops/elementwise/functions.h"
#include "ops/elementwise/selection.h"
#include "ops/reductions/extremes.h"
#include "ops/reductions/norms.h"
#include "ops/reductions/sums.h"

namespace opsnn {

// clang-format off
inline Value operator+(const Value& x, const Value& y) { return ops::Eval<ops::elementwise::Add>(x, y); }
inline Value operator-(const Value& x, const Value& y) { return ops::Eval<ops::elementwise::Sub>(x, y); }
inline Value operator*(const Value& x, const Value& y) { return ops::Eval<ops::elementwise::Mul>(x, y); }
inline Value operator/(const Value& x, const Value& y) { return ops::Eval<ops::elementwise::Div>(x, y); }
inline Value operator/(const Value& x, double y) { return ops::Eval<ops::elementwise::Divs>(x, y); }
inline Value Exp(const Value& x) { return ops::Eval<ops::elementwise::ExpOf>(x); }
inline Value Log(const Value& x) { return ops::Eval<ops::elementwise::LogOf>(x); }
inline Value AtLeast(const Value& x, double bound) { return ops::Eval<ops::elementwise::ClampMin>(x, bound); }

// These keep each reduced axis, with size 1, so that their results broadcast against x.
inline Value SumOver(const Value& x, Dims dims) { return ops::Eval<ops::ReduceSum>(x, dims, true); }
inline Value MeanOver(const Value& x, Dims dims) { return ops::Eval<ops::Mean>(x, dims, true); }
inline Value MaxOver(const Value& x, Dims dims) { return ops::Eval<ops::Amax>(x, dims, true); }
inline Value NormOver(const Value& x, Dims dims) { return ops::Eval<ops::Norm>(x, 2, dims, true); }
// clang-format on

// An infinity becomes the largest number of its sign.
inline Value Finite(const Value& x) {
  const double largest = x.dtype == kFloat64 ? DBL_MAX : FLT_MAX;
  return ops::Eval<ops::elementwise::Clamp>(x, -largest, largest);
}

// A new temporary, which may then be updated in place.
inline Value Converted(const Value& x, DType dtype) {
  return ops::Eval<ops::movement::InplaceCopy>(x.With(x.graph->AddTemporary(dtype, x.shape())), x);
}

// The rest make views, and no node.

// Negative axes count from the end.
inline Value Transposed(const Value& x, int a, int b) {
  return x.With(Transposed(TensorView(x), (a + x.rank) % x.rank, (b + x.rank) % x.rank));
}

inline Value FirstOver(Value x, Dims dims) {
  for (int axis = 0; axis < x.rank; ++axis) {
    if ((dims.bits >> axis & 1U) != 0 && x.dims[axis] > 1) x = Sliced(x, axis, 0, 1);
  }
  return x;
}

// Drops axes that have been reduced.
inline Value Squeezed(const Value& x, Dims dims, bool keep = false) {
  Shape shape = x.shape(), strides = std::span<const int64_t>(x.strides, x.rank);
  for (int axis = x.rank - 1; axis >= 0 && !keep; --axis) {
    if ((dims.bits >> axis & 1U) == 0) continue;
    shape.erase(axis);
    strides.erase(axis);
  }
  return x.With(Restrided(x, shape, strides));
}

// Expands both to their joint shape, whose rank it returns.
inline int BroadcastTogether(Value& x, Value& y) {
  const Shape shape = ops::BroadcastShape(x, y.argument, y);
  x = x.With(Expanded(x, shape));
  y = y.With(Expanded(y, shape));
  return x.rank;
}

// The number of terms in each result of a reduction.
inline double CountOver(const Value& x, Dims dims) {
  double count = 1;
  for (int axis = 0; axis < x.rank; ++axis) {
    if ((dims.bits >> axis & 1U) != 0) count *= static_cast<double>(x.dims[axis]);
  }
  return count;
}

}  // namespace opsnn
