// The value type of formulas over integers. All widths are computed in 64 bits, and wrap.
#pragma once

#include "math/scalar.h"

namespace opsnn {

using Integer = Scalar<int64_t>;

OPSNN_HOST_DEVICE inline Integer operator+(Integer a, Integer b) {
  return Integer(uint64_t(a.raw) + uint64_t(b.raw));
}
OPSNN_HOST_DEVICE inline Integer operator-(Integer a, Integer b) {
  return Integer(uint64_t(a.raw) - uint64_t(b.raw));
}
OPSNN_HOST_DEVICE inline Integer operator*(Integer a, Integer b) {
  return Integer(uint64_t(a.raw) * uint64_t(b.raw));
}
OPSNN_HOST_DEVICE inline Integer operator-(Integer a) { return Integer(0) - a; }
OPSNN_HOST_DEVICE inline Integer Abs(Integer a) { return a.raw < 0 ? -a : a; }
OPSNN_HOST_DEVICE inline Integer MulAdd(Integer a, Integer b, Integer c) { return a * b + c; }
OPSNN_HOST_DEVICE inline Integer NegMulAdd(Integer a, Integer b, Integer c) { return c - a * b; }
OPSNN_HOST_DEVICE inline bool IsNan(Integer /*a*/) { return false; }

// The true quotient as Cast would convert it: cut toward zero and saturated, with 0 for 0 / 0.
OPSNN_HOST_DEVICE inline Integer operator/(Integer a, Integer b) {
  if (b.raw == 0) return Integer(a.raw > 0 ? INT64_MAX : a.raw < 0 ? INT64_MIN : 0);
  return Integer(a.raw == INT64_MIN && b.raw == -1 ? INT64_MAX : a.raw / b.raw);
}

// A negative power is cut toward zero.
OPSNN_HOST_DEVICE inline Integer Pow(Integer base, Integer exponent) {
  if (exponent.raw < 0 && Abs(base).raw != 1) return Integer(0);
  Integer power(1);
  for (auto bits = static_cast<uint64_t>(exponent.raw); bits != 0; bits >>= 1, base = base * base) {
    if ((bits & 1U) != 0) power = power * base;
  }
  return power;
}

}  // namespace opsnn
