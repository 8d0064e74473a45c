// Mathematics written once over any value type V. Templates only: compiled per instruction set.
#pragma once

#include "core/host_device.h"

namespace opsnn {

// NaN if either is, unlike the processors' own instructions.
template <class V>
OPSNN_HOST_DEVICE V Max(V a, V b) {
  return Select(IsNan(a), a, Select(b < a, a, b));
}

template <class V>
OPSNN_HOST_DEVICE V Min(V a, V b) {
  return Select(IsNan(a), a, Select(a < b, a, b));
}

// NaN if x is; the bound must be a number. A back end may overload these with one instruction.
template <class V>
OPSNN_HOST_DEVICE V AtMost(V x, V bound) {
  return Select(bound < x, bound, x);
}

template <class V>
OPSNN_HOST_DEVICE V AtLeast(V x, V bound) {
  return Select(x < bound, bound, x);
}

// weight * loss, where a weight of 0 cancels an infinite loss. NaN stays.
template <class V>
OPSNN_HOST_DEVICE V Weighted(V weight, V loss) {
  return weight * Select(weight == V(0), AtMost(Abs(loss), V(1)), loss);
}

// Whether any lane of a comparison between values of V is true.
template <class V, class Mask>
OPSNN_HOST_DEVICE bool AnyLane(Mask mask) {
  return V::Any(mask);
}

// a / sqrt(b). A back end may overload it with something faster that is within 2 ulp.
template <class V>
OPSNN_HOST_DEVICE V OverSqrt(V a, V b) {
  return a / Sqrt(b);
}

// A moving average: keep * average + take * sample.
template <class V>
OPSNN_HOST_DEVICE V Blend(V keep, V average, V take, V sample) {
  return MulAdd(take, sample, keep * average);
}

// The same of sample^2. Scaling first delays overflow.
template <class V>
OPSNN_HOST_DEVICE V BlendSquare(V keep, V average, V take, V sample) {
  return MulAdd(take * sample, sample, keep * average);
}

}  // namespace opsnn
