// What the definitions of this family share.
#pragma once

#include "engine/arguments.h"
#include "engine/copy.h"
#include "engine/scalars.h"

namespace opsnn::ops::movement {

inline constexpr Param kX = Input("x", "the source");
inline constexpr Param kOut = Output("out", "the result");
inline constexpr Param kDim = Int("dim", "the axis");

// Axes may be of any size while another is 0, so sizes that are added or multiplied are checked.
inline int64_t SizeSum(std::string_view argument, int64_t a, int64_t b) {
  int64_t sum = 0;
  if (!__builtin_add_overflow(a, b, &sum)) return sum;
  Refuse(argument, ": expected a size that fits 64 bits, given ", a, " + ", b);
}

inline int64_t SizeProduct(std::string_view argument, int64_t a, int64_t b) {
  int64_t product = 0;
  if (!__builtin_mul_overflow(a, b, &product)) return product;
  Refuse(argument, ": expected a size that fits 64 bits, given ", a, " * ", b);
}

// A tensor of rank 0 stays as it is.
inline Shape Resized(const TensorView& x, int axis, int64_t size) {
  Shape shape = x.shape();
  if (x.rank > 0) shape[axis] = size;
  return shape;
}

void ExpectValueFits(const auto& a, const TensorView& x) {
  const int p = IndexOf(a.call().op->params, "value");
  ExpectToFit(x.dtype, {a.call().param(p)}, a.call().arguments[p]);
}

// The scalar "value", as an element of x.
CopyProblem::Value ValueFor(const auto& a, const TensorView& x) {
  return {a.number("value"), a.integer("value"), a.dtype("value"), x.dtype};
}

}  // namespace opsnn::ops::movement
