// What the norms' definitions share.
#pragma once

#include "engine/arguments.h"
#include "engine/normalization.h"

namespace opsnn::ops::norms {

inline constexpr Param kInput = Input("x", "the input").SafeIfSame();
inline constexpr Param kOutput = Output("out", "the result, shaped like x");
inline constexpr Param kDy = Input("dy", "the gradient of the forward result").SafeIfSame();
inline constexpr Param kWeight = Input("weight", "the scale; 1 if absent").Optional();
inline constexpr Param kBias = Input("bias", "the shift; 0 if absent").Optional();
inline constexpr Param kEps = Double("eps", "added to the variance").In(kNonNegative).Default(1e-5);
inline constexpr Param kAnyEps = kEps.In(kFinite);  // As in ATen, it may be negative.
inline constexpr Param kMask = BoolArray("mask", "whether to compute dx, dweight and dbias");
inline constexpr Param kDx = Output("dx", "the gradient of x").UsedIf("mask", 0);
inline constexpr Param kDweight = Output("dweight", "the gradient of the weight").UsedIf("mask", 1);
inline constexpr Param kDbias = Output("dbias", "the gradient of the bias").UsedIf("mask", 2);

void InferGradients(auto& a, const Shape& parameters) {
  const TensorView& x = a.tensor("x");
  a.ExpectLength("mask", 3, 3);
  a.ExpectShape("dy", x.shape());
  a.ExpectShape("weight", parameters);
  a.Output("dx", x.shape(), x.dtype);
  a.Output("dweight", parameters, AtLeastFloat32(x.dtype));
  a.Output("dbias", parameters, AtLeastFloat32(x.dtype));
}

}  // namespace opsnn::ops::norms
