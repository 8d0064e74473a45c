// The arithmetic that composites are written in; see graph/value.h. Each function appends a node.
#pragma once

#include <cfloat>

#include "graph/value.h"
#include "ops/catalog.h"
#include "ops/elementwise/arithmetic.h"
#include "ops/elementwise/comparison.h"
#include "ops/elementwise/functions.h"
#include "ops/elementwise/selection.h"
#include "ops/reductions/extremes.h"
#include "ops/reductions/norms.h"
#include "ops/reductions/sums.h"

namespace opsnn {

// The functions are templates, so that a file compiles only the operators that it uses.
template <class T>
concept AValue = std::same_as<T, Value>;

// The formula for two values, or its form for a value and a number.
template <class OfValues, class OfNumber, class Y>
Value EvalEither(const Value& x, const Y& y) {
  return ops::Eval<std::conditional_t<AValue<Y>, OfValues, OfNumber>>(x, y);
}

// clang-format off
Value operator+(const AValue auto& x, const auto& y) { return EvalEither<ops::elementwise::Add, ops::elementwise::Adds>(x, y); }
Value operator-(const AValue auto& x, const auto& y) { return EvalEither<ops::elementwise::Sub, ops::elementwise::Subs>(x, y); }
Value operator*(const AValue auto& x, const auto& y) { return EvalEither<ops::elementwise::Mul, ops::elementwise::Muls>(x, y); }
Value operator/(const AValue auto& x, const auto& y) { return EvalEither<ops::elementwise::Div, ops::elementwise::Divs>(x, y); }
Value operator-(double x, const AValue auto& y) { return ops::Eval<ops::elementwise::Rsubs>(y, x); }
Value operator-(const AValue auto& x) { return ops::Eval<ops::elementwise::Neg>(x); }
Value Exp(AValue auto x) { return ops::Eval<ops::elementwise::ExpOf>(x); }
Value Log(AValue auto x) { return ops::Eval<ops::elementwise::LogOf>(x); }
Value Sqrt(AValue auto x) { return ops::Eval<ops::elementwise::SqrtOf>(x); }
Value AtLeast(const AValue auto& x, double bound) { return ops::Eval<ops::elementwise::ClampMin>(x, bound); }
Value IsEqual(const AValue auto& x, const auto& y) { return EvalEither<ops::elementwise::EqTensor, ops::elementwise::EqScalar>(x, y); }
Value IsUnequal(const AValue auto& x, const auto& y) { return EvalEither<ops::elementwise::NeTensor, ops::elementwise::NeScalar>(x, y); }
Value IsLess(const AValue auto& x, const auto& y) { return EvalEither<ops::elementwise::LtTensor, ops::elementwise::LtScalar>(x, y); }
Value IsGreater(const AValue auto& x, const auto& y) { return EvalEither<ops::elementwise::GtTensor, ops::elementwise::GtScalar>(x, y); }
Value Where(const AValue auto& condition, const Value& x, const Value& y) { return ops::Eval<ops::elementwise::SWhere>(condition, x, y); }

// These two write `out`, which may be a view, and return it. The copy broadcasts and converts.
Value CopyInto(const AValue auto& out, const Value& x) { return ops::Eval<ops::movement::InplaceCopy>(out, x); }
Value Fill(const AValue auto& out, const auto& number) { return ops::Eval<ops::elementwise::InplaceFillScalar>(out, number); }

// These keep each reduced axis, with size 1, so that their results broadcast against x.
Value SumOver(const AValue auto& x, Dims dims) { return ops::Eval<ops::ReduceSum>(x, dims, true); }
Value MeanOver(const AValue auto& x, Dims dims) { return ops::Eval<ops::Mean>(x, dims, true); }
Value MaxOver(const AValue auto& x, Dims dims) { return ops::Eval<ops::Amax>(x, dims, true); }
Value NormOver(const AValue auto& x, Dims dims) { return ops::Eval<ops::Norm>(x, 2, dims, true); }
// clang-format on

// An infinity becomes the largest number of its sign.
Value Finite(const AValue auto& x) {
  const double largest = x.dtype == kFloat64 ? DBL_MAX : FLT_MAX;
  return ops::Eval<ops::elementwise::Clamp>(x, -largest, largest);
}

// A new temporary, which may then be updated in place.
inline Value Converted(const Value& x, DType dtype) {
  return CopyInto(Temporary(x, dtype, x.shape()), x);
}

// A view if strides can express it, and otherwise a copy. So it is for reading only.
inline Value Reshaping(const Value& x, const Shape& shape) {
  if (x.size == 0) return x.With(Restrided(x, shape, shape));
  if (const auto view = Reshaped(x, shape)) {
    return x.With(*view);
  }
  return Reshaping(Converted(x, x.dtype), shape);
}

// x / max(|x|, least). The length may be beyond float32, while the reciprocal of its root is not.
Value Normalized(const AValue auto& x, Dims dims, double least) {
  Shape shape = x.shape();
  for (int axis = 0; axis < x.rank; ++axis) {
    if ((dims.bits >> axis & 1U) != 0) shape[axis] = 1;
  }
  const Value length = Temporary(x, kFloat64, shape);
  ops::Eval<ops::Norm>(x, 2, dims, true, length);
  const Value root = Temporary(x, AtLeastFloat32(x.dtype), shape);
  ops::Eval<ops::elementwise::Rsqrt>(AtLeast(length, least), root);
  return x * root * root;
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
  x = Expanded(x, shape);
  y = Expanded(y, shape);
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
