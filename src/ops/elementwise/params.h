// The parameters that elementwise operators share.
#pragma once

#include "math/elementary.h"
#include "ops/derived.h"

namespace opsnn::ops::elementwise {

inline constexpr Param kX = Input("x", "the operand");
inline constexpr Param kY = Input("y", "the second operand");
inline constexpr Param kA = Input("a", "the first factor, or the dividend");
inline constexpr Param kB = Input("b", "the second factor, or the divisor");
inline constexpr Param kOut = Output("out", "the result");
inline constexpr Param kUpdated = InPlace("x", "the operand, and then the result");
inline constexpr Param kFilled = Overwritten("x", "the tensor to fill");
inline constexpr Param kDy = Input("dy", "the gradient of the forward result");
inline constexpr Param kDx = Output("dx", "the gradient of the forward operand");

inline constexpr Param kAlpha = Number("alpha", "multiplies the second operand").Default(1);
inline constexpr Param kValue = Number("value", "multiplies the second term").Default(1);
inline constexpr Param kStored = Number("value", "what to put there").Rounded();

inline constexpr auto kUnary = Params(kX, kOut);
inline constexpr auto kBinary = Params(kX, kY, kOut);

// For an operator whose operands broadcast, and whose result has their promoted dtype.
constexpr Definition Pointwise(Definition definition) {
  definition.promotion = Promotion::kCommon;
  return definition;
}

// Likewise, but it takes any numbers, and computes integers in floating point.
constexpr Definition FloatFunction(Definition definition) {
  definition.dtypes = kNumbersAndBool;
  definition.promotion = Promotion::kToFloat;
  return definition;
}

}  // namespace opsnn::ops::elementwise
